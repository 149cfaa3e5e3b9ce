//! What users hold.

mod builder;
mod client;
mod isolate;
mod replay;
mod ticket;

pub use builder::ClientBuilder;
pub use client::{Client, ClientStats, Shutdown};
pub use isolate::Isolate;
pub use replay::{Replay, Replayed};
pub use ticket::Ticket;
