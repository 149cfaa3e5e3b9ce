//! Internal to [isojit](https://docs.rs/isojit): **not a public API**. It is one isolate's life: how it
//! starts, what limits it, and how it ends.
//!
//! An **owner** is a client, a pool or a worker. It describes its isolates with an [`IsolateSpec`], starts
//! them with a [`Launcher`], and holds each as a [`Supervised`]. [`inside`] is the isolate's own half.
//!
//! Nothing here reads a clock to decide something. The owner says what time it is, so a test can too.
#![forbid(unsafe_code)]

mod clock;
mod code;
mod fate;
pub mod inside;
mod launch;
mod life;
mod log_queue;
pub mod mailbox;
mod meter;
mod process;
mod spec;
mod supervised;
mod warnings;
mod watch;

pub use clock::{BackOff, Elapsed, SLOW_TICK, TICK, Ticker};
pub use code::{CodeBytes, open_code_file};
pub use fate::{Fate, Verdict};
pub use launch::{Command, CommandError, Greeted, Launched, Launcher, Purpose};
pub use life::{Life, Order};
pub use log_queue::LogQueue;
pub use meter::{Activity, Meter, Sample, Signs};
pub use spec::{BadSpec, IsolateSpec, Limits, OwnLimits};
pub use supervised::{Body, Readable, Supervised};
pub use warnings::StartWarnings;
pub use watch::{Ready, guard_memory, wait_for};
