//! A client's one lock, and what happens on leaving it.

use super::counters::Counters;
use super::front_stage::FrontStage;
use super::locked::State;
use super::waker::DispatcherWaker;
use crate::client::model::{ClientInfo, Config, time_left};
use crate::client::schedule::PendingCallback;
use crate::diagnostics::Dumper;
use crate::{Error, ErrorKind, lock};
use isojit_channel::Notifier;
use isojit_channel::linux::fork::Origin;
use isojit_channel::linux::os::now;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

pub struct Shared {
    pub config: Arc<Config>,
    pub info: ClientInfo,
    pub counters: Counters,
    /// If there is one, it is set before any task or thread.
    pub front_stage: OnceLock<Arc<dyn FrontStage>>,
    /// By the isolates' indices.
    pub dispatchers: Vec<DispatcherWaker>,
    pub supervisor: Notifier,
    origin: Origin,
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    pub fn new(config: Arc<Config>, info: ClientInfo) -> io::Result<Self> {
        let dumpers =
            (0..config.isolates).map(|index| Dumper::new(&config.dumps, &info.ecid, index));
        Ok(Self {
            counters: Counters::new(dumpers),
            dispatchers: (0..config.isolates)
                .map(|_| DispatcherWaker::new())
                .collect::<Result<_, _>>()?,
            supervisor: Notifier::new()?,
            origin: Origin::here()?,
            state: Mutex::new(State::new(&config)),
            changed: Condvar::new(),
            config,
            info,
            front_stage: OnceLock::new(),
        })
    }

    /// Every entry from the host checks this before it takes a lock.
    pub fn check_process(&self) -> Result<(), Error> {
        let message = "this client belongs to the process that forked this one";
        if self.origin.is_here() { Ok(()) } else { Err(Error::new(ErrorKind::Forked, message)) }
    }

    /// For looking. Use [`Shared::change`] for what another thread may be waiting for.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Changes the state and lets the scheduler follow. Then, with the lock free again, it copies the
    /// new offers and wakes whoever the change concerns.
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut guard = self.lock();
        let could_close = guard.can_close();
        let result = change(&mut guard);
        let mut wakeups = std::mem::take(&mut guard.wakeups);
        wakeups.supervisor |= guard.can_close() && !could_close;
        let State { scheduler, pending, waiters, .. } = &mut *guard;
        scheduler.refill(|index| wakeups.dispatchers.push(index));
        for dequeued in scheduler.dequeued.drain(..) {
            pending.push(PendingCallback::Dequeued(dequeued, now()));
        }
        let isolates = scheduler.isolates.iter().filter_map(|it| it.isolate());
        wakeups.isolates.extend(isolates.filter(|it| it.has_unwritten_offers()).cloned());
        let is_urgent = pending.take_urgency();
        let is_awaited = *waiters > 0;
        if guard.on_demand.is_some() {
            let demand = guard.demand();
            wakeups.supervisor |= std::mem::replace(&mut guard.last_demand, demand) != demand;
        }
        if !wakeups.isolates.is_empty() {
            guard.note_work();
            wakeups.supervisor |= std::mem::take(&mut guard.wakeups.supervisor);
        }
        drop(guard);

        for isolate in &wakeups.isolates {
            isolate.flush();
        }
        if wakeups.supervisor {
            self.supervisor.notify();
        }
        for &index in &wakeups.dispatchers {
            self.dispatchers[index].wake();
        }
        if is_urgent {
            self.wake_any_dispatcher();
        }
        if is_awaited {
            self.changed.notify_all();
        }
        result
    }

    /// For threads that must not run the host's logger.
    pub fn warn_later(&self, warning: String) {
        self.change(|state| state.warn(warning));
    }

    /// For pending callbacks.
    pub fn wake_any_dispatcher(&self) {
        self.dispatchers.iter().find(|it| it.is_asleep()).unwrap_or(&self.dispatchers[0]).wake();
    }

    /// Waits for the next [`Shared::change`], at the longest until `until`.
    pub fn await_change<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        until: Option<Instant>,
    ) -> MutexGuard<'a, State> {
        state.waiters += 1;
        let timeout = time_left(until).unwrap_or(Duration::MAX);
        let (mut state, _) =
            self.changed.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner);
        state.waiters -= 1;
        state
    }

    /// Takes what an isolate has printed, for the host's output callback if there is one.
    pub fn pass_on_output(&self, bytes: &[u8]) {
        if self.config.output.is_some() {
            self.change(|state| state.pending.push_output(bytes));
        }
    }
}
