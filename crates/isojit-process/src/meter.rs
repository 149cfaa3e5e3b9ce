//! Holding one isolate to its task's limits, by sampling it at each tick.

use crate::clock::Elapsed;
use crate::fate::Verdict;
use crate::spec::{IsolateSpec, Limits};
use isojit_channel::Control;
use isojit_channel::linux::gauge::Gauges;
use isojit_protocol::{FailureKind, mib};
use std::cell::OnceCell;
use std::time::Duration;

/// An isolate gets at least this long to claim an offer, however short the task's deadline.
const LEAST_CLAIM_TIME: Duration = Duration::from_millis(500);
/// The same for a relay, which shows that it lives however long its cluster takes.
const LEAST_RELAY_SILENCE: Duration = Duration::from_secs(2);

/// What an isolate is doing, as its owner knows it.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "only what its name does not tell is documented")]
pub enum Activity {
    Idle,
    /// It has an offer with these limits, and nothing to keep it from claiming that.
    NotClaiming {
        attempts_begun: u64,
        limits: Limits,
    },
    /// It is inside `compile`, or its owner has yet to hear how that ended.
    Working {
        /// Of the offer.
        serial: u64,
        limits: Limits,
        /// Its grace for a cancel is running.
        should_stop: bool,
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
    fn subject(&self) -> Subject {
        match *self {
            Self::Idle => Subject::Nothing,
            Self::NotClaiming { attempts_begun, .. } => Subject::ClaimAfter(attempts_begun),
            Self::Working { serial, .. } => Subject::Offer(serial),
        }
    }

    /// Whether a verdict on this activity still holds, now that the isolate's offers are withdrawn and it
    /// does `now`. Otherwise another task would take the blow.
    pub fn lasts_into(&self, now: &Self) -> bool {
        match now {
            Self::Idle => matches!(self, Self::NotClaiming { .. }),
            _ => now.subject() == self.subject(),
        }
    }
}

/// What an isolate's channel shows.
#[derive(Clone, Copy, Default)]
pub struct Signs {
    /// It is held up by its owner.
    pub waits: bool,
    /// It is held up by the host's own code, for which not even a cancelled compiler pays.
    pub waits_for_host: bool,
    /// For a relay, a count that changes as long as it lives.
    pub life: Option<u64>,
}

impl Signs {
    /// `is_in_callback` says that the owner runs the host's code for this isolate.
    pub fn of(control: &Control, is_in_callback: bool, is_relay: bool) -> Self {
        let waits = control.waits_for_client();
        Self {
            waits,
            waits_for_host: waits && (is_in_callback || control.has_unread()),
            life: is_relay.then(|| control.signs_of_life()),
        }
    }
}

/// What a process has used. Each is `None` if that is not known.
pub(crate) trait Usage {
    fn memory(&self) -> Option<u64>;
    fn cpu_time(&self) -> Option<Duration>;
}

impl Usage for Option<Gauges> {
    fn memory(&self) -> Option<u64> {
        self.as_ref()?.memory.held()
    }

    fn cpu_time(&self) -> Option<Duration> {
        self.as_ref()?.cpu_time()
    }
}

/// Reads each figure at most once, so that a verdict and a sample agree.
struct Reading<'a, U> {
    usage: &'a U,
    memory: OnceCell<Option<u64>>,
    cpu_time: OnceCell<Option<Duration>>,
}

impl<U: Usage> Usage for Reading<'_, U> {
    fn memory(&self) -> Option<u64> {
        *self.memory.get_or_init(|| self.usage.memory())
    }

    fn cpu_time(&self) -> Option<Duration> {
        *self.cpu_time.get_or_init(|| self.usage.cpu_time())
    }
}

/// What an attempt has been seen to use so far.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Sample {
    pub serial: u64,
    pub cpu: Duration,
    pub peak: u64,
}

/// What an isolate has been charged for its current activity.
#[derive(Default)]
pub struct Meter {
    subject: Subject,
    /// Since a tick first saw the activity.
    lasted: Duration,
    /// The part of that which counts towards a deadline.
    spent: Duration,
    /// `None` until a tick has seen the cancel.
    since_cancel: Option<Duration>,
    /// The isolate's CPU time at the first tick.
    cpu_before: Option<Duration>,
    sample: Option<Sample>,
    /// Those of its task.
    limits: Option<Limits>,
    /// At the last tick.
    signs_of_life: Option<u64>,
}

impl Meter {
    /// Charges the time since the last tick, if that saw the same activity.
    pub(crate) fn charge(
        &mut self,
        activity: Activity,
        signs: Signs,
        usage: &impl Usage,
        elapsed: Elapsed,
        spec: &IsolateSpec,
    ) -> Option<Verdict> {
        if activity.subject() != self.subject {
            *self = Self { subject: activity.subject(), ..Self::default() };
        } else {
            self.lasted += elapsed.wall;
            if !signs.waits {
                self.spent += elapsed.running;
            }
        }
        if std::mem::replace(&mut self.signs_of_life, signs.life) != signs.life {
            self.spent = Duration::ZERO;
        }
        match activity {
            Activity::Idle => None,
            Activity::NotClaiming { limits, .. } if signs.life.is_some() => {
                self.over_silence(limits, spec)
            }
            Activity::NotClaiming { limits, .. } => {
                let allowed = limits.deadline.unwrap_or(spec.start_timeout).max(LEAST_CLAIM_TIME);
                let reason = "the isolate did not take the task that it was offered";
                (self.spent >= allowed).then(|| Verdict::new(FailureKind::TimedOut, reason))
            }
            Activity::Working { serial, limits, should_stop } => {
                let usage = &Reading { usage, memory: OnceCell::new(), cpu_time: OnceCell::new() };
                self.limits = Some(limits);
                if should_stop {
                    let time = if signs.waits_for_host { Duration::ZERO } else { elapsed.wall };
                    self.since_cancel =
                        Some(self.since_cancel.map_or(Duration::ZERO, |so_far| so_far + time));
                }
                if spec.measures_costs {
                    self.take_sample(serial, usage);
                }
                let is_over_grace = self.since_cancel > Some(spec.cancel_grace());
                self.over_memory(usage, spec)
                    .or_else(|| is_over_grace.then(Verdict::cancelled))
                    .or_else(|| self.over_cpu(limits, usage))
                    .or_else(|| match signs.life {
                        Some(_) => self.over_silence(limits, spec),
                        None => self.over_deadline(limits),
                    })
            }
        }
    }

    /// How long ticks have seen the same activity.
    pub fn lasted(&self) -> Duration {
        self.lasted
    }

    /// `None` unless the isolate's spec measures costs.
    pub fn sample(&self) -> Option<Sample> {
        self.sample
    }

    fn cpu_time(&mut self, usage: &impl Usage) -> Option<Duration> {
        let now = usage.cpu_time()?;
        Some(now.saturating_sub(*self.cpu_before.get_or_insert(now)))
    }

    fn take_sample(&mut self, serial: u64, usage: &impl Usage) {
        if let (Some(cpu), Some(held)) = (self.cpu_time(usage), usage.memory()) {
            let peak = self.sample.map_or(held, |last| last.peak.max(held));
            self.sample = Some(Sample { serial, cpu, peak });
        }
    }

    /// The last task's limit still holds while the isolate exits.
    pub(crate) fn over_memory(&self, usage: &impl Usage, spec: &IsolateSpec) -> Option<Verdict> {
        let limit = self.limits.unwrap_or(spec.limits).memory?;
        let held = usage.memory().filter(|&held| held > limit)?.div_ceil(1 << 20);
        let reason =
            format!("the isolate held {held} MiB, over {} of {} MiB", spec.limit_name, mib(limit));
        Some(Verdict::new(FailureKind::OutOfMemory, reason))
    }

    fn over_cpu(&mut self, limits: Limits, usage: &impl Usage) -> Option<Verdict> {
        let limit = limits.cpu?;
        let reason = || format!("the limit of {limit:?} of CPU time passed");
        (self.cpu_time(usage)? >= limit).then(|| Verdict::new(FailureKind::TimedOut, reason()))
    }

    fn over_silence(&self, limits: Limits, spec: &IsolateSpec) -> Option<Verdict> {
        let allowed = limits.deadline.unwrap_or(spec.start_timeout).max(LEAST_RELAY_SILENCE);
        let reason = || format!("the relay showed no sign of life for {allowed:?}");
        (self.spent >= allowed).then(|| Verdict::new(FailureKind::TimedOut, reason()))
    }

    fn over_deadline(&self, limits: Limits) -> Option<Verdict> {
        let deadline = limits.deadline.filter(|&deadline| self.spent >= deadline)?;
        Some(Verdict::new(FailureKind::TimedOut, format!("the deadline of {deadline:?} passed")))
    }
}

#[cfg(test)]
mod histories;
