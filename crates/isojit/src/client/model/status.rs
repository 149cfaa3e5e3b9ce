//! The part of a task that its ticket, the scheduler and the supervisor share. It holds nothing of
//! the host's, so any thread may drop it.

use super::code::Code;
use super::time::time_left;
use crate::{Error, lock};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A cancel races with the outcome, and the first to come stands.
#[repr(u8)]
enum Decision {
    Open,
    Cancelled,
    Settled,
}

pub(crate) type Outcome = Result<Code, Error>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    pub deadline: Option<Duration>,
    pub cpu: Option<Duration>,
    pub memory: Option<u64>,
}

/// What a task asks for in place of the client's limits.
#[derive(Clone, Copy, Default)]
pub(crate) struct OwnLimits {
    pub deadline: Option<Option<Duration>>,
    pub cpu: Option<Option<Duration>>,
    pub memory: Option<Option<u64>>,
}

#[derive(Default)]
struct Resolution {
    outcome: Option<Outcome>,
    /// Spares a system call when nobody waits.
    awaited: bool,
}

pub(crate) struct Status {
    pub id: u64,
    pub limits: Limits,
    priority: AtomicI32,
    decision: AtomicU8,
    is_shut_down: AtomicBool,
    resolution: Mutex<Resolution>,
    resolved: Condvar,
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
            resolved: Condvar::new(),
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

    pub fn resolve(&self, outcome: Outcome) {
        let mut resolution = lock(&self.resolution);
        resolution.outcome = Some(outcome);
        let awaited = resolution.awaited;
        drop(resolution);
        if awaited {
            self.resolved.notify_all();
        }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        lock(&self.resolution).outcome.clone()
    }

    pub fn wait(&self, until: Option<Instant>) {
        let mut resolution = lock(&self.resolution);
        resolution.awaited = true;
        let pending = |resolution: &mut Resolution| resolution.outcome.is_none();
        let timeout = time_left(until).unwrap_or(Duration::MAX);
        drop(
            self.resolved
                .wait_timeout_while(resolution, timeout, pending)
                .unwrap_or_else(PoisonError::into_inner),
        );
    }
}
