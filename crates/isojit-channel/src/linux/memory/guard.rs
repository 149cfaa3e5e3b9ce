//! Choosing an isolate to end, shortly before the kernel would have to choose.

use super::{Room, field};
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
    /// What others than this process had taken of late.
    taken: f64,
    isolates: Vec<Option<Growth>>,
}

#[derive(Clone, Copy)]
struct Growth {
    /// The isolate's number in `/proc`.
    folder: u32,
    /// What it holds and what it has written, since its files may be in memory.
    total: u64,
    recent: f64,
}

impl Growth {
    fn of(gauges: &Gauges, last: &Look, fading: f64) -> Option<Self> {
        let folder = gauges.folder;
        let io = std::fs::read_to_string(format!("/proc/{folder}/io")).unwrap_or_default();
        let total = gauges.memory.held()? + field(&io, "wchar").unwrap_or(0);
        let before = last.isolates.iter().flatten().find(|it| it.folder == folder);
        let recent = before.map(|it| it.recent * fading + total.saturating_sub(it.total) as f64);
        Some(Self { folder, total, recent: recent.unwrap_or(0.0) })
    }
}

/// Watches the memory that is left, more often the less there is.
pub struct MemoryGuard {
    next_look: Instant,
    last: Option<Look>,
}

impl Default for MemoryGuard {
    fn default() -> Self {
        Self { next_look: Instant::now(), last: None }
    }
}

impl MemoryGuard {
    /// The time until [`MemoryGuard::look`] is due.
    pub fn until_look(&self) -> Duration {
        self.next_look.saturating_duration_since(Instant::now())
    }

    /// Takes the living isolates, of which some may have no gauges. If one must end now, it gives its index
    /// and the reason.
    pub fn look(&mut self, isolates: &[Option<&Gauges>]) -> Option<(usize, String)> {
        let at = Instant::now();
        // What was taken while nobody looked says nothing about now.
        let last = self.last.take().filter(|_| at < self.next_look + RECENT);
        let Some(room) = Room::now() else {
            self.next_look = at + RECENT;
            return None;
        };
        let pause = Duration::from_secs_f64(room.free as f64 / FASTEST_GROWTH);
        self.next_look = at + pause.clamp(LEAST_PAUSE, LONGEST_PAUSE);
        let own = MemoryGauge::own().ok().and_then(|gauge| gauge.held()).unwrap_or(0);
        let last =
            last.unwrap_or(Look { at, free: room.free, own, taken: 0.0, isolates: Vec::new() });
        let fading = (-(at - last.at).div_duration_f64(RECENT)).exp();
        let just_taken = last.free.saturating_sub(room.free + own.saturating_sub(last.own));
        let look = self.last.insert(Look {
            at,
            free: room.free,
            own,
            taken: last.taken * fading + just_taken as f64,
            isolates: isolates.iter().map(|&it| Growth::of(it?, &last, fading)).collect(),
        });
        if just_taken == 0 {
            return None;
        }
        let index = look.culprit(room)?;
        // Its memory takes a moment to come back, and no second isolate is to pay for that.
        look.taken = 0.0;
        let (free, limit) = (room.free >> 20, room.limit >> 20);
        Some((index, format!("{} had only {free} of its {limit} MiB left", room.of)))
    }
}

impl Look {
    fn culprit(&self, room: Room) -> Option<usize> {
        // A compilation that takes little is left alone, even if others have left it little.
        let is_running_out = self.taken > room.free as f64 / 2.0 || room.free < room.margin() / 8;
        if room.free >= room.margin() || !is_running_out {
            return None;
        }
        let growth = |index: usize| self.isolates[index].map_or(0.0, |it| it.recent);
        let fastest = (0..self.isolates.len()).max_by(|&a, &b| growth(a).total_cmp(&growth(b)))?;
        if growth(fastest) > self.taken / 8.0 {
            return Some(fastest);
        }
        // It may be a neighbour, whose own guard acts first. Or it is an isolate that is still starting, or
        // the child of one.
        let unmeasured = self.isolates.iter().position(Option::is_none);
        (room.free < room.margin() / 3).then(|| unmeasured.unwrap_or(fastest))
    }
}
