//! Moments to wait until. `None` stands for never.

use std::time::{Duration, Instant};

pub fn instant_after(time: Duration) -> Option<Instant> {
    Instant::now().checked_add(time)
}

pub fn time_left(until: Option<Instant>) -> Option<Duration> {
    until.map(|until| until.saturating_duration_since(Instant::now()))
}
