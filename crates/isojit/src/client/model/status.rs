//! The part of a task that its ticket, the scheduler and the supervisor share. Once resolved it
//! holds nothing of the host's, so any thread may drop it.

use super::code::Code;
use super::summary::Summary;
use super::time::time_left;
use crate::{Error, lock};
use isojit_channel::linux::futex;
use isojit_process::Limits;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::{Duration, Instant};

/// A cancel races with the outcome, and the first to come stands.
#[repr(u8)]
enum Decision {
    Open,
    Cancelled,
    Settled,
}

pub(crate) type Outcome = Result<Code, Error>;

#[derive(Default)]
struct Resolution {
    outcome: Option<Outcome>,
    /// The threads that sleep until there is an outcome.
    waiters: usize,
    /// The threads of the host that may resolve it, and are to run neither callbacks nor wakers.
    deferrers: usize,
    summary: Summary,
    callbacks: Vec<Box<dyn FnOnce(Outcome) + Send>>,
    wakers: Vec<Waker>,
    /// The tasks whose code it waits for.
    needs: Vec<Arc<Status>>,
    /// A wait has raised its priority.
    is_hurried: bool,
}

pub(crate) struct Status {
    pub id: u64,
    pub limits: Limits,
    priority: AtomicI32,
    decision: AtomicU8,
    is_shut_down: AtomicBool,
    resolution: Mutex<Resolution>,
    /// 1 once there is an outcome. Waiters sleep on it, which unlike a condition variable tells of signals.
    resolved: AtomicU32,
}

impl Status {
    pub fn new(id: u64, priority: i32, limits: Limits) -> Self {
        Self {
            id,
            limits,
            priority: priority.into(),
            decision: AtomicU8::new(Decision::Open as u8),
            is_shut_down: false.into(),
            resolution: Mutex::default(),
            resolved: 0.into(),
        }
    }

    pub fn priority(&self) -> i32 {
        // Relaxed: it changes only under the client's lock, and only while the task waits.
        self.priority.load(Ordering::Relaxed)
    }

    pub fn set_priority(&self, priority: i32) {
        // Relaxed: as in `priority`.
        self.priority.store(priority, Ordering::Relaxed);
    }

    pub fn needs(&self) -> Vec<Arc<Status>> {
        lock(&self.resolution).needs.clone()
    }

    pub fn set_needs(&self, needs: Vec<Arc<Status>>) {
        lock(&self.resolution).needs = needs;
    }

    /// True at the first call while it waits for other tasks.
    pub fn begin_hurry(&self) -> bool {
        let mut resolution = lock(&self.resolution);
        !resolution.needs.is_empty() && !std::mem::replace(&mut resolution.is_hurried, true)
    }

    /// Whether this call cancelled the task.
    pub fn cancel(&self) -> bool {
        self.decide(Decision::Cancelled)
    }

    /// False if a cancel came first.
    pub fn settle(&self) -> bool {
        self.decide(Decision::Settled)
    }

    fn decide(&self, decision: Decision) -> bool {
        let (open, decided) = (Decision::Open as u8, decision as u8);
        // Relaxed: the one word decides the race, and guards no other data.
        self.decision.compare_exchange(open, decided, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    pub fn is_cancelled(&self) -> bool {
        // Relaxed: as in `decide`.
        self.decision.load(Ordering::Relaxed) == Decision::Cancelled as u8
    }

    /// Cancels it and, if that is too late, still asks its compiler to stop.
    pub fn shut_down(&self) {
        self.cancel();
        // Relaxed: a request that carries no data.
        self.is_shut_down.store(true, Ordering::Relaxed);
    }

    /// Whether its compiler's grace is running.
    pub fn should_stop(&self) -> bool {
        // Relaxed: as in `shut_down`.
        self.is_cancelled() || self.is_shut_down.load(Ordering::Relaxed)
    }

    /// It runs the host's callbacks, unless they are deferred.
    pub fn resolve(&self, outcome: Outcome) {
        let mut resolution = lock(&self.resolution);
        resolution.outcome = Some(outcome);
        resolution.needs.clear();
        // Relaxed: a waiter reads the outcome under the lock.
        self.resolved.store(1, Ordering::Relaxed);
        self.tell(resolution);
    }

    /// Until [`Status::stop_deferring`], resolving runs no callback.
    pub fn defer_callbacks(&self) {
        lock(&self.resolution).deferrers += 1;
    }

    /// Whether [`Status::run_deferred`] is now due.
    pub fn stop_deferring(&self) -> bool {
        let mut resolution = lock(&self.resolution);
        resolution.deferrers -= 1;
        resolution.outcome.is_some() && resolution.callbacks.len() + resolution.wakers.len() > 0
    }

    pub fn run_deferred(&self) {
        self.tell(lock(&self.resolution));
    }

    /// Tells all who wait of the outcome. If a callback panics, the others still run.
    fn tell(&self, mut resolution: MutexGuard<'_, Resolution>) {
        let Resolution { outcome: Some(outcome), callbacks, wakers, deferrers, .. } =
            &mut *resolution
        else {
            return;
        };
        let (callbacks, wakers) = match deferrers {
            0 => (std::mem::take(callbacks), std::mem::take(wakers)),
            _ => Default::default(),
        };
        let callbacks: Vec<_> = callbacks.into_iter().map(|it| (it, outcome.clone())).collect();
        let awaited = resolution.waiters > 0;
        drop(resolution);
        if awaited {
            futex::wake_all(&self.resolved);
        }
        let woken = wakers.into_iter().map(|waker| catch_unwind(AssertUnwindSafe(|| waker.wake())));
        let called =
            callbacks.into_iter().map(|(call, it)| catch_unwind(AssertUnwindSafe(|| call(it))));
        // A second panic while a finaliser's unwinds would abort the host.
        if let Some(panic) = woken.chain(called).filter_map(Result::err).last()
            && !std::thread::panicking()
        {
            resume_unwind(panic);
        }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        lock(&self.resolution).outcome.clone()
    }

    /// The outcome, or else `waker` is woken once there is one.
    pub fn outcome_or_wake(&self, waker: &Waker) -> Option<Outcome> {
        let mut resolution = lock(&self.resolution);
        if resolution.outcome.is_none() && !resolution.wakers.iter().any(|it| it.will_wake(waker)) {
            resolution.wakers.push(waker.clone());
        }
        resolution.outcome.clone()
    }

    /// Runs `callback` now, if there is an outcome.
    pub fn on_resolved(&self, callback: impl FnOnce(Outcome) + Send + 'static) {
        let mut resolution = lock(&self.resolution);
        let Some(outcome) = resolution.outcome.clone() else {
            return resolution.callbacks.push(Box::new(callback));
        };
        drop(resolution);
        callback(outcome);
    }

    pub fn change_summary<T>(&self, change: impl FnOnce(&mut Summary) -> T) -> T {
        change(&mut lock(&self.resolution).summary)
    }

    pub fn summary(&self) -> Option<Summary> {
        let resolution = lock(&self.resolution);
        resolution.outcome.as_ref().map(|_| resolution.summary.clone())
    }

    /// Whether a thread sleeps until there is an outcome.
    pub fn is_awaited(&self) -> bool {
        lock(&self.resolution).waiters > 0
    }

    /// Waits for the outcome or `until`. It is false if a signal's handler has run first.
    pub fn wait(&self, until: Option<Instant>) -> bool {
        let mut resolution = lock(&self.resolution);
        loop {
            let left = time_left(until).unwrap_or(Duration::MAX);
            if resolution.outcome.is_some() || left.is_zero() {
                return true;
            }
            resolution.waiters += 1;
            drop(resolution);
            let was_undisturbed = futex::wait_unless_interrupted(&self.resolved, left);
            resolution = lock(&self.resolution);
            resolution.waiters -= 1;
            if !was_undisturbed {
                return false;
            }
        }
    }
}
