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

/// A long spin is this many times the usual one, but only up to `LONG_NS`.
const LONG_FACTOR: u64 = 16;
const LONG_NS: u64 = 320_000;
/// A spin that ends this late has lost its core to another thread.
const PREEMPTED_NS: u64 = 500_000;
/// For this long after that, the cores count as crowded, and no spin is a long one.
const CROWDED_NS: u64 = 250_000_000;

/// What a side spins for. Whether spinning pays is learned for each apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    /// Something for which the peer has little to do.
    Answer,
    /// The peer's next task or call, which comes after work of its own. The spin is a long one.
    NextRequest,
    /// A task's end, on the thread that waits for it.
    Outcome,
}

pub(crate) struct Spinner {
    limit_ns: u64,
    /// The same, unless its spins are long ones.
    long_ns: u64,
    crowded_until: u64,
    delay: u32,
    /// Grows with each spin that ended in sleep anyway.
    penalty: u32,
    skips: u32,
}

impl Spinner {
    /// One for each of [`Awaited`].
    pub fn all(limit_ns: u64) -> [Self; 3] {
        let long_ns = limit_ns.saturating_mul(LONG_FACTOR).min(LONG_NS).max(limit_ns);
        let spinner =
            |long_ns| Self { limit_ns, long_ns, crowded_until: 0, delay: 0, penalty: 0, skips: 0 };
        [limit_ns, long_ns, limit_ns].map(spinner)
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
                    if let Some(end) = end.filter(|_| self.long_ns > self.limit_ns) {
                        self.note_lateness(now(), end);
                    }
                    return true;
                }
                std::hint::spin_loop();
            }
            let now = now();
            let end =
                *end.get_or_insert_with(|| now.saturating_add(self.length(now, peer_is_waking)));
            if now >= end {
                self.note_lateness(now, end);
                self.skips = self.penalty;
                self.penalty = (self.penalty * 2 + 1).min(MOST_SKIPS);
                return false;
            }
        }
    }

    fn length(&self, now: u64, peer_is_waking: bool) -> u64 {
        let usual = if now < self.crowded_until { self.limit_ns } else { self.long_ns };
        usual.saturating_mul(if peer_is_waking { WAKING_FACTOR } else { 1 })
    }

    fn note_lateness(&mut self, now: u64, end: u64) {
        if now.saturating_sub(end) > PREEMPTED_NS {
            self.crowded_until = now + CROWDED_NS;
        }
    }
}

#[test]
fn a_spin_that_lost_its_core_ends_long_spins_for_a_while() {
    let [_, mut spinner, _] = Spinner::all(20_000);
    assert_eq!(spinner.length(now(), false), LONG_NS);
    let mut checks = 0;
    spinner.spin(false, false, || {
        checks += 1;
        if checks > BURST {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        checks > BURST
    });
    assert_eq!(spinner.length(spinner.crowded_until - 1, false), 20_000);
    assert_eq!(spinner.length(spinner.crowded_until, false), LONG_NS);
}
