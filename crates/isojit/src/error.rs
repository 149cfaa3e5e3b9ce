//! The library's error, and the failure of a compilation.

use crate::FailureKind;
use isojit_process::Verdict;
use isojit_protocol::named_enum;
use std::fmt;

named_enum! {
    /// What an [`Error`] is about.
    ErrorKind {
        /// The compilation failed: see [`Error::failure`].
        Failed = 1, "failed";
        /// The task was cancelled, by its ticket or by shutdown.
        Cancelled = 2, "cancelled";
        /// The task has not ended yet.
        Pending = 3, "pending";
        /// No isolate could be started, or the client has ended with a defect of its own.
        Unavailable = 4, "unavailable";
        /// The queue is full.
        QueueFull = 5, "queue_full";
        /// Something is over a stated limit of size.
        TooLarge = 6, "too_large";
        /// The client has shut down.
        Shutdown = 7, "shutdown";
        /// The call is not allowed inside a callback.
        InCallback = 8, "in_callback";
        /// The client belongs to the process from which this one was forked.
        Forked = 9, "forked";
        /// A handle is stale, made up, of another kind or from another task.
        BadHandle = 10, "bad_handle";
        /// The listener's [`Interest`](crate::Interest) does not cover this lazy value.
        NotRequested = 11, "not_requested";
        /// A lazy value's supplier failed, or its isolate died.
        SupplierFailed = 12, "supplier_failed";
        /// An argument or an option cannot be used.
        InvalidArgument = 13, "invalid_argument";
        /// The operating system refused something.
        Io = 14, "io";
        /// A bundle is missing, cut short, edited or of a later format.
        Damaged = 15, "damaged";
        /// A signal ended the wait. The task goes on.
        Interrupted = 16, "interrupted";
    }
}

/// Any error of the client's side.
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    failure: Option<Failure>,
}

impl Error {
    /// Makes an error, as an adapter for a compiler may need to.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner { kind, message: message.into(), failure: None }))
    }

    pub(crate) fn io(doing: impl fmt::Display, cause: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {doing}: {cause}"))
    }

    pub(crate) fn invalid(why: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, why.to_string())
    }

    pub(crate) fn failed(failure: Failure) -> Self {
        let cancelled = failure.kind == FailureKind::Cancelled;
        let kind = if cancelled { ErrorKind::Cancelled } else { ErrorKind::Failed };
        Self(Box::new(Inner { kind, message: failure.to_string(), failure: Some(failure) }))
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The failure, if this is the outcome of a task that had started.
    pub fn failure(&self) -> Option<&Failure> {
        self.0.failure.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// How an attempt at a task ended without code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub(crate) kind: FailureKind,
    pub(crate) reason: String,
    pub(crate) permanent: bool,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), permanent: false }
    }

    pub(crate) fn bailout(reason: impl Into<String>, permanent: bool) -> Self {
        Self { kind: FailureKind::Bailout, reason: reason.into(), permanent }
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(FailureKind::Cancelled, "the task was cancelled")
    }

    pub(crate) fn of(Verdict { kind, reason }: Verdict) -> Self {
        Self::new(kind, reason)
    }

    /// Its kind.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// The cause, in words.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Whether this is a bailout that would happen again.
    pub fn is_permanent(&self) -> bool {
        self.permanent
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let permanent = if self.permanent { "permanent " } else { "" };
        write!(f, "{permanent}{}: {}", self.kind, self.reason)
    }
}
