//! What every callback is told about its task, and the runtime's object behind that task.

use super::code::Code;
use super::loans::Loans;
use super::refusal::Refusal;
use crate::{ClientHandle, Error, lock};
use isojit_channel::Control;
use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

/// The runtime's object behind a task. A panic in it is logged, and counts as a permanent refusal.
pub trait Compilable: Any + Send + Sync {
    /// Answers the compiler. It may take its time: the task's deadline does not run meanwhile.
    fn query(
        &self,
        compilation: &Compilation<'_>,
        kind: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        let _ = (compilation, question);
        Err(Refusal::unanswered(kind))
    }

    /// Installs the code, before listeners hear of the success. A refusal makes a bailout instead.
    /// Cancelled code never comes here.
    fn install(&self, compilation: &Compilation<'_>, code: &Code) -> Result<(), Refusal> {
        let _ = (compilation, code);
        Ok(())
    }
}

impl<C: Compilable> Compilable for Arc<C> {
    fn query(
        &self,
        compilation: &Compilation<'_>,
        kind: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        (**self).query(compilation, kind, question)
    }

    fn install(&self, compilation: &Compilation<'_>, code: &Code) -> Result<(), Refusal> {
        (**self).install(compilation, code)
    }
}

/// What callbacks can tell of the client.
pub(crate) struct ClientInfo {
    pub ecid: String,
    /// One instant on the wall clock and on the monotonic clock.
    pub epoch: (SystemTime, u64),
}

/// What goes to the isolate. It holds nothing of the host's, so any thread may drop it.
pub(crate) struct Request {
    pub name: String,
    bytes: OnceLock<Vec<u8>>,
}

impl Request {
    /// A task that waits for its inputs has no bytes yet.
    pub fn new(name: String, bytes: Option<Vec<u8>>) -> Self {
        Self { name, bytes: bytes.map_or_else(OnceLock::new, OnceLock::from) }
    }

    pub fn set_bytes(&self, bytes: Vec<u8>) {
        self.bytes.get_or_init(|| bytes);
    }

    /// The request, with any inputs joined to it.
    pub fn bytes(&self) -> &[u8] {
        self.bytes.get().map_or(&[], |bytes| bytes)
    }
}

/// What callbacks can tell of a task.
pub(crate) struct TaskInfo {
    pub id: u64,
    pub tier: u32,
    pub request: Arc<Request>,
    pub compilable: Option<Box<dyn Compilable>>,
    pub loans: Mutex<Loans>,
    /// The client's count of the handles that its tasks have.
    pub live_handles: Arc<AtomicUsize>,
    /// Set before the `started` event of a hit.
    pub is_cached: AtomicBool,
    /// How many nanoseconds of its current attempt have gone into dumps.
    pub dump_time: AtomicU64,
    /// The span in which it was submitted.
    #[cfg(feature = "tracing")]
    pub submitter: tracing::Span,
}

impl TaskInfo {
    /// Why an event in which no compiler waits has no lazy values.
    pub fn why_no_details(&self) -> &'static str {
        // Relaxed: as in `Compilation::is_cached`.
        match self.is_cached.load(Ordering::Relaxed) {
            true => "the compilation came from the cache, which keeps no lazy values",
            false => "the isolate does not answer",
        }
    }

    /// Those of its loans, and its own.
    pub fn handles(&self) -> usize {
        1 + lock(&self.loans).count()
    }
}

impl Drop for TaskInfo {
    fn drop(&mut self) {
        // Relaxed: a statistic, and resolving the ticket publishes it to whoever waits.
        self.live_handles.fetch_sub(self.handles(), Ordering::Relaxed);
    }
}

/// What callbacks can tell of an isolate.
pub(crate) struct IsolateInfo {
    /// Known from the handshake on. Under a wrapper it is not the child's.
    pub pid: OnceLock<u32>,
    /// Dispatch is running the host's code for it.
    pub is_in_callback: AtomicBool,
    /// Its number in the client. A spare has none until it replaces another.
    pub index: OnceLock<usize>,
    pub control: Arc<Control>,
    /// Where its compiler is, unless that is the client's own. It is set with `pid`.
    pub via: OnceLock<&'static str>,
}

/// What callbacks can tell of an attempt.
#[derive(Clone, Copy)]
pub(crate) struct AttemptInfo {
    pub number: u32,
    /// On the monotonic clock. Before the first attempt, when the task was submitted.
    pub began: u64,
}

/// A task, at the moment of one event, query or install.
#[derive(Clone, Copy)]
pub struct Compilation<'a> {
    pub(crate) client: &'a ClientInfo,
    pub(crate) task: &'a TaskInfo,
    pub(crate) attempt: AttemptInfo,
    pub(crate) isolate: Option<&'a IsolateInfo>,
    /// On the monotonic clock. As in the protocol, 0 is the time of the call that the isolate waits in.
    pub(crate) time: u64,
}

impl<'a> Compilation<'a> {
    #[cfg(feature = "tracing")]
    pub(crate) fn submitter(&self) -> &'a tracing::Span {
        &self.task.submitter
    }

    /// A number that no other task of this process has.
    pub fn id(&self) -> u64 {
        self.task.id
    }

    /// The task's name.
    pub fn name(&self) -> &'a str {
        &self.task.request.name
    }

    /// The task's tier.
    pub fn tier(&self) -> u32 {
        self.task.tier
    }

    /// 1, or 2 from the retry event on.
    pub fn attempt(&self) -> u32 {
        self.attempt.number
    }

    /// Whether its outcome comes from the [cache](crate::ClientBuilder::cache), which is known from the
    /// `started` event on. It then has no isolate, and no lazy values. A hit in a cluster's cache is known
    /// from the event after that, and its isolate is the relay.
    pub fn is_cached(&self) -> bool {
        // Relaxed: the thread that sets it delivers the task's remaining events.
        self.task.is_cached.load(Ordering::Relaxed)
    }

    /// When the event happened, which may be well before it is delivered.
    pub fn time(&self) -> SystemTime {
        let (wall, monotonic) = self.client.epoch;
        wall + Duration::from_nanos(self.nanoseconds().saturating_sub(monotonic))
    }

    fn nanoseconds(&self) -> u64 {
        match self.isolate {
            Some(isolate) if self.time == 0 => isolate.control.called_at(),
            _ => self.time,
        }
    }

    /// The time from the attempt's start to the event. Before that, from the task's submission.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds().saturating_sub(self.attempt.began))
    }

    /// The part of [`Self::elapsed`] in which the compiler made dumps, or waited for them to be written.
    pub(crate) fn dump_time(&self) -> Duration {
        // Relaxed: as in `is_cached`.
        Duration::from_nanos(self.task.dump_time.load(Ordering::Relaxed)).min(self.elapsed())
    }

    /// The rest of it.
    pub(crate) fn compile_time(&self) -> Duration {
        self.elapsed() - self.dump_time()
    }

    /// The index of the isolate that runs the attempt. A replacement keeps the index.
    pub fn isolate(&self) -> Option<usize> {
        self.isolate?.index.get().copied()
    }

    /// The process id of the isolate that runs the attempt.
    pub fn pid(&self) -> Option<u32> {
        self.isolate?.pid.get().copied()
    }

    /// The client's id in logs and dumps: 8 random base-58 characters.
    pub fn ecid(&self) -> &'a str {
        &self.client.ecid
    }

    /// The task's compilable, if it is a `T` or an `Arc<T>`.
    pub fn compilable<T: Compilable>(&self) -> Option<&'a T> {
        let any: &dyn Any = self.task.compilable.as_deref()?;
        any.downcast_ref().or_else(|| any.downcast_ref::<Arc<T>>().map(Arc::as_ref))
    }

    /// Lends an object until the task's last event, usually to put its handle in an answer.
    pub fn lend(&self, object: impl Any + Send + Sync) -> ClientHandle {
        // Relaxed: a statistic.
        self.task.live_handles.fetch_add(1, Ordering::Relaxed);
        lock(&self.task.loans).lend(Arc::new(object))
    }

    /// The `T` that was lent to this task under `handle`.
    pub fn resolve<T: Any + Send + Sync>(&self, handle: ClientHandle) -> Result<Arc<T>, Error> {
        lock(&self.task.loans).resolve(handle)
    }
}

impl fmt::Debug for Compilation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Compilation({}, {:?}, attempt {})", self.id(), self.name(), self.attempt())
    }
}
