//! The tiered JIT's passes over IR, which run in the isolate.

mod calls;
mod cold;
mod frame;
mod inlining;
mod instrument;
mod optimise;

pub(crate) use instrument::instrument;
pub(crate) use optimise::optimise;
