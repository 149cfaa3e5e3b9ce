//! A few warm isolates, **lent** to all the processes of a machine.
//!
//! A server that forks for each connection would otherwise pay for a compiler in each process. With a
//! [`Pool`], such a process, a *host*, names the pool's socket in [`Isolate::pool`](isojit::Isolate::pool)
//! and borrows an isolate while it has work. The two then talk through shared memory, as ever.
//!
//! `isojitd pool` runs one as a program. This crate runs one on a thread of your own process:
//!
//! ```no_run
//! use isojit::{Client, Isolate, Task};
//! use isojit_pool::Pool;
//!
//! # fn main() -> Result<(), isojit::Error> {
//! let pool = Pool::builder("/run/app/jit.sock", Isolate::command("my-compiler")).isolates(4).start()?;
//!
//! // In each host:
//! let client = Client::builder(Isolate::pool("/run/app/jit.sock")).start()?;
//! let code = client.submit(Task::new("f", "..."))?.wait()?;
//! # Ok(())
//! # }
//! ```
#![forbid(unsafe_code)]

mod builder;
mod options;
mod pool;
mod server;
mod status;

pub use builder::PoolBuilder;
pub use pool::Pool;
pub use status::{IsolateState, IsolateStatus, PoolStatus};
