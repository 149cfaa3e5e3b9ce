//! Telling, from samples of a lease's channel, when its isolate will not come back by itself.

use isojit_channel::Progress;
use std::time::Duration;

/// An isolate with no offer stays this long, in case its host has more soon and nobody else waits.
const LINGER: Duration = Duration::from_millis(10);

/// Why an isolate must be taken back.
#[derive(Debug, PartialEq, Eq)]
pub enum Overdue {
    /// Its host has gone, and it does not give the task up.
    Abandoned,
    Stalled(&'static str),
}

/// The pool's times.
#[derive(Clone, Copy)]
pub struct Allowed {
    pub stall: Duration,
    pub cancel_grace: Duration,
}

#[derive(Default)]
pub struct Stalls {
    /// How long ago its host has let go of it.
    pub released: Option<Duration>,
    last: Progress,
    /// For how long the host has shown no sign of life.
    silent: Duration,
    /// For how long the isolate has waited for one answer.
    blocked: Duration,
    /// For how long the isolate has been between the same two tasks.
    idle: Duration,
}

impl Stalls {
    /// Whether it has been idle for long enough to leave.
    pub fn has_lingered(&self) -> bool {
        self.idle >= LINGER
    }

    /// Charges the time since the last sample. `is_wanted` says that other hosts wait.
    pub fn charge(
        &mut self,
        progress: Progress,
        time: Duration,
        is_wanted: bool,
        allowed: Allowed,
    ) -> Option<Overdue> {
        let last = std::mem::replace(&mut self.last, progress);
        let count = |so_far: &mut Duration, goes_on| {
            *so_far = if goes_on { *so_far + time } else { Duration::ZERO }
        };
        let is_in_job = progress.is_in_job();
        count(&mut self.silent, is_in_job && progress.heartbeat == last.heartbeat);
        count(&mut self.blocked, is_in_job && progress.has_slept_since(last));
        count(&mut self.idle, !is_in_job && progress.has_job_of(last));
        if let Some(released) = &mut self.released {
            let Allowed { stall, cancel_grace } = allowed;
            let is_over =
                *released >= if is_in_job { cancel_grace } else { cancel_grace.max(stall) };
            *released += time;
            return is_over.then_some(Overdue::Abandoned);
        }
        let stalls = [
            (self.blocked, "its host left the compiler waiting"),
            (self.silent, "its host was stopped"),
            (self.idle.saturating_sub(LINGER), "it neither worked nor came back"),
        ];
        let stall = stalls.into_iter().find(|&(time, _)| is_wanted && time >= allowed.stall);
        stall.map(|(_, what)| Overdue::Stalled(what))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use isojit_process::TICK;

    #[test]
    fn a_lease_is_overdue_just_when_one_stall_has_lasted_for_the_limit() {
        for seed in 0..1000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let limit = random.u32(2..100);
            let allowed = Allowed { stall: TICK * limit, cancel_grace: TICK * random.u32(..20) };
            let mut stalls = Stalls::default();
            let mut progress = Progress::default();
            for serial in 1..20 {
                // Each way to stall, for a while. Then the isolate and its host both move on.
                let way = random.usize(..4);
                let (what, ticks) = [
                    ("its host left the compiler waiting", limit),
                    ("its host was stopped", limit),
                    ("it neither worked nor came back", limit + 1),
                    ("it only compiles", u32::MAX),
                ][way];
                progress.job = serial << 1 | u64::from(way == 2);
                progress.is_asleep = way == 0;
                progress.sleeps += 1;
                progress.heartbeat += 1;
                assert_eq!(stalls.charge(progress, TICK, true, allowed), None, "seed {seed}");
                for tick in 1..random.u32(1..2 * limit) {
                    progress.heartbeat += u64::from(way != 1);
                    let is_wanted = random.bool();
                    let expected = (is_wanted && tick >= ticks).then_some(Overdue::Stalled(what));
                    assert_eq!(
                        stalls.charge(progress, TICK, is_wanted, allowed),
                        expected,
                        "seed {seed}"
                    );
                }
            }
            progress.job = 100;
            stalls.released = Some(Duration::ZERO);
            let ticks = (0..).find(|_| stalls.charge(progress, TICK, false, allowed).is_some());
            assert_eq!(TICK * ticks.unwrap(), allowed.cancel_grace, "seed {seed}");
        }
    }
}
