//! What a tick finds out about a client's isolates.
//!
//! It has three steps, so that `/proc` is not read under the client's lock: what each isolate is doing is
//! taken under the lock, it is charged without it, and the findings are applied under it again.

use super::stock::Held;
use crate::client::model::Config;
use crate::client::state::{IsolateHandle, Phase, Shared, State};
use crate::lock;
use isojit_process::{Activity, Elapsed, Signs, Verdict};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// After this long, an isolate that stands in for a compiler is taken to be waiting for one.
const LONG_WAIT: Duration = Duration::from_millis(100);

/// How much watching an isolate needs, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watching {
    /// It is between tasks.
    None,
    /// It sleeps inside a task until the client answers.
    AfterDispatch,
    /// It waits for a compiler, and need only be seen to live.
    Seldom,
    EveryTick,
}

fn activity_of(state: &State, isolate: &Arc<IsolateHandle>, config: &Config) -> Activity {
    let Some(index) = state.index_of(isolate) else { return Activity::Idle };
    let schedule = &state.scheduler.isolates[index];
    if let Some((serial, status)) = schedule.current() {
        // A thread is abandoned, which only shutdown may do.
        let may_be_ended = config.spec.is_process || state.phase >= Phase::Cancelling;
        let should_stop = may_be_ended && status.should_stop();
        return Activity::Working { serial, limits: status.limits, should_stop };
    }
    if let Some((serial, limits)) = schedule.ended
        && isolate.control().has_returned(serial) == Some(false)
    {
        return Activity::Working { serial, limits, should_stop: false };
    }
    match schedule.offers.front() {
        Some(offer) if isolate.is_introduced() => Activity::NotClaiming {
            attempts_begun: schedule.attempts_begun,
            limits: offer.task.status.limits,
        },
        _ => Activity::Idle,
    }
}

fn watching(Held { supervised, handle }: &Held, activity: Activity) -> Watching {
    let control = handle.control();
    let source = handle.source();
    match activity {
        Activity::Idle => Watching::None,
        Activity::NotClaiming { .. }
            if source.stands_in()
                && !source.is_borrowed()
                && supervised.meter().lasted() >= LONG_WAIT =>
        {
            Watching::Seldom
        }
        Activity::Working { serial, limits, .. } if control.waits_for_client() => {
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

struct Finding {
    isolate: Arc<IsolateHandle>,
    activity: Activity,
    /// `None` if its task is only a long one, behind which no other should wait.
    verdict: Option<Verdict>,
}

pub struct Survey {
    /// What the neediest isolate needs.
    pub watching: Watching,
    /// The tasks wait for something that says when it has an isolate, and so cost nothing meanwhile.
    pub only_waits: bool,
    findings: Vec<Finding>,
    /// The indices of the isolates that are between tasks.
    free: Vec<usize>,
}

impl Survey {
    /// Charges each of these isolates for the time since the last tick.
    pub fn take(shared: &Shared, isolates: Vec<&mut Held>, elapsed: Elapsed) -> Self {
        let state = shared.lock();
        let see = |held: &&mut Held| {
            let schedules = &state.scheduler.isolates;
            let index = state.index_of(&held.handle);
            let may_hold_up =
                schedules.len() > 1 && index.is_some_and(|it| !schedules[it].is_in_long_task);
            (activity_of(&state, &held.handle, &shared.config), may_hold_up)
        };
        let seen: Vec<_> = isolates.iter().map(see).collect();
        drop(state);
        let mut survey = Self {
            watching: Watching::None,
            only_waits: false,
            findings: Vec::new(),
            free: Vec::new(),
        };
        for (held, (activity, may_hold_up)) in isolates.into_iter().zip(seen) {
            survey.charge(held, activity, may_hold_up, elapsed);
            let watching = watching(held, activity);
            survey.watching = survey.watching.max(watching);
            survey.only_waits |= watching == Watching::Seldom || !held.handle.is_introduced();
            // Posted events wake nobody, so this is what bounds their delay.
            if let Some(&index) = held.handle.info.index.get()
                && held.handle.control().has_unread()
            {
                shared.dispatchers[index].wake();
            }
        }
        survey
    }

    fn charge(&mut self, held: &mut Held, activity: Activity, may_hold_up: bool, elapsed: Elapsed) {
        let Held { supervised, handle } = held;
        // Relaxed: a sample, which orders nothing.
        let is_in_callback = handle.info.is_in_callback.load(Ordering::Relaxed);
        let signs = Signs::of(handle.control(), is_in_callback, handle.source().stands_in());
        let verdict = supervised.charge(activity, signs, elapsed);
        if let Some(sample) = supervised.meter().sample() {
            *lock(&handle.last_sample) = Some(sample);
        }
        if handle.source().is_borrowed() {
            handle.control().beat();
        }
        let is_working = matches!(activity, Activity::Working { .. });
        if !is_working {
            self.free.extend(handle.info.index.get());
        }
        let holds_up = may_hold_up && is_working && !supervised.meter().lasted().is_zero();
        if verdict.is_some() || holds_up {
            self.findings.push(Finding { isolate: handle.clone(), activity, verdict });
        }
    }

    /// Says whether there were findings.
    pub fn apply(self, state: &mut State, config: &Config) -> bool {
        for index in self.free {
            state.scheduler.isolates[index].is_in_long_task = false;
        }
        let has_findings = !self.findings.is_empty();
        for Finding { isolate, activity, verdict } in self.findings {
            let Some(index) = state.index_of(&isolate) else { continue };
            // With its offers gone the isolate cannot move on, so no other task can take the blow.
            state.scheduler.withdraw_all(index);
            if activity.lasts_into(&activity_of(state, &isolate, config)) {
                match verdict {
                    Some(verdict) => isolate.fate.condemn(verdict),
                    None => state.scheduler.isolates[index].is_in_long_task = true,
                }
            }
        }
        has_findings
    }
}
