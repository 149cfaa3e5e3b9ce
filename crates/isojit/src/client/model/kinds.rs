//! The kinds of events, dequeues and messages.

use isojit_protocol::named_enum;

named_enum! {
    /// An [`Event`](crate::Event) without its data.
    EventKind {
        /// [`Event::Queued`](crate::Event::Queued).
        Queued = 0, "queued";
        /// [`Event::Started`](crate::Event::Started).
        Started = 1, "started";
        /// [`Event::Dequeued`](crate::Event::Dequeued).
        Dequeued = 2, "dequeued";
        /// [`Event::Phase`](crate::Event::Phase).
        Phase = 3, "phase";
        /// [`Event::TierFinished`](crate::Event::TierFinished).
        TierFinished = 4, "tier_finished";
        /// [`Event::Success`](crate::Event::Success).
        Success = 5, "success";
        /// [`Event::Failure`](crate::Event::Failure).
        Failure = 6, "failure";
        /// [`Event::Retry`](crate::Event::Retry).
        Retry = 7, "retry";
    }
}

named_enum! {
    /// Why a task left the queue without starting.
    DequeueReason {
        /// Its ticket cancelled it.
        Cancelled = 1, "cancelled";
        /// The client shut down.
        Shutdown = 2, "shutdown";
        /// No isolate could be started.
        Unavailable = 3, "unavailable";
        /// It cannot have its inputs, as a task that it was to run after has no code, or they are too large.
        Inputs = 4, "inputs";
    }
}

named_enum! {
    /// How much a message of the library matters.
    LogLevel {
        /// Something of the host's own went wrong, such as a listener.
        Error = 1, "error";
        /// Something was contained, such as a crash or a failed start.
        Warning = 2, "warning";
        /// Only from a pool: one host's failure, of which that host is told as well.
        Info = 3, "info";
    }
}
