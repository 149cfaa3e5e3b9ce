//! The one thread that starts isolates and watches their deaths, output, time and memory. It runs
//! none of the host's code, and ticks only while there is work.

use super::launch::Launcher;
use super::meter::Activity;
use super::supervised::{Life, Readable, SupervisedIsolate};
use crate::client::model::{DequeueReason, LogLevel};
use crate::client::schedule::PendingCallback;
use crate::client::state::{Outage, Phase, Shared, State};
use isojit_channel::wait_readable;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(10);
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
        }
    }

    pub fn run(mut self) {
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
        self.shared.change(|state| {
            state.phase = Phase::Closed;
            state.wakeups.dispatchers.extend(0..self.shared.config.isolates);
        });
    }

    /// Retires the isolates that are not wanted.
    fn plan(&mut self, state: &mut State) -> Need {
        let config = &self.shared.config;
        let is_idle = !state.is_ticking
            && config.idle_timeout.is_some_and(|timeout| self.idle_since.elapsed() >= timeout);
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
        let idle_exit = self.shared.config.idle_timeout.filter(|_| !self.isolates.is_empty());
        let timeout = match self.last_tick {
            // It may lack more than one.
            _ if need == Need::AnotherIsolate => Some(Duration::ZERO),
            Some(last) => Some(TICK.saturating_sub(last.elapsed())),
            None => idle_exit.map(|timeout| timeout.saturating_sub(self.idle_since.elapsed())),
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
                Readable::Death => self.isolates[at].life = Life::Dead,
            }
        }
    }

    fn read_hello(&mut self, at: usize) {
        let isolate = &mut self.isolates[at];
        isolate.read_hello(&mut self.identity);
        if isolate.is_up() {
            self.back_off = FIRST_BACK_OFF;
            self.shared.change(|state| {
                state.outage = None;
                state.isolates_started += 1;
                state.scheduler.spares.push(isolate.handle.clone());
            });
        }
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
        // A long gap means that this process was stopped or starved, and likely the isolate too.
        let last_tick = self.last_tick.replace(Instant::now());
        let time = last_tick.map_or(TICK, |last| last.elapsed().min(2 * TICK));
        self.time_starts_and_exits(time);
        let (shared, config) = (self.shared, &*self.shared.config);
        let mut staying: Vec<_> = self.isolates.iter_mut().filter(|it| it.is_staying()).collect();
        let activities: Vec<_> = {
            let state = shared.lock();
            staying.iter().map(|isolate| Activity::of(&state, &isolate.handle)).collect()
        };
        let mut findings = Vec::new();
        for (SupervisedIsolate { handle, meter, gauge, .. }, activity) in
            staying.drain(..).zip(activities)
        {
            let finding = meter.charge(&activity, time, handle, gauge.as_ref(), config);
            findings.extend(finding.map(|finding| (finding, handle.clone())));
            // Posted events wake nobody, so this is what bounds their delay.
            if let Some(&index) = handle.info.index.get().filter(|_| handle.control().has_unread())
            {
                shared.dispatchers[index].wake();
            }
        }
        let all_are_settled = self.isolates.iter().all(|it| it.is_up() && it.is_staying());
        let callbacks_are_due = shared.change(|state| {
            findings.into_iter().for_each(|(finding, handle)| finding.apply(state, &handle));
            let is_busy = std::mem::take(&mut state.had_work) || state.unresolved > 0;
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
        for isolate in self.isolates.iter_mut().filter(|it| !it.is_up() || it.handle.is_retired()) {
            isolate.waited += time;
            if !isolate.is_up() && isolate.waited >= config.start_timeout {
                let limit = config.start_timeout;
                isolate.refuse(format!("it did not answer the handshake within {limit:?}"));
            } else if isolate.is_up() && isolate.waited >= config.grace {
                isolate.kill();
            }
        }
    }
}
