//! The compiler's side of the boundary.

mod connection;
mod cost;
mod dumps;
mod error;
mod fault;
mod job;
mod jobs;
mod lending;
mod panic;
mod profiles;
mod start;
mod work;

pub use error::CompileError;
pub use job::{Finished, Job, code_file};
pub use lending::Supply;
pub use start::serve_if_isolate;
pub(crate) use start::{has_serve_hook, serve_thread};

use crate::{NameForm, ResultData};

/// A compiler in an isolate. It gets one job at a time, so it need not be thread-safe.
pub trait Compiler {
    /// Compiles [`Job::request`], and ends with [`Job::succeed`] or an error.
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError>;

    /// Names this build, in up to 1,024 bytes. A client refuses an isolate whose identity is not
    /// the one it expects: see [`ClientBuilder::identity`](crate::ClientBuilder::identity).
    fn identity(&self) -> &str {
        ""
    }
}

/// A compiler's IR, as listeners can ask about it.
pub trait Graph {
    /// The number of nodes. It is called only if a listener wants the event.
    fn node_count(&self) -> usize;

    /// Pushes one string a node, in graph order. It is called only if a listener asks.
    fn node_types(&self, form: NameForm, out: &mut Supply<'_>) -> Result<(), CompileError> {
        let _ = (form, out);
        Err(CompileError::new("this compiler gives no node types"))
    }
}

/// A compiler's result, as listeners can ask about it.
pub trait CodeInfo {
    /// The figures. It is called only if a listener wants the event.
    fn data(&self) -> ResultData;

    /// Pushes one reason an infopoint. It is called only if a listener asks.
    fn infopoints(&self, out: &mut Supply<'_>) -> Result<(), CompileError> {
        let _ = out;
        Err(CompileError::new("this compiler gives no infopoints"))
    }
}

impl CodeInfo for ResultData {
    fn data(&self) -> ResultData {
        *self
    }
}
