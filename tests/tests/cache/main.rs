//! The cache where it concerns a compiler's files, or many processes. `../cross/cache` has the rest.

mod builds;
mod crowd;

const SCRIPTED: &str = env!("CARGO_BIN_EXE_scripted");
