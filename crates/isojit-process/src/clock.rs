//! Keeping time. Each function is told what time it is.

use std::time::{Duration, Instant};

/// How often an owner samples isolates that are at work.
pub const TICK: Duration = Duration::from_millis(10);
/// How often it looks at one that only waits for another machine.
pub const SLOW_TICK: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The time between two ticks.
#[derive(Clone, Copy, Debug)]
pub struct Elapsed {
    /// All of it.
    pub wall: Duration,
    /// What counts towards a limit. A late tick means that the owner was stopped or starved, and likely
    /// its isolates too.
    pub running: Duration,
}

/// Says when a tick is due.
#[derive(Default)]
pub struct Ticker {
    /// The last tick and the interval, or `None` while it rests.
    schedule: Option<(Instant, Duration)>,
}

impl Ticker {
    /// With `None` it rests, and that time counts for nothing.
    pub fn set_interval(&mut self, interval: Option<Duration>, now: Instant) {
        let last = self.schedule.map_or(now, |(last, _)| last);
        self.schedule = interval.map(|interval| (last, interval));
    }

    /// `None` while it rests.
    pub fn until_due(&self, now: Instant) -> Option<Duration> {
        let (last, interval) = self.schedule?;
        Some(interval.saturating_sub(now - last))
    }

    /// Ticks, if that is due.
    pub fn tick(&mut self, now: Instant) -> Option<Elapsed> {
        let (last, interval) = self.schedule?;
        let wall = now - last;
        if wall < interval {
            return None;
        }
        self.schedule = Some((now, interval));
        Some(Elapsed { wall, running: wall.min(interval + TICK) })
    }
}

/// The pause before another try at a start that has failed. It doubles with each failure, until it is
/// replaced by the default.
#[derive(Clone, Copy, Default)]
pub struct BackOff {
    pause: Duration,
    until: Option<Instant>,
}

impl BackOff {
    /// Counts a failure, and gives the time of the next try.
    pub fn fail(&mut self, now: Instant) -> Instant {
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        *self.until.insert(now + self.pause)
    }

    /// What is left of the pause, if anything.
    pub fn left(self, now: Instant) -> Option<Duration> {
        self.until?.checked_duration_since(now).filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_end_on_time() {
        let mut now = Instant::now();
        let mut back_off = BackOff::default();
        assert_eq!(back_off.left(now), None);
        for milliseconds in [50, 100, 200, 400, 800, 1600, 3200, 5000, 5000] {
            let pause = Duration::from_millis(milliseconds);
            assert_eq!(back_off.fail(now), now + pause);
            assert_eq!(back_off.left(now + pause / 2), Some(pause / 2));
            now += pause;
            assert_eq!(back_off.left(now), None);
        }
    }

    #[test]
    fn neither_a_rest_nor_a_stop_counts_as_running() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut now = Instant::now();
            let mut ticker = Ticker::default();
            let mut awake = Duration::ZERO;
            let mut charged = Duration::ZERO;
            for _ in 0..200 {
                let interval = [None, Some(TICK), Some(SLOW_TICK)][random.usize(..3)];
                ticker.set_interval(interval, now);
                let sleep = ticker.until_due(now).unwrap_or(Duration::from_secs(60));
                let stop = Duration::from_secs(if random.u8(..10) == 0 { 3600 } else { 0 });
                now += sleep + stop;
                let elapsed = ticker.tick(now);
                assert_eq!(elapsed.is_some(), interval.is_some());
                if let Some(elapsed) = elapsed {
                    awake += sleep;
                    charged += elapsed.running;
                    assert!(elapsed.running <= sleep + TICK && elapsed.wall == sleep + stop);
                }
            }
            assert!(charged >= awake, "seed {seed}");
        }
    }
}
