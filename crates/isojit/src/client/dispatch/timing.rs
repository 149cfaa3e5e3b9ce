//! Adding an attempt's times to its task's summary.

use crate::client::model::Status;
use std::time::Duration;

/// Times are the isolate's word, on the monotonic clock.
pub struct Timing {
    /// Zero for a retry.
    waited: Duration,
    began: u64,
    /// The current phase's row in the summary, and its start.
    phase: Option<(usize, u64)>,
}

fn between(start: u64, end: u64) -> Duration {
    Duration::from_nanos(end.saturating_sub(start))
}

impl Timing {
    pub fn new(waited: Duration, began: u64) -> Self {
        Self { waited, began, phase: None }
    }

    pub fn begin_phase(&mut self, status: &Status, name: &str, time: u64) {
        status.change_summary(|summary| {
            if let Some((row, start)) = self.phase.replace((summary.phase_named(name), time)) {
                summary.add_to_phase(row, between(start, time));
            }
        });
    }

    pub fn end(&self, status: &Status, time: u64) {
        status.change_summary(|summary| {
            summary.queue_time += self.waited;
            summary.wall_time += between(self.began, time);
            if let Some((row, start)) = self.phase {
                summary.add_to_phase(row, between(start, time));
            }
        });
    }
}
