//! The tiered JIT's part in the client. Each file uses only those listed after it.
//!
//! - `jit`, `module`: what a front end holds, and its `Module` methods.
//! - `batch`: definitions that wait to be finalised.
//! - `first_tier`: compiling a new definition.
//! - `runtime`: what tier 2 asks of the JIT, and installs in it.
//! - `versions`: which code each function runs.
//! - `definition`: one body of a function, and its way to tier 2.
//! - `linker`, `object`: giving code and data their addresses.
//! - `stubs`, `symbols`, `relocate`, `memory`: the parts of that.
//! - `references`, `failures`, `options`: plain data.

mod batch;
mod definition;
mod first_tier;
mod jit;
mod linker;
mod memory;
mod module;
mod object;
mod options;
mod references;
mod relocate;
mod runtime;
mod stubs;
mod symbols;
mod versions;

pub use jit::TieredJit;
pub use options::JitOptions;
pub use versions::{Checkpoint, Freed, Installed};

use isojit::{Error, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}
