//! The one thread that starts isolates and watches their deaths, output, time and memory. It runs
//! none of the host's code, and ticks only while there is work.

use super::launch::Launcher;
use super::meter::{Activity, TICK, Watching, mib, over_memory, running_time};
use super::supervised::{Life, Readable, SupervisedIsolate};
use crate::client::model::{DequeueReason, LogLevel};
use crate::client::schedule::PendingCallback;
use crate::client::state::{Outage, Phase, Shared, State};
use crate::panic_message;
use isojit_channel::wait_readable;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

const FIRST_BACK_OFF: Duration = Duration::from_millis(50);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(5);

/// What the client's state asks of the supervisor.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Nothing,
    AnotherIsolate,
    Closing,
}

pub struct Supervisor<'a> {
    shared: &'a Shared,
    launcher: Launcher,
    /// What isolates must say they are, once that is known.
    identity: Option<String>,
    isolates: Vec<SupervisedIsolate>,
    back_off: Duration,
    /// `None` while it does not tick.
    last_tick: Option<Instant>,
    idle_since: Instant,
    /// What the isolates needed at the last tick.
    watching: Watching,
    /// Every later isolate would earn the same warning about its memory.
    has_had_first_isolate: bool,
    /// What the latest isolate lacked of the sandbox. A warning is due whenever that changes.
    shortfall: Option<String>,
}

impl<'a> Supervisor<'a> {
    pub fn new(shared: &'a Shared, launcher: Launcher) -> Self {
        Self {
            shared,
            launcher,
            identity: shared.config.identity.clone(),
            isolates: Vec::new(),
            back_off: FIRST_BACK_OFF,
            last_tick: None,
            idle_since: Instant::now(),
            watching: Watching::None,
            has_had_first_isolate: false,
            shortfall: None,
        }
    }

    pub fn run(mut self) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.run_until_closed())) {
            self.shared.change(|state| state.end_with_defect(panic_message(&*panic)));
            for isolate in &mut self.isolates {
                isolate.kill();
                isolate.kill_again();
                isolate.reap(self.shared);
            }
        }
        self.shared.change(|state| {
            state.phase = Phase::Closed;
            state.wakeups.dispatchers.extend(0..self.shared.config.isolates);
        });
    }

    fn run_until_closed(&mut self) {
        loop {
            let need = self.shared.change(|state| self.plan(state));
            for isolate in &mut self.isolates {
                // One that is still starting has no state worth an orderly exit.
                if isolate.handle.must_be_killed()
                    || isolate.handle.is_retired() && !isolate.is_up()
                {
                    isolate.kill();
                }
            }
            if self.remove_dead() {
                continue;
            }
            match need {
                Need::Closing if self.isolates.is_empty() => break,
                Need::AnotherIsolate => self.start_one(),
                Need::Closing | Need::Nothing => {}
            }
            self.wait(need);
            if self.last_tick.is_some_and(|last| last.elapsed() >= TICK) {
                self.tick();
            }
        }
    }

    /// Retires the isolates that are not wanted.
    fn plan(&mut self, state: &mut State) -> Need {
        let config = &self.shared.config;
        let is_idle = !state.is_ticking && self.until_idle_exit() == Some(Duration::ZERO);
        if state.can_close() || is_idle {
            state.wants_isolates = false;
            state.scheduler.spares.clear();
            self.isolates.iter().for_each(|isolate| state.retire(&isolate.handle));
        }
        let staying = self.isolates.iter().filter(|isolate| isolate.is_staying()).count();
        let one_is_starting = self.isolates.iter().any(|isolate| !isolate.is_up());
        // During an outage, only a waiting task is worth a try, and one try at a time.
        let may_try = |outage: &Outage| {
            !one_is_starting && state.scheduler.waiting() > 0 && Instant::now() >= outage.retry_at
        };
        let lacks_one = state.wants_isolates
            && staying < config.isolates + usize::from(config.spare)
            && state.outage.as_ref().is_none_or(may_try);
        state.is_ticking |= lacks_one || staying < self.isolates.len();
        if state.is_ticking {
            self.last_tick.get_or_insert_with(Instant::now);
        }
        match (state.can_close(), lacks_one) {
            (true, _) => Need::Closing,
            (false, true) => Need::AnotherIsolate,
            (false, false) => Need::Nothing,
        }
    }

    /// `None` if isolates are not to be let go, as one is inside a task.
    fn until_idle_exit(&self) -> Option<Duration> {
        let timeout =
            self.shared.config.idle_timeout.filter(|_| self.watching == Watching::None)?;
        Some(timeout.saturating_sub(self.idle_since.elapsed()))
    }

    fn start_one(&mut self) {
        match self.launcher.launch() {
            Ok((handle, runs_in)) => self.isolates.push(SupervisedIsolate::new(handle, runs_in)),
            Err(error) => self.start_failed(&error.to_string()),
        }
    }

    fn start_failed(&mut self, cause: &str) {
        let message = format!("cannot start the isolate {}: {cause}", self.launcher.name);
        self.launcher.forget_file();
        let retry_at = Instant::now() + self.back_off;
        self.back_off = (self.back_off * 2).min(LONGEST_BACK_OFF);
        let none_is_left = !self.isolates.iter().any(SupervisedIsolate::is_staying);
        self.shared.change(|state| {
            state.pending.push(PendingCallback::Log(LogLevel::Warning, message.clone()));
            state.scheduler.dequeue_retries(DequeueReason::Unavailable, &message);
            if none_is_left {
                state.scheduler.dequeue_all(DequeueReason::Unavailable, &message);
            }
            state.outage = Some(Outage { message, retry_at });
        });
    }

    /// Sleeps until something happens, and takes note of it.
    fn wait(&mut self, need: Need) {
        let timeout = match self.last_tick {
            // It may lack more than one.
            _ if need == Need::AnotherIsolate => Some(Duration::ZERO),
            Some(last) => Some(TICK.saturating_sub(last.elapsed())),
            None => self.until_idle_exit().filter(|_| !self.isolates.is_empty()),
        };
        let (meanings, mut fds): (Vec<_>, Vec<_>) = (self.isolates.iter().enumerate())
            .flat_map(|(at, it)| it.descriptors().map(move |(meaning, fd)| ((at, meaning), fd)))
            .unzip();
        fds.push(self.shared.supervisor.as_fd());
        let ready = wait_readable(&fds, timeout);
        if ready[meanings.len()] {
            self.shared.supervisor.clear();
        }
        for ((at, meaning), _) in meanings.into_iter().zip(ready).filter(|(_, ready)| *ready) {
            match meaning {
                Readable::Output => self.isolates[at].read_output(self.shared),
                Readable::Hello => self.read_hello(at),
                Readable::WrappedDeath => self.isolates[at].wrapped_died = Some(Instant::now()),
                Readable::Death => self.isolates[at].note_death(),
            }
        }
    }

    fn read_hello(&mut self, at: usize) {
        let (isolate, config) = (&mut self.isolates[at], &self.shared.config);
        let Some(accepted) = isolate.read_hello(&mut self.identity, config) else { return };
        let mut warnings = Vec::new();
        if !std::mem::replace(&mut self.has_had_first_isolate, true) {
            let threshold = config.settings().recycle_bytes;
            let held = isolate.gauges.as_ref().and_then(|gauges| gauges.memory.held());
            warnings.extend(held.filter(|&held| threshold != 0 && held > threshold).map(|held| {
                let (held, threshold) = (mib(held), mib(threshold));
                format!(
                    "a fresh isolate holds {held} MiB and is recycled above {threshold} MiB, so each \
                     will run only one task: raise the memory limit, or the threshold for recycling"
                )
            }));
        }
        if self.shortfall != accepted.shortfall {
            self.shortfall = accepted.shortfall;
            warnings.extend(self.shortfall.clone());
        }
        self.back_off = FIRST_BACK_OFF;
        self.shared.change(|state| {
            for warning in warnings {
                state.pending.push(PendingCallback::Log(LogLevel::Warning, warning));
            }
            state.outage = None;
            state.isolates_started += 1;
            state.isolates_confined += u64::from(accepted.is_confined);
            state.scheduler.spares.push(isolate.handle.clone());
        });
    }

    /// Says whether there were any.
    fn remove_dead(&mut self) -> bool {
        let dead: Vec<_> =
            self.isolates.extract_if(.., |isolate| isolate.life == Life::Dead).collect();
        let any = !dead.is_empty();
        for mut isolate in dead {
            isolate.reap(self.shared);
            let handle = &isolate.handle;
            if isolate.is_up() {
                self.shared.change(|state| {
                    let spares = &mut state.scheduler.spares;
                    if spares.extract_if(.., |spare| Arc::ptr_eq(spare, handle)).count() > 0 {
                        state.count_death(handle, false);
                    }
                    // Its dispatcher removes it, once it has heard all that it said.
                    state.wakeups.dispatchers.extend(state.index_of(handle));
                });
            } else if !handle.is_retired() {
                self.start_failed(&isolate.why_it_failed_to_start());
            }
        }
        any
    }

    fn tick(&mut self) {
        let elapsed = self.last_tick.replace(Instant::now()).map_or(TICK, |last| last.elapsed());
        self.time_starts_and_exits(running_time(elapsed));
        let (shared, config) = (self.shared, &*self.shared.config);
        let staying: Vec<_> = self.isolates.iter_mut().filter(|it| it.is_staying()).collect();
        let activities: Vec<_> = {
            let state = shared.lock();
            staying.iter().map(|isolate| Activity::of(&state, &isolate.handle, config)).collect()
        };
        let (mut findings, mut free) = (Vec::new(), Vec::new());
        self.watching = Watching::None;
        for (SupervisedIsolate { handle, meter, gauges, .. }, activity) in
            staying.into_iter().zip(activities)
        {
            let finding = meter.charge(&activity, elapsed, handle, gauges.as_ref(), config);
            findings.extend(finding.map(|finding| (finding, handle.clone())));
            self.watching = self.watching.max(activity.watching(handle));
            let Some(&index) = handle.info.index.get() else { continue };
            if !matches!(activity, Activity::Working { .. }) {
                free.push(index);
            }
            // Posted events wake nobody, so this is what bounds their delay.
            if handle.control().has_unread() {
                shared.dispatchers[index].wake();
            }
        }
        let all_are_settled = self.isolates.iter().all(|it| it.is_up() && it.is_staying());
        let callbacks_are_due = shared.change(|state| {
            free.into_iter()
                .for_each(|index| state.scheduler.isolates[index].is_in_long_task = false);
            let has_findings = !findings.is_empty();
            findings
                .into_iter()
                .for_each(|(finding, handle)| finding.apply(state, &handle, config));
            // In manual dispatch, a task that waits for the next poll needs nothing until then.
            let can_go_on = !config.manual || state.host_is_dispatching || state.outage.is_some();
            let is_busy = std::mem::take(&mut state.had_work)
                || has_findings
                || self.watching == Watching::EveryTick
                || state.unresolved > 0 && can_go_on;
            if is_busy {
                self.idle_since = Instant::now();
            }
            state.is_ticking = is_busy || !all_are_settled;
            self.last_tick.take_if(|_| !state.is_ticking);
            state.pending.are_due()
        });
        if callbacks_are_due {
            shared.wake_any_dispatcher();
        }
    }

    fn time_starts_and_exits(&mut self, time: Duration) {
        let config = &self.shared.config;
        self.isolates.iter().for_each(SupervisedIsolate::kill_again);
        // A wrapper gets the time to pass its isolate's status on.
        let lingers = |it: &&mut SupervisedIsolate| {
            it.wrapped_died.is_some_and(|it| it.elapsed() >= config.grace)
        };
        self.isolates.iter_mut().filter(lingers).for_each(SupervisedIsolate::kill);
        for isolate in self.isolates.iter_mut().filter(|it| !it.is_up() || it.handle.is_retired()) {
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
}
