//! A tiered JIT. `module`, `runtime` and `install` run in the client; `instrument`, `optimise`,
//! `calls` and `inlining` in the isolate. They meet in `plan`.

mod calls;
mod inlining;
mod install;
pub(crate) mod instrument;
mod module;
pub(crate) mod optimise;
pub(crate) mod plan;
mod runtime;

pub use install::Installed;
pub use module::TieredJit;
