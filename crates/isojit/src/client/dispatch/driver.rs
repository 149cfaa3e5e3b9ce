//! Which threads dispatch: one of the library's for each isolate or, in manual dispatch, the host's
//! own, one at a time.

use super::callbacks::dispatching;
use super::diagnostics::finish_dumps;
use super::dispatcher::{Dispatcher, Turn};
use super::waiter;
use crate::client::model::{Status, time_left};
use crate::client::state::{Phase, Shared, State};
use crate::lock;
use isojit_channel::linux::signals::Deferred;
use isojit_channel::{PollerGroup, wait_readable};
use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// Another thread may dispatch what an interruptible wait is for, and cannot wake it.
const LOOK_AGAIN: Duration = Duration::from_millis(10);

thread_local! {
    /// Clients that were dropped inside a callback on this thread, and that nobody will poll again.
    static DROPPED: RefCell<Vec<Arc<Driver>>> = const { RefCell::new(Vec::new()) };
}

/// Called whenever this thread is out of callbacks again.
fn close_dropped_clients() {
    DROPPED.try_with(RefCell::take).into_iter().flatten().for_each(|driver| driver.await_close());
}

/// The body of a library thread.
fn run_dispatcher(shared: &Shared, index: usize, dispatcher: &Mutex<Dispatcher>) {
    loop {
        let turn = dispatching(|| lock(dispatcher).turn(shared));
        close_dropped_clients();
        match turn {
            Turn::Unfinished => {}
            Turn::Asleep => shared.dispatchers[index].poller.wait(),
            Turn::Closed => return dispatching(|| finish_dumps(shared, index)),
        }
    }
}

/// A client's state, and the means to wait for it to change.
pub struct Driver {
    pub shared: Arc<Shared>,
    /// In manual dispatch, only the thread that set `State::host_is_dispatching` takes these locks.
    dispatchers: Vec<Arc<Mutex<Dispatcher>>>,
    manual: Option<PollerGroup>,
}

impl Driver {
    pub fn new(shared: Arc<Shared>) -> io::Result<Self> {
        let manual = || PollerGroup::new(shared.dispatchers.iter().map(|it| &*it.poller));
        let dispatchers =
            (0..shared.dispatchers.len()).map(|it| Mutex::new(Dispatcher::new(it)).into());
        let manual = shared.config.manual.then(manual).transpose()?;
        Ok(Self { dispatchers: dispatchers.collect(), manual, shared })
    }

    /// What the library's thread for this isolate runs.
    pub fn thread_body(&self, index: usize) -> impl FnOnce(&Shared) + Send + use<> {
        let dispatcher = self.dispatchers[index].clone();
        move |shared| run_dispatcher(shared, index, &dispatcher)
    }

    /// Waits until the task has an outcome, or `until`.
    pub fn await_outcome(&self, status: &Arc<Status>, until: Option<Instant>) {
        if self.manual.is_some() {
            return self.wait_until(until, |_| status.outcome().is_some());
        }
        // A disk could keep it past a time-out.
        let may_examine = until.is_none() && self.shared.front_stage.get().is_some();
        if !(may_examine && waiter::examine(&self.shared, status)) {
            self.leave_to_dispatchers();
        }
        waiter::watch_ring(&self.shared, &self.dispatchers, status, until);
        while !status.wait(until) {}
    }

    /// For a thread that wants an outcome, and will not have the front stage examine the task itself.
    pub fn leave_to_dispatchers(&self) {
        if self.shared.front_stage.get().is_some() {
            self.shared.change(|state| state.pending.hand_over());
        }
    }

    /// In manual dispatch, it is readable when `poll` is due.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.manual.as_ref().map(AsFd::as_fd)
    }

    /// In manual dispatch, does what is due, and says so. It does not if another thread is at it.
    pub fn poll(&self) -> bool {
        let state = self.shared.lock();
        let manual = self.manual.as_ref().filter(|_| !state.host_is_dispatching);
        manual.map(|manual| self.dispatch(manual, state, Some(Duration::ZERO))).is_some()
    }

    /// Polls until `is_done` or `until`. It is false if a signal's handler has run first.
    pub fn poll_until_interrupted(
        &self,
        until: Option<Instant>,
        is_done: impl Fn() -> bool,
    ) -> bool {
        let signals = Deferred::begin();
        loop {
            let (has_polled, left) = (self.poll(), time_left(until).unwrap_or(Duration::MAX));
            if is_done() || left.is_zero() {
                return true;
            }
            if !signals.wait(self.descriptor().filter(|_| has_polled), left.min(LOOK_AGAIN)) {
                return false;
            }
        }
    }

    /// Waits up to `timeout` for something to do, and gives each dispatcher a turn.
    fn dispatch(
        &self,
        manual: &PollerGroup,
        mut state: MutexGuard<'_, State>,
        timeout: Option<Duration>,
    ) {
        state.host_is_dispatching = true;
        // The supervisor sleeps while tasks wait for a poll, and an answer sets their compilers going.
        let has_tasks = state.unresolved > 0;
        let must_wake_supervisor = has_tasks && !state.is_ticking;
        state.had_work |= has_tasks;
        drop(state);
        if must_wake_supervisor {
            self.shared.change(State::note_work);
        }
        if timeout != Some(Duration::ZERO) {
            wait_readable(&[manual.as_fd()], timeout);
        }
        for (dispatcher, waker) in self.dispatchers.iter().zip(&self.shared.dispatchers) {
            waker.poller.clear();
            if dispatching(|| lock(dispatcher).turn(&self.shared)) == Turn::Unfinished {
                waker.poller.wake();
            }
        }
        self.shared.change(|state| {
            state.host_is_dispatching = false;
            if has_tasks {
                state.note_work();
            }
        });
        close_dropped_clients();
    }

    /// Waits until `done` or `until`, dispatching meanwhile if that is the host's part.
    pub fn wait_until(&self, until: Option<Instant>, done: impl Fn(&State) -> bool) {
        let mut state = self.shared.lock();
        while !done(&state) {
            let is_last_try = time_left(until) == Some(Duration::ZERO);
            state = match &self.manual {
                Some(manual) if !state.host_is_dispatching => {
                    self.dispatch(manual, state, time_left(until));
                    self.shared.lock()
                }
                _ => self.shared.await_change(state, until),
            };
            if is_last_try {
                return;
            }
        }
    }

    /// After everything is cancelled, waits until the isolates are gone and the last callback has run.
    pub fn await_close(&self) {
        self.wait_until(None, |state| {
            state.phase == Phase::Closed && (self.manual.is_none() || state.is_fully_dispatched())
        });
        // A library thread does this as it ends.
        for index in (0..self.shared.dispatchers.len()).filter(|_| self.manual.is_some()) {
            dispatching(|| finish_dumps(&self.shared, index));
        }
    }

    /// For a client that is dropped inside a callback. Library threads end by themselves.
    pub fn close_after_callback(self: &Arc<Self>) {
        if self.manual.is_some() {
            // A thread that is exiting has no list any more, and the client is then left as it is.
            let _ = DROPPED.try_with(|dropped| dropped.borrow_mut().push(self.clone()));
        }
    }
}
