//! The runtime survives whatever its compiler does, and leaves its host alone.

mod backtraces;
mod bounds;
mod cancel;
mod deaths;
mod host;
mod limits;
mod manual;
mod nonsense;
mod queue;
mod sandbox;
mod starts;
mod wrappers;

use std::time::Duration;

const MIB: u64 = 1 << 20;
/// A limit that a test means to hit. One that it means not to hit is left at its default, or is
/// many times the work.
const SHORT: Duration = Duration::from_millis(40);

/// `pid` is an isolate that this test started, and that it knows to be alive.
fn signal(pid: u32, signal: i32) {
    // SAFETY: it only sends a signal.
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0);
}
