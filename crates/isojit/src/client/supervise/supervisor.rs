//! The one thread that gets isolates and watches their deaths, output, time and memory. It runs
//! none of the host's code, and ticks only while there is work.

use super::isolates::Isolates;
use super::launch::{Launcher, PoolAddress};
use super::leases::{Leases, PoolStep};
use super::meter::{TICK, Watching, running_time};
use super::starts::Starts;
use super::supervised::{Life, Readable};
use super::tick::{Survey, guard_memory, time_starts_and_exits};
use crate::client::state::{Phase, Shared, State};
use crate::panic_message;
use isojit_channel::linux::memory::MemoryGuard;
use isojit_channel::wait_readable;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What the client's state asks of the supervisor.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Nothing,
    AnotherIsolate { is_fall_back: bool },
    Pool(PoolStep),
    Closing,
}

pub struct Supervisor<'a> {
    shared: &'a Shared,
    isolates: Isolates<'a>,
    /// A client has one of these two, or both if it has a fall-back.
    starts: Option<Starts>,
    leases: Option<Leases>,
    /// `None` while it does not tick.
    last_tick: Option<Instant>,
    memory: MemoryGuard,
    idle_since: Instant,
    /// What the isolates needed at the last tick.
    watching: Watching,
}

impl<'a> Supervisor<'a> {
    pub fn new(shared: &'a Shared, launchers: Vec<Launcher>, pool: Option<PoolAddress>) -> Self {
        Self {
            shared,
            isolates: Isolates::new(shared),
            leases: pool.map(|address| Leases::new(address, !launchers.is_empty())),
            starts: Starts::new(launchers),
            last_tick: None,
            memory: MemoryGuard::default(),
            idle_since: Instant::now(),
            watching: Watching::None,
        }
    }

    pub fn run(mut self) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.run_until_closed())) {
            self.shared.change(|state| state.end_with_defect(panic_message(&*panic)));
            for isolate in &mut self.isolates.all {
                isolate.kill();
                isolate.kill_again(&self.shared.config);
                isolate.reap(self.shared);
            }
        }
        if let Some(leases) = &mut self.leases {
            leases.disconnect(&mut self.isolates, "the client has ended");
        }
        if let Some(cache) = &self.shared.cache {
            cache.writer.close();
            let mut state = self.shared.lock();
            while state.is_writing_cache {
                state = self.shared.await_change(state, None);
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
            self.isolates.all.iter_mut().for_each(|isolate| isolate.end_if_due());
            if self.remove_dead() {
                continue;
            }
            match (need, &mut self.starts, &mut self.leases) {
                (Need::Closing, ..) if self.isolates.all.is_empty() => break,
                (Need::AnotherIsolate { is_fall_back }, Some(starts), _) => {
                    starts.start_one(&mut self.isolates, is_fall_back)
                }
                (Need::Pool(step), _, Some(leases)) => leases.take(step, &mut self.isolates),
                _ => {}
            }
            self.wait(need);
            if self.last_tick.is_some() && self.memory.until_look().is_zero() {
                guard_memory(&mut self.isolates, &mut self.memory);
            }
            if self.last_tick.is_some_and(|last| last.elapsed() >= TICK) {
                self.tick();
            }
        }
    }

    /// Retires the isolates that are not wanted.
    fn plan(&mut self, state: &mut State) -> Need {
        let isolates = &self.isolates;
        let is_idle = !state.is_ticking && self.until_idle_exit() == Some(Duration::ZERO);
        if state.can_close() || is_idle {
            state.wants_isolates = false;
            state.scheduler.spares.clear();
            isolates.all.iter().for_each(|isolate| state.retire(&isolate.handle));
        }
        let starts =
            self.starts.as_ref().filter(|_| self.leases.as_ref().is_none_or(Leases::is_away));
        let unwanted = isolates.own().filter(|it| !starts.is_some_and(|starts| starts.keeps(it)));
        unwanted.for_each(|it| state.wind_down(&it.handle));
        let need = match self.leases.as_ref().and_then(|leases| leases.plan(isolates, state)) {
            _ if state.can_close() => Need::Closing,
            Some(step) => Need::Pool(step),
            None => (starts.and_then(|starts| starts.due(isolates, state)))
                .map_or(Need::Nothing, |is_fall_back| Need::AnotherIsolate { is_fall_back }),
        };
        let is_starting =
            matches!(need, Need::AnotherIsolate { .. } | Need::Pool(PoolStep::Connect));
        let has_leaver = isolates.all.iter().any(|it| !it.is_staying() && it.life != Life::Dead);
        // The pool may be backing off, with tasks waiting.
        let is_unsettled = state.tasks_for_isolates() > 0
            && self.leases.as_ref().is_some_and(|it| !it.is_settled() && !it.is_away());
        state.is_ticking |= is_starting || has_leaver || is_unsettled;
        if state.is_ticking {
            self.last_tick.get_or_insert_with(Instant::now);
        }
        need
    }

    /// `None` if isolates are not to be let go, as one is inside a task. A pool takes its own back.
    fn until_idle_exit(&self) -> Option<Duration> {
        let has_lease = self.isolates.all.iter().any(|it| it.handle.lease().is_some());
        let timeout = self
            .shared
            .config
            .idle_timeout
            .filter(|_| self.watching == Watching::None && !has_lease)?;
        Some(timeout.saturating_sub(self.idle_since.elapsed()))
    }

    /// Sleeps until something happens, and takes note of it.
    fn wait(&mut self, need: Need) {
        let all = &self.isolates.all;
        let timeout = match self.last_tick {
            // It may lack more than one.
            _ if matches!(need, Need::AnotherIsolate { .. } | Need::Pool(_)) => {
                Some(Duration::ZERO)
            }
            Some(last) => Some(TICK.saturating_sub(last.elapsed()).min(self.memory.until_look())),
            None => self.until_idle_exit().filter(|_| !all.is_empty()),
        };
        let (meanings, mut fds): (Vec<_>, Vec<_>) = (all.iter().enumerate())
            .flat_map(|(at, it)| it.descriptors().map(move |(meaning, fd)| ((at, meaning), fd)))
            .unzip();
        fds.push(self.shared.supervisor.as_fd());
        fds.extend(self.leases.as_ref().and_then(Leases::descriptor));
        let ready = wait_readable(&fds, timeout);
        if ready[meanings.len()] {
            self.shared.supervisor.clear();
        }
        for (&(at, meaning), _) in meanings.iter().zip(&ready).filter(|(_, ready)| **ready) {
            let isolate = &mut self.isolates.all[at];
            match meaning {
                Readable::Output => isolate.read_output(self.shared),
                Readable::Hello => {
                    self.starts.iter_mut().for_each(|it| it.read_hello(&mut self.isolates, at))
                }
                Readable::WrappedDeath => isolate.wrapped_died = Some(Instant::now()),
                Readable::Death => isolate.note_death(),
            }
        }
        if let Some(leases) = &mut self.leases {
            leases.hear(&mut self.isolates, ready.get(meanings.len() + 1) == Some(&true));
        }
    }

    /// Says whether there were any.
    fn remove_dead(&mut self) -> bool {
        let dead: Vec<_> =
            self.isolates.all.extract_if(.., |isolate| isolate.life == Life::Dead).collect();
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
            }
            let cause = match isolate.is_up() {
                true => handle.why_it_lost_its_cluster().filter(|_| handle.lease().is_none()),
                false => Some(isolate.why_it_failed_to_start()),
            };
            if let Some((starts, cause)) = self.starts.as_mut().zip(cause)
                && !handle.is_retired()
            {
                starts.failed(&self.isolates, isolate.is_fall_back, &cause);
            }
        }
        any
    }

    fn tick(&mut self) {
        let elapsed = self.last_tick.replace(Instant::now()).map_or(TICK, |last| last.elapsed());
        time_starts_and_exits(&mut self.isolates, running_time(elapsed));
        if let Some(leases) = &mut self.leases {
            leases.charge(&mut self.isolates, running_time(elapsed));
        }
        let (survey, config) = (Survey::take(&mut self.isolates, elapsed), &*self.shared.config);
        self.watching = survey.watching;
        let (all, leases) = (&self.isolates.all, self.leases.as_ref());
        let all_are_settled = all.iter().all(|it| it.is_up() && it.is_staying())
            && !leases.is_some_and(Leases::is_joining);
        // However many hosts wait for a pool, they cost nothing meanwhile.
        let only_waits =
            leases.is_some_and(Leases::is_settled) && all.iter().all(|it| it.handle.awaits_grant());
        let callbacks_are_due = self.shared.change(|state| {
            let has_findings = survey.apply(state, config);
            // In manual dispatch, a task that waits for the next poll needs nothing until then.
            let can_go_on = !config.manual || state.host_is_dispatching || state.outage.is_some();
            let is_busy = std::mem::take(&mut state.had_work)
                || has_findings
                || self.watching == Watching::EveryTick
                || state.unresolved > 0 && can_go_on && !only_waits;
            if is_busy {
                self.idle_since = Instant::now();
            }
            state.is_ticking = is_busy || !all_are_settled;
            self.last_tick.take_if(|_| !state.is_ticking);
            state.pending.are_due()
        });
        if callbacks_are_due {
            self.shared.wake_any_dispatcher();
        }
    }
}
