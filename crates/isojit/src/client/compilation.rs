//! What every callback is told about its task.

use super::Compilable;
use super::config::Config;
use super::link::Link;
use super::work::Work;
use crate::diagnostics::Transcript;
use crate::{ClientHandle, Error, lock};
use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

/// The isolate that runs an attempt.
#[derive(Clone)]
pub(super) struct Place {
    pub lane: usize,
    pub link: Arc<Link>,
}

/// One attempt, as far as callbacks can tell.
pub(super) struct Run {
    pub attempt: u32,
    pub began: u64,
    /// Kept if a failure would go into a bundle.
    pub transcript: Option<Mutex<Transcript>>,
}

impl Run {
    /// For events outside any isolate.
    pub fn unrecorded(attempt: u32, began: u64) -> Self {
        Self { attempt, began, transcript: None }
    }
}

/// A task, at the moment of one event, query or install.
#[derive(Clone, Copy)]
pub struct Compilation<'a> {
    pub(super) config: &'a Config,
    pub(super) work: &'a Work,
    pub(super) run: &'a Run,
    pub(super) place: Option<&'a Place>,
    /// On the monotonic clock, or 0 for the time of the call that the isolate waits in.
    pub(super) time: u64,
}

impl<'a> Compilation<'a> {
    /// A number that no other task of this process has.
    pub fn id(&self) -> u64 {
        self.work.status().id
    }

    /// The task's name.
    pub fn name(&self) -> &'a str {
        &self.work.name
    }

    /// The task's tier.
    pub fn tier(&self) -> u32 {
        self.work.tier
    }

    /// 1, or 2 from the retry event on.
    pub fn attempt(&self) -> u32 {
        self.run.attempt
    }

    /// When the event happened, which may be well before it is delivered.
    pub fn time(&self) -> SystemTime {
        let (wall, monotonic) = self.config.epoch;
        wall + Duration::from_nanos(self.nanoseconds().saturating_sub(monotonic))
    }

    fn nanoseconds(&self) -> u64 {
        match self.place {
            Some(place) if self.time == 0 => place.link.control.called_at(),
            _ => self.time,
        }
    }

    /// The time from the attempt's start to the event. Before that, from the task's submission.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds().saturating_sub(self.run.began))
    }

    /// The index of the isolate that runs the attempt. A replacement keeps the index.
    pub fn isolate(&self) -> Option<usize> {
        self.place.map(|place| place.lane)
    }

    /// The process id of the isolate that runs the attempt.
    pub fn pid(&self) -> Option<u32> {
        self.place.map(|place| place.link.pid)
    }

    /// The client's id in logs and dumps: 8 random base-58 characters.
    pub fn ecid(&self) -> &'a str {
        &self.config.ecid
    }

    /// The task's compilable, if it is a `T` or an `Arc<T>`.
    pub fn compilable<T: Compilable>(&self) -> Option<&'a T> {
        let any: &dyn Any = self.work.compilable.as_deref()?;
        any.downcast_ref().or_else(|| any.downcast_ref::<Arc<T>>().map(Arc::as_ref))
    }

    /// Lends an object until the task's last event, usually to put its handle in an answer.
    pub fn lend(&self, object: impl Any + Send + Sync) -> ClientHandle {
        self.work.lend(Arc::new(object))
    }

    /// The `T` that was lent to this task under `handle`.
    pub fn resolve<T: Any + Send + Sync>(&self, handle: ClientHandle) -> Result<Arc<T>, Error> {
        lock(&self.work.loans).resolve(handle)
    }
}

impl fmt::Debug for Compilation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Compilation({}, {:?}, attempt {})", self.id(), self.name(), self.attempt())
    }
}
