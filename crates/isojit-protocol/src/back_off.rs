//! The pause before another try at a start that has failed.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(5);

/// It doubles with each failure, until it is replaced by the default.
#[derive(Clone, Copy, Default)]
pub struct BackOff(Option<(Duration, Instant)>);

impl BackOff {
    /// Counts a failure, and gives the time of the next try.
    pub fn fail(&mut self) -> Instant {
        let pause = self.0.map_or(FIRST, |(last, _)| (last * 2).min(LONGEST));
        self.0.insert((pause, Instant::now() + pause)).1
    }

    /// What is left of the pause, if anything.
    pub fn left(self) -> Option<Duration> {
        self.0?.1.checked_duration_since(Instant::now())
    }
}
