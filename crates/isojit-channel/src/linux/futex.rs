//! Sleeping on a word of memory.

use super::poller::timespec;
use rustix::thread::futex;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps while `word` is `expected`. It may return early, so callers wait in a loop.
pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    let _ = futex::wait(word, futex::Flags::empty(), expected, timeout.map(timespec).as_ref());
}

/// It cannot fail, since `word` is mapped.
pub(crate) fn wake(word: &AtomicU32) {
    let _ = futex::wake(word, futex::Flags::empty(), 1);
}

/// Sleeps while `word` is 0, for at most `timeout`. It is false if a signal's handler has run.
pub fn wait_unless_interrupted(word: &AtomicU32, timeout: Duration) -> bool {
    // With a time-out, the kernel does not restart the call even for `SA_RESTART`.
    futex::wait(word, futex::Flags::PRIVATE, 0, Some(&timespec(timeout)))
        != Err(rustix::io::Errno::INTR)
}

/// Ends every [`wait_unless_interrupted`] on `word`.
pub fn wake_all(word: &AtomicU32) {
    // It cannot fail, since `word` is mapped.
    let _ = futex::wake(word, futex::Flags::PRIVATE, i32::MAX as u32);
}
