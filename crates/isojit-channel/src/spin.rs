//! Spinning before sleep, for as long as it pays.

use crate::linux::os::now;

/// Checks between two readings of the clock.
const BURST: u32 = 32;
/// A peer that was just woken needs a few spins' time to get going. Without that allowance two
/// sides that have both slept once would each give up just before the other's answer, for ever.
const WAKING_FACTOR: u64 = 4;
/// The most waits that are slept through before spinning gets another try.
const MOST_SKIPS: u32 = 127;

/// The delay counts quarters of an empty loop's turn. An early look adds this many and a timely one
/// takes off one, so that about one look in nine is early.
const EARLY_LOOK: u32 = 8;
/// Some 150 ns. An answer that takes longer is not much later for a wasted look.
const LONGEST_DELAY: u32 = 2000;

pub(crate) struct Spinner {
    limit_ns: u64,
    delay: u32,
    /// Grows with each spin that ended in sleep anyway.
    penalty: u32,
    skips: u32,
}

impl Spinner {
    pub fn new(limit_ns: u64) -> Self {
        Self { limit_ns, delay: 0, penalty: 0, skips: 0 }
    }

    /// A look at the shared line before its answer is written takes the line from the writer, which costs
    /// two more transfers. How long to hold off depends on the CPU and the listener, so it is learned.
    #[inline(always)]
    fn look_when_due(&mut self, ready: impl FnOnce() -> bool) -> bool {
        // A `pause` is too coarse for this: on some CPUs it takes as long as a transfer.
        (0..self.delay / 4).for_each(|_| _ = std::hint::black_box(0));
        let is_ready = ready();
        self.delay = match is_ready {
            true => self.delay.saturating_sub(1),
            false => (self.delay + EARLY_LOOK).min(LONGEST_DELAY),
        };
        is_ready
    }

    /// Spins until `ready`, and says whether that came.
    #[inline(always)]
    pub fn spin(
        &mut self,
        peer_is_waking: bool,
        awaits_line: bool,
        mut ready: impl FnMut() -> bool,
    ) -> bool {
        if self.limit_ns == 0 || self.skips > 0 {
            self.skips = self.skips.saturating_sub(1);
            return false;
        }
        if awaits_line && self.look_when_due(&mut ready) {
            self.penalty /= 2;
            return true;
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
