//! Sleeping on a word of shared memory.

use rustix::thread::futex;
use std::sync::atomic::AtomicU32;

/// Sleeps while `word` is `expected`. It may return early, so callers wait in a loop.
pub fn wait(word: &AtomicU32, expected: u32) {
    let _ = futex::wait(word, futex::Flags::empty(), expected, None);
}

/// It cannot fail, since `word` is mapped.
pub fn wake(word: &AtomicU32) {
    let _ = futex::wake(word, futex::Flags::empty(), 1);
}
