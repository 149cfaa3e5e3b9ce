//! Spinning before sleep, for as long as it pays.

use crate::os::now;

/// Checks between two readings of the clock.
const BURST: u32 = 32;
/// A peer that was just woken needs a few spins' time to get going. Without that allowance two
/// sides that have both slept once would each give up just before the other's answer, for ever.
const WAKING_FACTOR: u64 = 4;
/// The most waits that are slept through before spinning gets another try.
const MOST_SKIPS: u32 = 127;

pub(crate) struct Spinner {
    limit_ns: u64,
    /// Grows with each spin that ended in sleep anyway.
    penalty: u32,
    skips: u32,
}

impl Spinner {
    pub fn new(limit_ns: u64) -> Self {
        Self { limit_ns, penalty: 0, skips: 0 }
    }

    /// Spins until `ready`, and says whether that came.
    #[inline]
    pub fn spin(&mut self, peer_is_waking: bool, mut ready: impl FnMut() -> bool) -> bool {
        if self.limit_ns == 0 || self.skips > 0 {
            self.skips = self.skips.saturating_sub(1);
            return false;
        }
        let mut end = None;
        loop {
            for _ in 0..BURST {
                if ready() {
                    self.penalty /= 2;
                    return true;
                }
                std::hint::spin_loop();
            }
            let now = now();
            let factor = if peer_is_waking { WAKING_FACTOR } else { 1 };
            if now >= *end.get_or_insert(now.saturating_add(self.limit_ns.saturating_mul(factor))) {
                self.skips = self.penalty;
                self.penalty = (self.penalty * 2 + 1).min(MOST_SKIPS);
                return false;
            }
        }
    }
}
