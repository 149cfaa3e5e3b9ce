//! Tasks, events and settings as values.

mod accepted;
mod code;
mod compilation;
mod config;
mod event;
mod interest;
mod kinds;
mod loans;
mod refusal;
mod remote;
mod status;
mod summary;
mod task;
mod time;

pub use code::Code;
pub use compilation::{Compilable, Compilation};
pub use event::{Event, Listener};
pub use interest::Interest;
pub use kinds::{DequeueReason, EventKind, LogLevel};
pub use refusal::Refusal;
pub use remote::{RemoteGraph, RemoteResult, RemoteTrace};
pub use summary::Summary;
pub use task::{Rejected, Task};

pub(super) use accepted::{AcceptedTask, Admission, Retry};
pub(super) use compilation::{AttemptInfo, ClientInfo, IsolateInfo, Request};
pub(super) use config::{Config, Injection};
pub(super) use remote::{Details, Fetched, Lazy, Value};
pub(super) use status::{Outcome, Status};
pub(super) use task::Input;
pub(super) use time::{instant_after, time_left};
