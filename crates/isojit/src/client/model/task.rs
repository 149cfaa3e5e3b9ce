//! What a runtime submits.

use super::compilation::Compilable;
use super::event::Listener;
use super::loans::Loans;
use super::refusal::Refusal;
use super::status::Status;
use crate::{CacheUse, ClientHandle, Error};
use isojit_process::OwnLimits;
use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Answers a query's service, kind and question in a replay, for the runtime and the library alike.
pub(crate) type RecordedAnswers =
    Box<dyn Fn(u32, u32, &[u8]) -> Result<Vec<u8>, Refusal> + Send + Sync>;

/// What a compiler gets besides the request.
pub(crate) enum Input {
    Bytes(Vec<u8>),
    /// With the address of that task's client.
    CodeOf {
        status: Arc<Status>,
        client: usize,
    },
}

impl Input {
    pub fn status(&self) -> Option<&Arc<Status>> {
        match self {
            Self::Bytes(_) => None,
            Self::CodeOf { status, .. } => Some(status),
        }
    }
}

/// Something to compile.
pub struct Task {
    pub(crate) name: String,
    pub(crate) request: Vec<u8>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) tier: u32,
    pub(crate) priority: i32,
    /// `None` leaves the client's setting.
    pub(crate) limits: OwnLimits,
    pub(crate) compilable: Option<Box<dyn Compilable>>,
    pub(crate) listeners: Vec<Box<dyn Listener>>,
    pub(crate) loans: Loans,
    pub(crate) cache_use: CacheUse,
    pub(crate) cache_salt: Vec<u8>,
    #[cfg(feature = "tracing")]
    pub(crate) submitter: tracing::Span,
    pub(crate) recorded: Option<RecordedAnswers>,
}

impl Task {
    /// A task of tier 1 and priority 0. The request is opaque to isojit.
    pub fn new(name: impl Into<String>, request: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            request: request.into(),
            inputs: Vec::new(),
            tier: 1,
            priority: 0,
            limits: OwnLimits::default(),
            compilable: None,
            listeners: Vec::new(),
            loans: Loans::default(),
            cache_use: CacheUse::WithName,
            cache_salt: Vec::new(),
            #[cfg(feature = "tracing")]
            submitter: tracing::Span::none(),
            recorded: None,
        }
    }

    /// Adds an input that is at hand, such as the code of a task that has ended. See [`Task::after`].
    #[must_use]
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.inputs.push(Input::Bytes(bytes.into()));
        self
    }

    /// Sets the tier, whose meaning is between the runtime and its compiler.
    #[must_use]
    pub fn tier(mut self, tier: u32) -> Self {
        self.tier = tier;
        self
    }

    /// Sets the priority. Higher runs first.
    #[must_use]
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    /// Replaces the client's [deadline](crate::ClientBuilder::deadline) for this task.
    #[must_use]
    pub fn deadline(mut self, deadline: impl Into<Option<Duration>>) -> Self {
        self.limits.deadline = Some(deadline.into());
        self
    }

    /// Replaces the client's [limit on CPU time](crate::ClientBuilder::cpu_limit) for this task.
    #[must_use]
    pub fn cpu_limit(mut self, time: impl Into<Option<Duration>>) -> Self {
        self.limits.cpu = Some(time.into());
        self
    }

    /// Replaces the client's [memory limit](crate::ClientBuilder::memory_limit) for this task.
    #[must_use]
    pub fn memory_limit(mut self, bytes: impl Into<Option<u64>>) -> Self {
        self.limits.memory = Some(bytes.into());
        self
    }

    /// Says how it uses the client's [cache](crate::ClientBuilder::cache), if there is one. The default
    /// is [`CacheUse::WithName`].
    #[must_use]
    pub fn cache(mut self, how: CacheUse) -> Self {
        self.cache_use = how;
        self
    }

    /// Adds to its key in the cache, for what its code depends on and its request does not say.
    #[must_use]
    pub fn cache_salt(mut self, salt: impl AsRef<[u8]>) -> Self {
        let salt = salt.as_ref();
        self.cache_salt.extend(salt.len().to_le_bytes().iter().chain(salt));
        self
    }

    /// Sets the runtime's object behind the task.
    #[must_use]
    pub fn compilable(mut self, compilable: impl Compilable) -> Self {
        self.compilable = Some(Box::new(compilable));
        self
    }

    /// Adds a listener for this task alone. It runs after the client's.
    #[must_use]
    pub fn listener(mut self, listener: impl Listener + 'static) -> Self {
        self.listeners.push(Box::new(listener));
        self
    }

    /// Lends an object until the task's last event. Put the handle in [`Task::request_mut`].
    pub fn lend(&mut self, object: impl Any + Send + Sync) -> ClientHandle {
        self.loans.lend(Arc::new(object))
    }

    /// The request, to be written once its handles are known.
    pub fn request_mut(&mut self) -> &mut Vec<u8> {
        &mut self.request
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("name", &self.name)
            .field("tier", &self.tier)
            .finish_non_exhaustive()
    }
}

/// A task that [`Client::submit`](crate::Client::submit) did not take. `?` turns it into its error.
#[derive(Debug)]
pub struct Rejected {
    pub(crate) error: Error,
    pub(crate) task: Box<Task>,
}

impl Rejected {
    /// Why.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The task, as it was.
    pub fn into_task(self) -> Task {
        *self.task
    }
}

impl From<Rejected> for Error {
    fn from(rejected: Rejected) -> Self {
        rejected.error
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Rejected {}
