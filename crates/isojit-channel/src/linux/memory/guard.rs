//! Choosing an isolate to end, shortly before the kernel would have to choose.

use super::Room;
use crate::linux::gauge::{Gauges, MemoryGauge};
use std::time::{Duration, Instant};

/// The most bytes a second that isolates are taken to touch. It sets the time between looks.
const FASTEST_GROWTH: f64 = 8e9;
const LEAST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Growth counts for less with age, and for about a third after this long.
const RECENT: Duration = Duration::from_millis(50);

/// What was measured at one time.
struct Look {
    at: Instant,
    free: u64,
    own: u64,
    /// What each isolate held, by its number in `/proc`.
    isolates: Vec<(u32, u64)>,
}

/// Watches the memory that is left, more often the less there is.
pub struct MemoryGuard {
    next_look: Instant,
    last: Option<Look>,
    /// What others than this process have taken of late.
    taken: f64,
}

impl Default for MemoryGuard {
    fn default() -> Self {
        Self { next_look: Instant::now(), last: None, taken: 0.0 }
    }
}

impl MemoryGuard {
    /// The time until [`MemoryGuard::look`] is due.
    pub fn until_look(&self) -> Duration {
        self.next_look.saturating_duration_since(Instant::now())
    }

    /// Takes the isolates that are at work, of which some may have no gauges yet. If one must end now, it
    /// gives its index and the reason.
    pub fn look(&mut self, isolates: &[Option<&Gauges>]) -> Option<(usize, String)> {
        let at = Instant::now();
        let Some(room) = Room::now() else {
            self.next_look = at + RECENT;
            return None;
        };
        let pause = Duration::from_secs_f64(room.free as f64 / FASTEST_GROWTH);
        self.next_look = at + pause.clamp(LEAST_PAUSE, LONGEST_PAUSE);
        let held = |gauges: &Gauges| Some((gauges.folder, gauges.memory.held()?));
        let held: Vec<_> = isolates.iter().map(|gauges| gauges.and_then(held)).collect();
        let own = MemoryGauge::own().ok().and_then(|gauge| gauge.held()).unwrap_or(0);
        let measured = held.iter().flatten().copied().collect();
        let last = self.last.replace(Look { at, free: room.free, own, isolates: measured })?;

        let taken = last.free.saturating_sub(room.free + own.saturating_sub(last.own));
        self.taken = self.taken * (-(at - last.at).div_duration_f64(RECENT)).exp() + taken as f64;
        // A compilation that takes little is left alone, even if others have left it little.
        let is_running_out = self.taken > room.free as f64 / 2.0 || room.free < room.margin() / 8;
        if room.free >= room.margin() || taken == 0 || !is_running_out {
            return None;
        }
        let growth = |index: &usize| match held[*index] {
            Some((folder, now)) => {
                let then = last.isolates.iter().find(|it| it.0 == folder).map_or(0, |it| it.1);
                (now.saturating_sub(then), now)
            }
            // One that cannot be measured is blamed unless another explains the loss.
            None => (taken / 4, 0),
        };
        let index = (0..isolates.len()).max_by_key(growth)?;
        // Its memory takes a moment to come back, and no second isolate is to pay for that.
        self.taken = 0.0;
        let (free, limit) = (room.free >> 20, room.limit >> 20);
        Some((index, format!("{} had only {free} of its {limit} MiB left", room.of)))
    }
}
