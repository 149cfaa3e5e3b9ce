//! Running the host's code, so that its panics and its calls back into the client do no harm.

use crate::client::model::{
    AcceptedTask, AttemptInfo, Code, Compilation, Event, IsolateInfo, Lazy, LogLevel, Outcome,
    Refusal, Status,
};
use crate::client::schedule::PendingCallback;
use crate::client::state::Shared;
use crate::{Error, ErrorKind, panic_message};
use isojit_protocol::{Stamp, Violation};
use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

thread_local! {
    static DISPATCHING: Cell<bool> = const { Cell::new(false) };
    /// This thread is the host's, and is not to run the host's logger.
    static STANDING_IN: Cell<bool> = const { Cell::new(false) };
}

/// Runs `dispatch` with this thread marked, so that callbacks cannot wait for themselves.
pub fn dispatching<T>(dispatch: impl FnOnce() -> T) -> T {
    let before = DISPATCHING.replace(true);
    let result = dispatch();
    DISPATCHING.set(before);
    result
}

/// Runs `dispatch`, which may end the task of `status`, on a thread of the host that waits for that. The
/// ticket's callbacks and the log are left to the library's threads.
pub fn standing_in<T>(shared: &Shared, status: &Arc<Status>, dispatch: impl FnOnce() -> T) -> T {
    status.defer_callbacks();
    STANDING_IN.set(true);
    let result = dispatching(dispatch);
    STANDING_IN.set(false);
    if status.stop_deferring() {
        shared.change(|state| state.pending.push(PendingCallback::Resolved(status.clone())));
    }
    result
}

pub fn refuse_in_callback(call: &str) -> Result<(), Error> {
    match DISPATCHING.get() {
        true => Err(Error::new(
            ErrorKind::InCallback,
            format!("{call} cannot be called inside a callback"),
        )),
        false => Ok(()),
    }
}

/// Logs a panic of `call`, which is `who`'s code, and then gives `None`.
#[inline(always)]
pub fn guard<T>(shared: &Shared, who: &str, call: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| log_panic(shared, who, panic)).ok()
}

#[cold]
fn log_panic(shared: &Shared, who: &str, panic: Box<dyn Any + Send>) {
    log(shared, LogLevel::Error, &format!("{who} panicked: {}", panic_message(&*panic)))
}

/// Runs the host's code, which the grace of a cancelled compiler in `isolate` does not pay for.
#[inline(always)]
pub fn as_hosts_time<T>(isolate: Option<&IsolateInfo>, call: impl FnOnce() -> T) -> T {
    let flag = isolate.map(|isolate| &isolate.is_in_callback);
    // Relaxed, all three: one thread writes it, and the supervisor only samples it.
    let before = flag.is_some_and(|flag| flag.load(Ordering::Relaxed));
    flag.inspect(|flag| flag.store(true, Ordering::Relaxed));
    let result = call();
    flag.inspect(|flag| flag.store(before, Ordering::Relaxed));
    result
}

pub fn warn(shared: &Shared, warnings: impl IntoIterator<Item = String>) {
    warnings.into_iter().for_each(|warning| log(shared, LogLevel::Warning, &warning));
}

pub fn log(shared: &Shared, level: LogLevel, message: &str) {
    if STANDING_IN.get() {
        return shared
            .change(|state| state.pending.push(PendingCallback::Log(level, message.into())));
    }
    // A logger that panics has nowhere to be logged.
    let _ = catch_unwind(AssertUnwindSafe(|| match (&shared.config.logger, level) {
        (Some(logger), _) => logger(level, message),
        (None, LogLevel::Error) => log::error!(target: "isojit", "{message}"),
        (None, _) => log::warn!(target: "isojit", "{message}"),
    }));
}

/// Delivers `queued`, unless that is done. If another thread is at it, waits for that.
pub fn announce(shared: &Shared, task: &AcceptedTask) {
    task.announced.call_once(|| {
        let attempt = AttemptInfo { number: 1, began: task.queued_at };
        let callbacks = Callbacks { shared, task, attempt, isolate: None, time: task.queued_at };
        callbacks.deliver(&Event::Queued { queue_length: task.queue_length }, None);
    });
}

/// Ends a task: releases what was lent, and then resolves the ticket.
pub fn resolve(shared: &Shared, task: Arc<AcceptedTask>, outcome: Outcome) {
    if task.is_staged
        && let Some(stage) = shared.front_stage.get()
    {
        stage.task_ended(shared, task.status());
    }
    task.set_outcome(outcome);
    guard(shared, "a finaliser", || drop(task));
}

/// One task's listeners and compilable, at one moment.
#[derive(Clone, Copy)]
pub struct Callbacks<'a> {
    pub shared: &'a Shared,
    pub task: &'a AcceptedTask,
    pub attempt: AttemptInfo,
    pub isolate: Option<&'a IsolateInfo>,
    pub time: u64,
}

impl<'a> Callbacks<'a> {
    /// At the time of a message, which must be about this task.
    #[inline(always)]
    pub fn at(self, stamp: Stamp) -> Result<Self, Violation> {
        match stamp.context == self.task.context.to_bits() {
            true => Ok(Self { time: stamp.time, ..self }),
            false => Err(Violation::new("a message carries another task's handle")),
        }
    }

    #[inline(always)]
    fn compilation(&self) -> Compilation<'a> {
        let &Self { shared, task, attempt, isolate, time } = self;
        Compilation { client: &shared.info, task: &task.info, attempt, isolate, time }
    }

    #[inline(always)]
    fn guard<T>(&self, who: &str, call: impl FnOnce() -> T) -> Option<T> {
        as_hosts_time(
            self.isolate,
            #[inline(always)]
            || guard(self.shared, who, call),
        )
    }

    #[inline(always)]
    pub fn deliver(&self, event: &Event<'_>, lazy: Option<&dyn Lazy>) {
        let (kind, compilation) = (event.kind(), self.compilation());
        let listeners = self.shared.config.listeners.iter().chain(&self.task.listeners);
        for (listener, interest) in listeners.zip(&self.task.interests) {
            if interest.covers(kind) {
                if let Some(lazy) = lazy {
                    lazy.allow(interest.details());
                }
                self.guard("a listener", || listener.on_event(&compilation, event));
            }
        }
    }

    pub fn query(&self, kind: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        let Some(compilable) = &self.task.info.compilable else {
            return Err(Refusal::unanswered(kind));
        };
        // Or a compiler that asks without end would keep the host busy, and its grace from running.
        if self.task.status().should_stop() {
            return Err(Refusal::temporary("the task was cancelled"));
        }
        let query = || compilable.query(&self.compilation(), kind, question);
        self.guard("a compilable's query", query)
            .unwrap_or_else(|| Err(Refusal::permanent("the runtime panicked in a query")))
    }

    pub fn install(&self, code: &Code) -> Result<(), Refusal> {
        let Some(compilable) = &self.task.info.compilable else { return Ok(()) };
        self.guard("a compilable's install", || compilable.install(&self.compilation(), code))
            .unwrap_or_else(|| Err(Refusal::permanent("the runtime panicked in install")))
    }
}
