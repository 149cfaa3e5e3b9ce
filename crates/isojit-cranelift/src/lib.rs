//! Cranelift as an isolated compiler.
//!
//! A front end that uses a [`module::Module`] moves its compiler out of process by wrapping it:
//!
//! ```no_run
//! use isojit::{Client, Isolate};
//! use isojit_cranelift::jit::{JITBuilder, JITModule};
//! use isojit_cranelift::{Cranelift, IsolatedModule, module};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! isojit::serve_if_isolate(Cranelift::from_setup);
//! let client = Client::builder(Isolate::current_exe()).start()?;
//! let jit = JITModule::new(JITBuilder::new(module::default_libcall_names())?);
//! let mut module = IsolatedModule::new(jit, client);
//! // Declare, define and finalise as before.
//! # Ok(()) }
//! ```
//!
//! [`TieredJit`] is a module that profiles its functions and recompiles the hot ones.
//! Without a module, [`Target::task`] makes a task and [`compiled_code`] reads its result.
#![deny(unsafe_code)]

mod compiler;
mod dump;
mod encode;
mod failures;
mod figures;
mod isolated_module;
mod parts;
mod request;
mod result;
mod tiered;

pub use compiler::Cranelift;
pub use failures::{Dependant, FailedDefinition, FailedDefinitions};
pub use isolated_module::IsolatedModule;
#[doc(hidden)]
pub use parts::Envelope as __Envelope;
pub use request::{Target, compiled_code};
pub use tiered::host::{Checkpoint, Freed, Installed, JitOptions, TieredJit};

#[cfg(feature = "object")]
pub use cranelift_object as object;

pub use {
    cranelift_codegen as codegen, cranelift_frontend as frontend, cranelift_jit as jit,
    cranelift_module as module, cranelift_native as native,
};
