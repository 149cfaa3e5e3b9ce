//! What users hold.

mod builder;
mod client;
mod inputs;
mod isolate;
mod replay;
mod stats;
mod ticket;

pub use builder::ClientBuilder;
pub use client::{Client, Shutdown};
pub use isolate::Isolate;
pub use replay::{Replay, Replayed};
pub use stats::ClientStats;
pub use ticket::Ticket;
