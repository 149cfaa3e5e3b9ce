//! How one side goes to sleep without missing what the other does meanwhile.
//!
//! The sleeper announces, fences, and looks again. The waker publishes, fences, and reads the
//! announcement. The two fences are ordered one way or the other, so either the sleeper sees the
//! news or the waker sees the sleeper. `tests/loom.rs` checks this.

use crate::atomic::{AtomicU32, Ordering, fence};

const AWAKE: u32 = 0;

/// How little it takes to wake a sleeper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sleep {
    /// It has set a timer, and wants only urgent news before then.
    WithTimer = 1,
    /// It wants any news.
    Asleep = 2,
    /// It also wants to know of room in the ring that it writes.
    Stalled = 3,
    /// A thread of the host that waits for a result. It wants to know when one is near, and sleeps on the
    /// flag itself, so that no thread of the library has to wake first.
    ForResult = 4,
}

/// One side's announcement.
#[repr(transparent)]
#[derive(Default)]
pub struct SleepFlag(pub(crate) AtomicU32);

impl SleepFlag {
    /// Announces sleep. The caller must look for news once more before it blocks.
    #[inline]
    pub fn announce(&self, sleep: Sleep) {
        // Relaxed: the fence orders it.
        self.0.store(sleep as u32, Ordering::Relaxed);
        // Pairs with the fence in `take`.
        fence(Ordering::SeqCst);
    }

    /// Takes the announcement back.
    #[inline]
    pub fn retract(&self) {
        // Relaxed: a stale announcement costs one needless wake-up.
        self.0.store(AWAKE, Ordering::Relaxed);
    }

    /// Called after publishing news: whether the caller must wake a side that sleeps at `least` or
    /// above. It says so once a sleep.
    #[inline]
    pub fn take(&self, least: Sleep) -> bool {
        self.take_word(least) != AWAKE
    }

    /// The same, but it gives the number of the sleep, or 0.
    #[inline]
    pub(crate) fn take_word(&self, least: Sleep) -> u32 {
        // Pairs with the fence in `announce`.
        fence(Ordering::SeqCst);
        // Relaxed: the fence orders both, and the news has its own Release.
        match self.0.load(Ordering::Relaxed) >= least as u32 {
            true => self.0.swap(AWAKE, Ordering::Relaxed),
            false => AWAKE,
        }
    }

    /// Whether the side has announced sleep, and nobody has woken it.
    pub fn is_set(&self) -> bool {
        // Relaxed: a sample, which orders nothing.
        self.0.load(Ordering::Relaxed) != AWAKE
    }
}
