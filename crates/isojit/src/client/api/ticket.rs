//! The submitter's view of a task.

use super::inputs::share_priority;
use crate::client::dispatch::{Driver, refuse_in_callback};
use crate::client::model::{Code, Input, Status, Summary, Task, instant_after};
use crate::client::state::State;
use crate::{Error, ErrorKind};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// A submitted task. It resolves once, after listeners have heard the last event and all that was
/// lent is released. Dropping it lets the task run on.
///
/// It is also a future, for any executor: `ticket.await` gives what [`wait`](Self::wait) does. In
/// manual dispatch, something else must [poll the client](crate::Client::poll) meanwhile.
#[derive(Clone)]
pub struct Ticket {
    pub(super) driver: Arc<Driver>,
    pub(super) status: Arc<Status>,
}

impl Task {
    /// Has it run once the task of `ticket` has succeeded, with that task's code as its next
    /// [input](crate::Job::inputs). Both must be of one client. If that task has no code, this one is
    /// dequeued with the same error.
    #[must_use]
    pub fn after(mut self, ticket: &Ticket) -> Self {
        let client = Arc::as_ptr(&ticket.driver).addr();
        self.inputs.push(Input::CodeOf { status: ticket.status.clone(), client });
        self
    }
}

impl Ticket {
    /// The compilation's id, as listeners see it.
    pub fn id(&self) -> u64 {
        self.status.id
    }

    /// Waits for the code. In manual dispatch, it runs callbacks meanwhile.
    pub fn wait(&self) -> Result<Code, Error> {
        self.wait_until(None)
    }

    /// Like [`wait`](Self::wait), but gives [`ErrorKind::Pending`] after `timeout`.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<Code, Error> {
        self.wait_until(instant_after(timeout))
    }

    fn wait_until(&self, until: Option<Instant>) -> Result<Code, Error> {
        self.driver.shared.check_process()?;
        refuse_in_callback("wait")?;
        self.hurry();
        self.driver.await_outcome(&self.status, until);
        self.outcome_or_pending()
    }

    /// Like [`wait_timeout`](Self::wait_timeout), or [`wait`](Self::wait) with `None`, but gives
    /// [`ErrorKind::Interrupted`] once a signal's handler has run on this thread. The task goes on.
    pub fn wait_interruptible(&self, timeout: impl Into<Option<Duration>>) -> Result<Code, Error> {
        self.driver.shared.check_process()?;
        refuse_in_callback("wait")?;
        self.hurry();
        self.driver.leave_to_dispatchers();
        let until = timeout.into().and_then(instant_after);
        let is_done = || self.status.outcome().is_some();
        let was_undisturbed = match self.driver.shared.config.manual {
            true => self.driver.poll_until_interrupted(until, is_done),
            false => self.status.wait(until),
        };
        if !was_undisturbed && !is_done() {
            return Err(Error::new(ErrorKind::Interrupted, "a signal interrupted the wait"));
        }
        self.outcome_or_pending()
    }

    /// Has `callback` called with the outcome, once. It is a callback like a listener, but if the
    /// ticket has already resolved, this call runs it.
    pub fn on_resolved(&self, callback: impl FnOnce(Result<Code, Error>) + Send + 'static) {
        match self.driver.shared.check_process() {
            Ok(()) => {
                self.driver.leave_to_dispatchers();
                self.status.on_resolved(callback);
            }
            Err(error) => callback(Err(error)),
        }
    }

    /// What the task cost, its warnings, and a failure's trace and bundle. It is `None` until the
    /// ticket has resolved.
    pub fn summary(&self) -> Option<Summary> {
        self.driver.shared.check_process().ok().and_then(|()| self.status.summary())
    }

    fn outcome_or_pending(&self) -> Result<Code, Error> {
        self.status
            .outcome()
            .unwrap_or_else(|| Err(Error::new(ErrorKind::Pending, "the task has not ended yet")))
    }

    /// The outcome, if there is one yet. It neither blocks nor runs callbacks.
    pub fn check(&self) -> Option<Result<Code, Error>> {
        self.driver
            .shared
            .check_process()
            .map_or_else(|error| Some(Err(error)), |()| self.status.outcome())
    }

    /// Cancels the task. If that is true, its code will not be installed; it is false if the
    /// outcome was already decided. A running compiler is asked to stop, and killed if it does not.
    pub fn cancel(&self) -> bool {
        self.cancel_and_kill_if(self.driver.shared.config.spec.cancel_grace().is_zero())
    }

    /// Like [`cancel`](Self::cancel), but a running compiler is killed at once, also after an earlier
    /// cancel. Use it for a compiler that cannot be interrupted. A thread isolate can only be asked.
    pub fn cancel_now(&self) -> bool {
        self.cancel_and_kill_if(true)
    }

    fn cancel_and_kill_if(&self, kills: bool) -> bool {
        let shared = &self.driver.shared;
        shared.check_process().is_ok()
            && shared.change(|state| {
                let cancelled = state.scheduler.cancel(&self.status);
                if kills && shared.config.spec.is_process && self.status.is_cancelled() {
                    state.kill_for_cancel(self.status.id);
                }
                cancelled
            })
    }

    /// Changes the priority. It is false if the task no longer waits.
    pub fn set_priority(&self, priority: i32) -> bool {
        let shared = &self.driver.shared;
        shared.check_process().is_ok() && shared.change(|state| self.prioritise(state, priority))
    }

    fn prioritise(&self, state: &mut State, priority: i32) -> bool {
        let shared = &self.driver.shared;
        let was_waiting = state.scheduler.set_priority(&self.status, priority);
        if let Some(stage) = shared.front_stage.get() {
            stage.follow_priority(state, &self.status);
        }
        share_priority(shared, state, &self.status);
        was_waiting
    }

    /// If it waits for other tasks, it and they go before all the rest.
    fn hurry(&self) {
        if self.status.begin_hurry() {
            self.driver.shared.change(|state| {
                let top = state.scheduler.top_priority().unwrap_or(self.status.priority());
                self.prioritise(state, top.saturating_add(1));
            });
        }
    }
}

impl Future for Ticket {
    type Output = Result<Code, Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.driver.shared.check_process()?;
        self.driver.leave_to_dispatchers();
        self.status.outcome_or_wake(context.waker()).map_or(Poll::Pending, Poll::Ready)
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ticket({})", self.id())
    }
}
