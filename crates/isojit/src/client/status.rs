//! The part of a task that its ticket, the scheduler and the supervisor share. It holds nothing of
//! the host's, so any thread may drop it.

use super::Code;
use crate::{Error, lock};
use std::sync::atomic::{AtomicI32, AtomicU8, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

const OPEN: u8 = 0;
const CANCELLED: u8 = 1;
/// The outcome is decided, and can no longer be cancelled.
const SETTLED: u8 = 2;

pub(super) type Outcome = Result<Code, Error>;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub deadline: Option<Duration>,
    pub memory: Option<u64>,
}

#[derive(Default)]
struct Resolution {
    outcome: Option<Outcome>,
    /// Spares a system call when nobody waits.
    awaited: bool,
}

pub(super) struct Status {
    pub id: u64,
    pub limits: Limits,
    /// Changed only under the scheduler's lock.
    pub priority: AtomicI32,
    fate: AtomicU8,
    resolution: Mutex<Resolution>,
    resolved: Condvar,
}

impl Status {
    pub fn new(id: u64, priority: i32, limits: Limits) -> Self {
        Self {
            id,
            limits,
            priority: priority.into(),
            fate: OPEN.into(),
            resolution: Mutex::default(),
            resolved: Condvar::new(),
        }
    }

    /// Whether this call cancelled the task.
    pub fn cancel(&self) -> bool {
        self.decide(CANCELLED)
    }

    /// False if a cancel came first.
    pub fn settle(&self) -> bool {
        self.decide(SETTLED)
    }

    fn decide(&self, fate: u8) -> bool {
        // Relaxed: the one word decides the race, and guards no other data.
        self.fate.compare_exchange(OPEN, fate, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    pub fn is_cancelled(&self) -> bool {
        // Relaxed: as in `decide`.
        self.fate.load(Ordering::Relaxed) == CANCELLED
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
        let timeout = super::time_left(until).unwrap_or(Duration::MAX);
        drop(
            self.resolved
                .wait_timeout_while(resolution, timeout, pending)
                .unwrap_or_else(PoisonError::into_inner),
        );
    }
}
