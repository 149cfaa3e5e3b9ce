//! Holding one isolate to its task's limits, by sampling.

use super::config::Config;
use super::shared::State;
use crate::{Failure, FailureKind};
use isojit_channel::os::MemoryGauge;
use std::time::Duration;

/// An isolate gets at least this long to claim an offer, however short the task's deadline.
const LEAST_CLAIM_TIME: Duration = Duration::from_millis(500);

/// What the isolate has been charged for its current task.
#[derive(Default)]
pub(super) struct Meter {
    /// The serial of the task, or the attempts so far if it is yet to claim one.
    subject: Option<Result<u64, u64>>,
    spent: Duration,
    since_cancel: Duration,
}

impl Meter {
    /// Charges one tick to the isolate of lane `index`, and condemns it if it is over a limit.
    pub fn tick(
        &mut self,
        state: &mut State,
        index: usize,
        charge: Duration,
        gauge: Option<&MemoryGauge>,
        config: &Config,
    ) {
        let scheduler = &mut state.scheduler;
        let lane = &scheduler.lanes[index];
        let Some(link) = lane.link.clone() else { return };
        let current = lane.current().map(|(serial, status)| (serial, status.clone()));
        let subject = current
            .as_ref()
            .map(|(serial, _)| Ok(*serial))
            .or(lane.offers.front().map(|_| Err(lane.begun)));
        let continues = subject.is_some() && subject == self.subject;
        if !continues {
            *self = Self { subject, ..Self::default() };
        }
        let charge =
            if continues && !link.control.waits_for_client() { charge } else { Duration::ZERO };
        self.spent += charge;
        let verdict = match &current {
            Some((_, status)) => {
                // At shutdown, a task that is past cancelling can still hang in a supplier.
                if status.is_cancelled() || state.forcing {
                    self.since_cancel += charge;
                }
                let over_memory = status.limits.memory.and_then(|limit| {
                    Some((limit, gauge?.resident().filter(|&resident| resident > limit)?))
                });
                if let Some((limit, resident)) = over_memory {
                    let reason = format!(
                        "the isolate held {} MiB, over the limit of {} MiB",
                        resident.div_ceil(1 << 20),
                        limit as f64 / f64::from(1 << 20)
                    );
                    Some(Failure::new(FailureKind::OutOfMemory, reason))
                } else if self.since_cancel > config.grace && (config.is_process || state.forcing) {
                    Some(Failure::new(
                        FailureKind::Cancelled,
                        "the task was cancelled, and the isolate had to be ended",
                    ))
                } else {
                    let passed = status.limits.deadline.filter(|&deadline| self.spent >= deadline);
                    passed.map(|deadline| {
                        Failure::new(
                            FailureKind::TimedOut,
                            format!("the deadline of {deadline:?} passed"),
                        )
                    })
                }
            }
            None => lane.offers.front().and_then(|offer| {
                let allowed =
                    offer.waiting.work.status().limits.deadline.unwrap_or(config.start_timeout);
                let reason = "the isolate did not take the task that it was offered";
                (self.spent >= allowed.max(LEAST_CLAIM_TIME))
                    .then(|| Failure::new(FailureKind::TimedOut, reason))
            }),
        };
        let stalls = continues && current.is_some() && scheduler.lanes.len() > 1 && !lane.stalled;
        if verdict.is_none() && !stalls {
            return;
        }
        // With its offers gone the isolate cannot move on, so no other task can take the blow.
        scheduler.withdraw_all(index);
        let lane = &mut scheduler.lanes[index];
        if lane.current().map(|(serial, _)| serial) == current.map(|(serial, _)| serial) {
            match verdict {
                Some(verdict) => link.condemn(verdict),
                None => lane.stalled = true,
            }
        }
        scheduler.refill(config);
    }
}
