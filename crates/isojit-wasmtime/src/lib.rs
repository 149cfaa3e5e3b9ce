//! Compile untrusted WebAssembly for Wasmtime outside the host, under a deadline and a memory limit.
//!
//! ```no_run
//! use isojit::{Client, Isolate};
//! use isojit_wasmtime::{IsolatedEngine, Wasmtime, wasmtime::Engine};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! isojit::serve_if_isolate(|_setup| Ok(Wasmtime::new(Engine::default())));
//! let client = Client::builder(Isolate::current_exe()).memory_limit(1 << 30).start()?;
//! // SAFETY: the isolate is this program's own Wasmtime.
//! let engine = unsafe { IsolatedEngine::new(Engine::default(), client) };
//! let module = engine.compile("plugin", std::fs::read("plugin.wasm")?)?;
//! # Ok(()) }
//! ```
//!
//! Without the default feature `compiler`, the client's side links no compiler.

mod client;
#[cfg(feature = "compiler")]
mod compiler;
mod target;

pub use client::{IsolatedEngine, ModuleTicket};
#[cfg(feature = "compiler")]
pub use compiler::Wasmtime;
pub use wasmtime;

fn identity() -> String {
    format!("isojit-wasmtime 2, Wasmtime {}", wasmtime_environ::VERSION)
}
