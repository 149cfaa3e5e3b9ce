//! Holding one isolate to its task's limits, by sampling.
//!
//! Each tick has three steps, so that `/proc` is not read under the client's lock: `Activity::of` under
//! the lock, `Meter::charge` without it, and `Finding::apply` under it again.

use crate::client::model::{Config, Limits, Status};
use crate::client::state::{IsolateHandle, Phase, State};
use crate::{Failure, FailureKind};
use isojit_channel::linux::os::MemoryGauge;
use std::sync::Arc;
use std::time::Duration;

/// An isolate gets at least this long to claim an offer, however short the task's deadline.
const LEAST_CLAIM_TIME: Duration = Duration::from_millis(500);

/// What an isolate was doing at a tick.
pub enum Activity {
    Idle,
    /// It has an offer with these limits, and nothing to keep it from claiming that.
    NotClaiming {
        attempts_begun: u64,
        limits: Limits,
    },
    Working {
        serial: u64,
        status: Arc<Status>,
        is_shutting_down: bool,
        holds_others_up: bool,
    },
}

/// Tells whether two ticks saw the same activity.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Subject {
    #[default]
    Nothing,
    ClaimAfter(u64),
    Offer(u64),
}

impl Activity {
    pub fn of(state: &State, isolate: &Arc<IsolateHandle>) -> Self {
        let Some(index) = state.index_of(isolate) else { return Self::Idle };
        let schedule = &state.scheduler.isolates[index];
        match (schedule.current(), schedule.offers.front()) {
            (Some((serial, status)), _) => Self::Working {
                serial,
                status: status.clone(),
                is_shutting_down: state.phase >= Phase::Cancelling,
                holds_others_up: state.scheduler.isolates.len() > 1 && !schedule.is_in_long_task,
            },
            (None, Some(offer)) => Self::NotClaiming {
                attempts_begun: schedule.attempts_begun,
                limits: offer.task.status.limits,
            },
            (None, None) => Self::Idle,
        }
    }

    fn subject(&self) -> Subject {
        match *self {
            Self::Idle => Subject::Nothing,
            Self::NotClaiming { attempts_begun, .. } => Subject::ClaimAfter(attempts_begun),
            Self::Working { serial, .. } => Subject::Offer(serial),
        }
    }
}

/// What a tick has found out about an isolate.
pub struct Finding {
    /// The offer that it was working on.
    serial: Option<u64>,
    /// `None` if its task is only a long one.
    failure: Option<Failure>,
}

impl Finding {
    pub fn apply(self, state: &mut State, isolate: &Arc<IsolateHandle>) {
        let Some(index) = state.index_of(isolate) else { return };
        // With its offers gone the isolate cannot move on, so no other task can take the blow.
        state.scheduler.withdraw_all(index);
        let schedule = &mut state.scheduler.isolates[index];
        if schedule.current().map(|(serial, _)| serial) == self.serial {
            match self.failure {
                Some(failure) => isolate.request_kill(failure),
                None => schedule.is_in_long_task = true,
            }
        }
    }
}

/// What an isolate has been charged for its current activity.
#[derive(Default)]
pub struct Meter {
    subject: Subject,
    spent: Duration,
    since_cancel: Duration,
}

impl Meter {
    /// Charges the time since the last tick, if that saw the same activity.
    pub fn charge(
        &mut self,
        activity: &Activity,
        time: Duration,
        isolate: &IsolateHandle,
        gauge: Option<&MemoryGauge>,
        config: &Config,
    ) -> Option<Finding> {
        let continues = activity.subject() == self.subject;
        if !continues {
            *self = Self { subject: activity.subject(), ..Self::default() };
        }
        let time =
            if continues && !isolate.control().waits_for_client() { time } else { Duration::ZERO };
        self.spent += time;
        match *activity {
            Activity::Idle => None,
            Activity::NotClaiming { limits, .. } => {
                let allowed = limits.deadline.unwrap_or(config.start_timeout).max(LEAST_CLAIM_TIME);
                let reason = "the isolate did not take the task that it was offered";
                let failure = Some(Failure::new(FailureKind::TimedOut, reason));
                (self.spent >= allowed).then_some(Finding { serial: None, failure })
            }
            Activity::Working { serial, ref status, is_shutting_down, holds_others_up } => {
                // At shutdown, a task that is past cancelling can still hang in a supplier.
                if status.is_cancelled() || is_shutting_down {
                    self.since_cancel += time;
                }
                let failure = (over_memory(status.limits, gauge))
                    .or_else(|| self.over_grace(config, is_shutting_down))
                    .or_else(|| self.over_deadline(status.limits));
                (failure.is_some() || continues && holds_others_up)
                    .then_some(Finding { serial: Some(serial), failure })
            }
        }
    }

    fn over_grace(&self, config: &Config, is_shutting_down: bool) -> Option<Failure> {
        let reason = "the task was cancelled, and the isolate had to be ended";
        (self.since_cancel > config.grace && (config.is_process || is_shutting_down))
            .then(|| Failure::new(FailureKind::Cancelled, reason))
    }

    fn over_deadline(&self, limits: Limits) -> Option<Failure> {
        let deadline = limits.deadline.filter(|&deadline| self.spent >= deadline)?;
        Some(Failure::new(FailureKind::TimedOut, format!("the deadline of {deadline:?} passed")))
    }
}

fn over_memory(limits: Limits, gauge: Option<&MemoryGauge>) -> Option<Failure> {
    let limit = limits.memory?;
    let held = gauge?.resident().filter(|&held| held > limit)?.div_ceil(1 << 20);
    let limit = limit as f64 / f64::from(1 << 20);
    let reason = format!("the isolate held {held} MiB, over the limit of {limit} MiB");
    Some(Failure::new(FailureKind::OutOfMemory, reason))
}
