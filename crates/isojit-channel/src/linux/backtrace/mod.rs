//! An isolate prints its native backtrace when it crashes, or when its client asks where it is.
//!
//! All of this runs in a signal handler, in a process whose heap, locks and stack may be in any state. So it
//! allocates nothing, and what may still fault or hang is done under a timer: see [`handler`].

mod frames;
mod handler;
mod modules;
mod print;
mod stack;

pub(super) use handler::{CRASHES, WHERE, install};
pub(super) use modules::map_all;
