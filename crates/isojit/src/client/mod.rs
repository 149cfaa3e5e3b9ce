//! The runtime's side of the boundary.

mod attempt;
mod builder;
mod callbacks;
mod calls;
mod code;
mod compilable;
mod compilation;
mod config;
mod connection;
mod dispatcher;
mod doorway;
mod ending;
mod event;
mod evidence;
mod front;
mod interest;
mod lane;
mod launch;
mod link;
mod loans;
mod manual;
mod meter;
mod notes;
mod remote;
mod scheduler;
mod services;
mod shared;
mod status;
mod supervisor;
mod task;
mod ticket;
mod ward;
mod work;

pub use builder::ClientBuilder;
pub use callbacks::LogLevel;
pub use code::Code;
pub use compilable::{Compilable, Refusal};
pub use compilation::Compilation;
pub use event::{DequeueReason, Event, EventKind, Listener};
pub use front::{Client, ClientStats, Shutdown};
pub use interest::Interest;
pub(crate) use launch::{Command, Launch};
pub use remote::{RemoteGraph, RemoteResult, RemoteTrace};
pub use task::{Rejected, Task};
pub use ticket::Ticket;

use std::time::{Duration, Instant};

/// `None` stands for never, here and in `time_left`.
fn instant_after(time: Duration) -> Option<Instant> {
    Instant::now().checked_add(time)
}

fn time_left(until: Option<Instant>) -> Option<Duration> {
    until.map(|until| until.saturating_duration_since(Instant::now()))
}
