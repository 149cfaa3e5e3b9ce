//! The runtime's side of the boundary. Each folder is one role, and imports only from those that are
//! declared after it. `docs/architecture.md` has the map, and `tests/layers.rs` holds the direction.

// The blank lines keep rustfmt from sorting them.
mod api;

mod cache;

mod dispatch;

mod source;

mod supervise;

mod state;

mod schedule;

mod model;

pub use api::{Client, ClientBuilder, ClientStats, Isolate, Replay, Replayed, Shutdown, Ticket};
pub use model::{
    Code, Compilable, Compilation, DequeueReason, Event, EventKind, Interest, Listener, LogLevel,
    Refusal, Rejected, RemoteGraph, RemoteResult, RemoteTrace, Summary, Task,
};
