//! What the supervisor does at intervals, for all isolates together.

use super::isolates::Isolates;
use super::meter::{Activity, Finding, TICK, Watching, over_memory};
use super::supervised::{Life, SupervisedIsolate};
use crate::client::model::Config;
use crate::client::state::{IsolateHandle, State};
use crate::{Failure, FailureKind};
use isojit_channel::linux::memory::MemoryGuard;
use std::sync::Arc;
use std::time::Duration;

/// What a tick has seen.
pub struct Survey {
    /// What the neediest isolate needs.
    pub watching: Watching,
    findings: Vec<(Finding, Arc<IsolateHandle>)>,
    /// The indices of the isolates that are between tasks.
    free: Vec<usize>,
}

impl Survey {
    /// Charges each isolate for the time since the last tick.
    pub fn take(isolates: &mut Isolates<'_>, elapsed: Duration) -> Self {
        let (shared, config) = (isolates.shared, &*isolates.shared.config);
        let staying: Vec<_> = isolates.all.iter_mut().filter(|it| it.is_staying()).collect();
        let activities: Vec<_> = {
            let state = shared.lock();
            staying.iter().map(|isolate| Activity::of(&state, &isolate.handle, config)).collect()
        };
        let mut survey = Self { watching: Watching::None, findings: Vec::new(), free: Vec::new() };
        for (SupervisedIsolate { handle, meter, gauges, .. }, activity) in
            staying.into_iter().zip(activities)
        {
            let finding = meter.charge(&activity, elapsed, handle, gauges.as_ref(), config);
            survey.findings.extend(finding.map(|finding| (finding, handle.clone())));
            survey.watching = survey.watching.max(activity.watching(handle));
            if handle.lease().is_some() {
                handle.control().beat();
            }
            let Some(&index) = handle.info.index.get() else { continue };
            if !matches!(activity, Activity::Working { .. }) {
                survey.free.push(index);
            }
            // Posted events wake nobody, so this is what bounds their delay.
            if handle.control().has_unread() {
                shared.dispatchers[index].wake();
            }
        }
        survey
    }

    /// Says whether there were findings.
    pub fn apply(self, state: &mut State, config: &Config) -> bool {
        self.free
            .into_iter()
            .for_each(|index| state.scheduler.isolates[index].is_in_long_task = false);
        let has_findings = !self.findings.is_empty();
        self.findings
            .into_iter()
            .for_each(|(finding, handle)| finding.apply(state, &handle, config));
        has_findings
    }
}

/// Ends an isolate that is about to use up the memory of the host's cgroup or machine. A pool sees to its own.
pub fn guard_memory(isolates: &mut Isolates<'_>, guard: &mut MemoryGuard) {
    let is_process = isolates.shared.config.is_process;
    let is_own = |it: &&mut SupervisedIsolate| {
        is_process && it.life == Life::Alive && it.handle.lease().is_none()
    };
    let mut own: Vec<_> = isolates.all.iter_mut().filter(is_own).collect();
    let gauges: Vec<_> = own.iter().map(|it| it.gauges.as_ref()).collect();
    let Some((index, reason)) = guard.look(&gauges) else { return };
    let isolate = &mut own[index];
    if isolate.is_up() {
        isolate.handle.request_kill(Failure::new(FailureKind::OutOfMemory, reason));
        isolate.kill();
    } else {
        isolate.refuse(reason);
    }
}

pub fn time_starts_and_exits(isolates: &mut Isolates<'_>, time: Duration) {
    let config = &isolates.shared.config;
    isolates.all.iter().for_each(|isolate| isolate.kill_again(config));
    // A wrapper gets the time to pass its isolate's status on.
    let lingers = |it: &&mut SupervisedIsolate| {
        it.wrapped_died.is_some_and(|it| it.elapsed() >= config.grace)
    };
    isolates.all.iter_mut().filter(lingers).for_each(SupervisedIsolate::kill);
    isolates.all.iter_mut().for_each(|isolate| isolate.time_kill_by_pool(time));
    for isolate in isolates.all.iter_mut().filter(|it| !it.is_up() || it.handle.is_retired()) {
        isolate.waited += time;
        if !isolate.is_up() && isolate.waited >= config.start_timeout {
            let limit = config.start_timeout;
            isolate.refuse(format!("it did not answer the handshake within {limit:?}"));
        } else if isolate.is_up() && isolate.waited >= config.grace {
            isolate.kill();
        } else if isolate.waited > TICK
            && let Some(failure) =
                over_memory(isolate.meter.memory_limit(config), isolate.gauges.as_ref())
        {
            isolate.handle.request_kill(failure);
        }
    }
}
