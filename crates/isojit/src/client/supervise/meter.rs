//! Holding one isolate to its task's limits, by sampling.
//!
//! Each tick has three steps, so that `/proc` is not read under the client's lock: `Activity::of` under
//! the lock, `Meter::charge` without it, and `Finding::apply` under it again.

use crate::client::model::{Config, Limits};
use crate::client::state::{IsolateHandle, Phase, Sample, State};
use crate::{Failure, FailureKind, lock};
use isojit_channel::linux::gauge::Gauges;
use isojit_protocol::mib;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub const TICK: Duration = Duration::from_millis(10);
/// An isolate gets at least this long to claim an offer, however short the task's deadline.
const LEAST_CLAIM_TIME: Duration = Duration::from_millis(500);
/// The same for a relay, which shows that it lives however long its cluster takes.
const LEAST_RELAY_SILENCE: Duration = Duration::from_secs(2);

/// The part of the time since the last tick that counts towards a deadline. A long gap means that this
/// process was stopped or starved, and likely the isolate too.
pub fn running_time(elapsed: Duration) -> Duration {
    elapsed.min(2 * TICK)
}

/// What an isolate was doing at a tick.
pub enum Activity {
    Idle,
    /// It has an offer with these limits, and nothing to keep it from claiming that.
    NotClaiming {
        attempts_begun: u64,
        limits: Limits,
    },
    /// It is inside `compile`, or dispatch has yet to hear how that ended.
    Working {
        serial: u64,
        limits: Limits,
        should_stop: bool,
        may_be_ended: bool,
        holds_others_up: bool,
    },
}

/// How much watching an isolate needs, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watching {
    /// It is between tasks.
    None,
    /// It sleeps inside a task until the client answers.
    AfterDispatch,
    EveryTick,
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
    pub fn of(state: &State, isolate: &Arc<IsolateHandle>, config: &Config) -> Self {
        let Some(index) = state.index_of(isolate) else { return Self::Idle };
        let schedule = &state.scheduler.isolates[index];
        let current = schedule.current().map(|(serial, it)| (serial, it.limits, it.should_stop()));
        let has_not_returned = |it: &(u64, _)| isolate.control().has_returned(it.0) == Some(false);
        // A worker has no other isolate to give the next task to.
        let is_in_the_way = config.forwards && !schedule.offers.is_empty();
        let ended = || {
            schedule.ended.filter(has_not_returned).map(|(serial, it)| (serial, it, is_in_the_way))
        };
        match (current.or_else(ended), schedule.offers.front()) {
            (Some((serial, limits, should_stop)), _) => Self::Working {
                serial,
                limits,
                should_stop,
                // A thread is abandoned, which only shutdown may do.
                may_be_ended: config.is_process || state.phase >= Phase::Cancelling,
                holds_others_up: state.scheduler.isolates.len() > 1 && !schedule.is_in_long_task,
            },
            (None, Some(offer)) if !isolate.awaits_grant() => Self::NotClaiming {
                attempts_begun: schedule.attempts_begun,
                limits: offer.task.status.limits,
            },
            (None, _) => Self::Idle,
        }
    }

    pub fn watching(&self, isolate: &IsolateHandle) -> Watching {
        let control = isolate.control();
        match *self {
            Self::Idle => Watching::None,
            Self::Working { serial, limits, .. } if control.waits_for_client() => {
                match control.has_returned(serial) {
                    Some(true) => Watching::None,
                    // Its other threads may still be at work.
                    _ if limits.memory.is_some() || limits.cpu.is_some() => Watching::EveryTick,
                    _ => Watching::AfterDispatch,
                }
            }
            _ => Watching::EveryTick,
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
    subject: Subject,
    /// `None` if its task is only a long one.
    failure: Option<Failure>,
}

impl Finding {
    pub fn apply(self, state: &mut State, isolate: &Arc<IsolateHandle>, config: &Config) {
        let Some(index) = state.index_of(isolate) else { return };
        // With its offers gone the isolate cannot move on, so no other task can take the blow.
        state.scheduler.withdraw_all(index);
        let still_holds = match Activity::of(state, isolate, config).subject() {
            Subject::Nothing => matches!(self.subject, Subject::ClaimAfter(_)),
            subject => subject == self.subject,
        };
        match self.failure {
            _ if !still_holds => {}
            Some(failure) => isolate.request_kill(failure),
            None => state.scheduler.isolates[index].is_in_long_task = true,
        }
    }
}

/// What an isolate has been charged for its current activity.
#[derive(Default)]
pub struct Meter {
    subject: Subject,
    spent: Duration,
    /// `None` until a tick has seen the cancel.
    since_cancel: Option<Duration>,
    /// The isolate's CPU time at the first tick.
    cpu_before: Option<Duration>,
    peak: u64,
    /// Those of its task.
    limits: Option<Limits>,
    /// A relay's, at the last tick.
    signs_of_life: u64,
}

impl Meter {
    /// Charges the time since the last tick, if that saw the same activity.
    pub fn charge(
        &mut self,
        activity: &Activity,
        elapsed: Duration,
        isolate: &IsolateHandle,
        gauges: Option<&Gauges>,
        config: &Config,
    ) -> Option<Finding> {
        let (subject, control) = (activity.subject(), isolate.control());
        let (continues, waits) = (subject == self.subject, control.waits_for_client());
        if !continues {
            *self = Self { subject, ..Self::default() };
        } else if !waits {
            self.spent += running_time(elapsed);
        }
        let signs = control.signs_of_life();
        if isolate.is_relay() && std::mem::replace(&mut self.signs_of_life, signs) != signs {
            self.spent = Duration::ZERO;
        }
        match *activity {
            Activity::Idle => None,
            Activity::NotClaiming { limits, .. } if isolate.is_relay() => {
                let failure = self.silent_relay(limits, config)?;
                Some(Finding { subject, failure: Some(failure) })
            }
            Activity::NotClaiming { limits, .. } => {
                let allowed = limits.deadline.unwrap_or(config.start_timeout).max(LEAST_CLAIM_TIME);
                let reason = "the isolate did not take the task that it was offered";
                let failure = Some(Failure::new(FailureKind::TimedOut, reason));
                (self.spent >= allowed).then_some(Finding { subject, failure })
            }
            Activity::Working { serial, limits, should_stop, may_be_ended, holds_others_up } => {
                self.limits = Some(limits);
                if should_stop {
                    // Relaxed: a sample, which orders nothing.
                    let is_in_callback = isolate.info.is_in_callback.load(Ordering::Relaxed);
                    let waits_for_host = waits && (is_in_callback || control.has_unread());
                    let time = if waits_for_host { Duration::ZERO } else { elapsed };
                    self.since_cancel =
                        Some(self.since_cancel.map_or(Duration::ZERO, |it| it + time));
                }
                let is_over_grace = may_be_ended && self.since_cancel > Some(config.cancel_grace());
                let failure = (over_memory(limits.memory, gauges))
                    .or_else(|| is_over_grace.then(Failure::killed_for_cancel))
                    .or_else(|| self.over_cpu(limits, gauges))
                    .or_else(|| match isolate.is_relay() {
                        true => self.silent_relay(limits, config),
                        false => self.over_deadline(limits),
                    });
                if let Some(gauges) = gauges.filter(|_| config.detailed_summaries) {
                    self.keep_sample(serial, isolate, gauges);
                }
                (failure.is_some() || continues && holds_others_up)
                    .then_some(Finding { subject, failure })
            }
        }
    }

    /// What still holds while the isolate exits.
    pub fn memory_limit(&self, config: &Config) -> Option<u64> {
        self.limits.map_or(config.memory_limit, |limits| limits.memory)
    }

    fn cpu_time(&mut self, gauges: &Gauges) -> Option<Duration> {
        let now = gauges.cpu_time()?;
        Some(now.saturating_sub(*self.cpu_before.get_or_insert(now)))
    }

    fn keep_sample(&mut self, serial: u64, isolate: &IsolateHandle, gauges: &Gauges) {
        if let (Some(cpu), Some(held)) = (self.cpu_time(gauges), gauges.memory.held()) {
            self.peak = self.peak.max(held);
            *lock(&isolate.last_sample) = Some(Sample { serial, cpu, peak: self.peak });
        }
    }

    fn over_cpu(&mut self, limits: Limits, gauges: Option<&Gauges>) -> Option<Failure> {
        let limit = limits.cpu?;
        let reason = || format!("the limit of {limit:?} of CPU time passed");
        (self.cpu_time(gauges?)? >= limit).then(|| Failure::new(FailureKind::TimedOut, reason()))
    }

    fn silent_relay(&self, limits: Limits, config: &Config) -> Option<Failure> {
        let allowed = limits.deadline.unwrap_or(config.start_timeout).max(LEAST_RELAY_SILENCE);
        let reason = || format!("the relay showed no sign of life for {allowed:?}");
        (self.spent >= allowed).then(|| Failure::new(FailureKind::TimedOut, reason()))
    }

    fn over_deadline(&self, limits: Limits) -> Option<Failure> {
        let deadline = limits.deadline.filter(|&deadline| self.spent >= deadline)?;
        Some(Failure::new(FailureKind::TimedOut, format!("the deadline of {deadline:?} passed")))
    }
}

pub fn over_memory(limit: Option<u64>, gauges: Option<&Gauges>) -> Option<Failure> {
    let limit = limit?;
    let held = gauges?.memory.held().filter(|&held| held > limit)?.div_ceil(1 << 20);
    let reason = format!("the isolate held {held} MiB, over the limit of {} MiB", mib(limit));
    Some(Failure::new(FailureKind::OutOfMemory, reason))
}
