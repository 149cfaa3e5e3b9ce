//! The time for messages that may come in quick succession.

use super::os::now;

/// About a microsecond, on any processor that counts cycles.
const REUSED_FOR_CYCLES: u64 = 2048;

/// The monotonic clock. Reading it is most of what a posted event costs, and the processor's cycle counter
/// is cheaper, so that tells when the last reading is still good.
#[derive(Default)]
pub struct RecentClock {
    time: u64,
    /// The count of cycles at which `time` was read, if it may be used again.
    read_at: Option<u64>,
}

impl RecentClock {
    /// The time, up to about a microsecond ago.
    #[inline]
    pub fn recent(&mut self) -> u64 {
        let cycles = cycles();
        // A counter that has jumped, either way, only causes a new reading.
        let age = cycles.zip(self.read_at).map(|(now, then)| now.wrapping_sub(then));
        if age.is_none_or(|age| age >= REUSED_FOR_CYCLES) {
            (self.time, self.read_at) = (now(), cycles);
        }
        self.time
    }

    /// The time now. No later [`recent`](Self::recent) is before it.
    #[inline]
    pub fn exact(&mut self) -> u64 {
        self.read_at = None;
        now()
    }
}

/// Other processors have only the slower counter that the clock itself reads.
#[inline]
fn cycles() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    None
}

#[test]
fn times_never_go_back_and_are_read_afresh_after_a_pause() {
    let (mut clock, mut last) = (RecentClock::default(), 0);
    for turn in 0..100_000 {
        let time = if turn % 7 == 0 { clock.exact() } else { clock.recent() };
        assert!((last..=now()).contains(&time));
        last = time;
    }
    clock.recent();
    std::thread::sleep(std::time::Duration::from_millis(1));
    let woken_at = now();
    assert!(clock.recent() >= woken_at);
}
