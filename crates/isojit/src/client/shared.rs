//! What the host's threads, the dispatchers and the supervisor share.

use super::DequeueReason;
use super::callbacks::dispatching;
use super::config::Config;
use super::doorway::Doorway;
use super::evidence::finish_dumps;
use super::link::Link;
use super::manual::Manual;
use super::scheduler::Scheduler;
use crate::{Error, ErrorKind, lock};
use isojit_channel::Bell;
use isojit_channel::fork::Origin;
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Isolates in a row that may die before their first task without that counting as a failed start.
const BARREN_TOLERATED: u32 = 8;
const BARREN_BACK_OFF: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Open,
    /// No new tasks. Once the last has ended, the supervisor ends the isolates.
    Closing,
    /// The supervisor is done.
    Closed,
}

/// The last start failed.
pub(super) struct Outage {
    pub message: String,
    pub retry_at: Instant,
}

pub(super) struct State {
    pub scheduler: Scheduler,
    pub phase: Phase,
    /// Shutdown has cancelled everything, so a stuck thread isolate is abandoned.
    pub forcing: bool,
    /// Tasks that have not had their last event.
    pub unresolved: usize,
    /// The supervisor should keep isolates running.
    pub demand: bool,
    pub outage: Option<Outage>,
    barren: u32,
    pub ticking: bool,
    /// A task has come since the last tick.
    pub had_work: bool,
    pub isolates_started: u64,
    /// A host thread is dispatching by hand.
    pub driven: bool,
    /// Threads that wait on `Shared::changed`.
    waiters: usize,
}

impl State {
    /// Counts an isolate's unasked death. One that always dies before it takes a task would
    /// otherwise be restarted for ever.
    pub fn count_death(&mut self, link: &Link, had_begun: bool) {
        if had_begun {
            self.barren = 0;
            self.demand |= self.unresolved > 0;
        } else if !link.is_retired() {
            self.barren += 1;
            if self.barren >= BARREN_TOLERATED {
                self.demand = false;
                let cause = link.cause_of_death().reason;
                let message = format!("isolates keep dying before they take a task: {cause}");
                self.scheduler.dequeue_retries(DequeueReason::Unavailable, &message);
                if !self.scheduler.lanes.iter().any(|lane| lane.takes_work()) {
                    self.scheduler.dequeue_all(DequeueReason::Unavailable, &message);
                    self.outage =
                        Some(Outage { message, retry_at: Instant::now() + BARREN_BACK_OFF });
                }
            }
        }
    }
}

pub(super) struct Shared {
    pub config: Config,
    origin: Origin,
    state: Mutex<State>,
    changed: Condvar,
    pub doorways: Vec<Doorway>,
    pub supervisor: Bell,
    pub manual: Option<Manual>,
}

impl Shared {
    pub fn new(config: Config) -> io::Result<Self> {
        let doorway = |lane| Doorway::new(&config, lane);
        let doorways = (0..config.isolates).map(doorway).collect::<io::Result<Vec<_>>>()?;
        let state = State {
            scheduler: Scheduler::new(config.isolates),
            phase: Phase::Open,
            forcing: false,
            unresolved: 0,
            demand: !config.lazy,
            outage: None,
            barren: 0,
            ticking: false,
            had_work: false,
            isolates_started: 0,
            driven: false,
            waiters: 0,
        };
        Ok(Self {
            origin: Origin::here()?,
            state: Mutex::new(state),
            changed: Condvar::new(),
            manual: config.manual.then(|| Manual::new(&doorways)).transpose()?,
            doorways,
            supervisor: Bell::new()?,
            config,
        })
    }

    /// Every entry from the host checks this before it takes a lock.
    pub fn check_process(&self) -> Result<(), Error> {
        match self.origin.is_here() {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Forked,
                "this client belongs to the process that forked this one",
            )),
        }
    }

    /// For looking. Use [`Shared::change`] for what another thread may be waiting for.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Changes the state, and then wakes whoever the change concerns.
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let could_close = state.phase == Phase::Closing && state.unresolved == 0;
        let pool = state.scheduler.ready.len();
        let result = change(&mut state);
        let can_close = state.phase == Phase::Closing && state.unresolved == 0;
        let urgent = std::mem::take(&mut state.scheduler.notes.urgent);
        let (awaited, adopted) = (state.waiters > 0, state.scheduler.ready.len() < pool);
        drop(state);
        if can_close && !could_close {
            self.supervisor.ring();
        }
        if adopted {
            self.doorways.iter().for_each(Doorway::knock);
        } else if urgent {
            self.knock_for_notes();
        }
        if awaited {
            self.changed.notify_all();
        }
        result
    }

    pub fn knock_for_notes(&self) {
        // Relaxed: a hint. If the chosen one is held up, the next tick tries again.
        let resting = self.doorways.iter().find(|doorway| doorway.resting.load(Ordering::Relaxed));
        resting.unwrap_or(&self.doorways[0]).knock();
    }

    /// Waits for the next [`Shared::change`], at the longest until `until`.
    pub fn await_change<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        until: Option<Instant>,
    ) -> MutexGuard<'a, State> {
        state.waiters += 1;
        let timeout = super::time_left(until).unwrap_or(Duration::MAX);
        let (mut state, _) =
            self.changed.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner);
        state.waiters -= 1;
        state
    }

    /// After everything is cancelled, waits until the isolates are gone and the last callback has run.
    pub fn wind_down(&self) {
        self.wait_until(None, |state| {
            state.phase == Phase::Closed && (self.manual.is_none() || state.scheduler.is_spent())
        });
        // A library thread does this as it ends.
        for doorway in self.doorways.iter().filter(|_| self.manual.is_some()) {
            dispatching(|| finish_dumps(self, doorway));
        }
    }

    /// Waits until `done` or `until`, dispatching meanwhile if that is the host's part.
    pub fn wait_until(&self, until: Option<Instant>, done: impl Fn(&State) -> bool) {
        let mut state = self.lock();
        while !done(&state) {
            let expired = super::time_left(until) == Some(Duration::ZERO);
            state = match &self.manual {
                Some(manual) if !state.driven => {
                    manual.drive(self, state, super::time_left(until));
                    self.lock()
                }
                _ => self.await_change(state, until),
            };
            if expired {
                return;
            }
        }
    }
}
