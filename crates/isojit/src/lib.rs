//! Run a JIT compiler in an **isolate**: another process, reached over shared memory.
//!
//! The runtime starts a [`Client`], submits a [`Task`] and hears about it through a [`Listener`],
//! as if the compiler were a library call. The compiler implements [`Compiler`] and reports
//! through its [`Job`]. When it crashes, the runtime loses one compilation.
//!
//! ```no_run
//! use isojit::{Client, CompileError, Compiler, Finished, Isolate, Job, Task};
//!
//! struct Reverse;
//!
//! impl Compiler for Reverse {
//!     fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
//!         let code: Vec<u8> = job.request().iter().rev().copied().collect();
//!         job.succeed(&code, None, None)
//!     }
//! }
//!
//! fn main() -> Result<(), isojit::Error> {
//!     isojit::serve_if_isolate(|_setup| Ok(Reverse));
//!     let client = Client::builder(Isolate::current_exe()).start()?;
//!     let code = client.submit(Task::new("greeting", "olleh"))?.wait()?;
//!     assert_eq!(&code[..], b"hello");
//!     Ok(())
//! }
//! ```
#![forbid(unsafe_code)]

mod cache;
mod client;
mod compiler;
mod diagnostics;
mod error;
mod figures;
mod handle;
mod listeners;
mod profiles;
mod terms;

pub use cache::{Cache, CacheUsage, CacheUse, UnusableEntry};
pub use client::{
    Client, ClientBuilder, ClientStats, Code, Compilable, Compilation, DequeueReason, Event,
    EventKind, Interest, Isolate, Listener, LogLevel, Refusal, Rejected, RemoteGraph, RemoteResult,
    RemoteTrace, Replay, Replayed, Shutdown, Summary, Task, Ticket,
};
pub use compiler::{
    CodeInfo, CompileError, Compiler, Finished, Graph, Job, Supply, code_file, serve_if_isolate,
};
pub use diagnostics::FailureAction;
pub use error::{Error, ErrorKind, Failure};
pub use figures::{Figure, ResultData};
pub use handle::{ClientHandle, CompilerHandle};
pub use isojit_dump::{
    Category, ClassId, DumpFormat, DumpGraph, DumpNode, NodeClass, Property, ScopeMethod,
};
pub use isojit_dump::{Expansion, ExpansionTree, TreeStyle};
pub use isojit_profile::{
    CodeKind, Profile, ProfileId, ProfileLayout, ProfileView, Record, RecordKind, Rows, Site,
};
#[doc(inline)]
pub use isojit_protocol::{FailureKind, Sandbox};
#[cfg(feature = "tracing")]
pub use listeners::TracingListener;
pub use listeners::{EventLog, StatisticsListener, TraceListener};
pub use profiles::ProfileStore;
pub use terms::{Fault, NameForm, Stage};

#[doc(hidden)]
pub use ctor::declarative::ctor as __ctor;

use isojit_channel::lock;

/// Whether this process can allocate and write so many more bytes just now. Ask before you copy large
/// code: in a container the allocation succeeds, and the kernel kills whoever writes to it.
pub fn has_room_for(bytes: usize) -> bool {
    bytes < 1 << 20 || isojit_channel::can_allocate(bytes)
}

fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
    let owned = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("(no message)")
}
