//! What listeners hear.

use super::compilation::Compilation;
use super::interest::Interest;
use super::kinds::{DequeueReason, EventKind};
use super::remote::{RemoteGraph, RemoteResult, RemoteTrace};
use crate::{ExpansionTree, Failure, Stage};
use std::sync::Arc;
use std::time::Duration;

/// Hears about compilations. A closure that takes a compilation and an event is one.
///
/// For each task, a listener that wants everything hears:
///
/// ```text
/// task    = queued (dequeued | started attempt (retry attempt)?)
/// attempt = (phase | tier_finished)* (success | failure)
/// ```
///
/// Calls for one task never overlap; those for different tasks may. A listener that panics is
/// logged, and the others and the compilation go on.
pub trait Listener: Send + Sync {
    /// Called for each event that the listener's interest covers.
    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>);

    /// What to hear of a task. It is read once, by the thread that submits the task.
    fn interest(&self) -> Interest {
        Interest::default()
    }
}

impl<F: Fn(&Compilation<'_>, &Event<'_>) + Send + Sync> Listener for F {
    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        self(compilation, event);
    }
}

impl<L: Listener + ?Sized> Listener for Arc<L> {
    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        (**self).on_event(compilation, event);
    }

    fn interest(&self) -> Interest {
        (**self).interest()
    }
}

/// One step of a compilation. What it borrows stays in the isolate until it is asked for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The task has entered the queue.
    #[non_exhaustive]
    Queued {
        /// The tasks that waited then, this one included.
        queue_length: usize,
    },
    /// An isolate has taken the task.
    #[non_exhaustive]
    Started {
        /// Its time in the queue.
        waited: Duration,
    },
    /// The task has left the queue without starting.
    #[non_exhaustive]
    Dequeued {
        /// Why.
        reason: DequeueReason,
    },
    /// A pass begins. Listeners must opt in.
    #[non_exhaustive]
    Phase {
        /// Its name.
        name: &'a str,
    },
    /// A stage of the compiler has finished.
    #[non_exhaustive]
    TierFinished {
        /// Which.
        stage: Stage,
        /// The IR after it, if the compiler shows any.
        graph: Option<RemoteGraph<'a>>,
    },
    /// The code is installed.
    #[non_exhaustive]
    Success {
        /// The final IR, if the compiler shows any.
        graph: Option<RemoteGraph<'a>>,
        /// The result's figures, if the compiler gives any.
        result: Option<RemoteResult<'a>>,
        /// What was inlined, if that was [collected](Interest::expansions).
        expansion: Option<&'a ExpansionTree>,
    },
    /// The attempt has ended without code.
    #[non_exhaustive]
    Failure {
        /// Its kind and reason.
        failure: &'a Failure,
        /// Whether a retry follows.
        will_retry: bool,
        /// An error's stack trace, or a dead isolate's last output.
        trace: Option<RemoteTrace<'a>>,
        /// What was inlined up to the failure, if that was [collected](Interest::expansions).
        expansion: Option<&'a ExpansionTree>,
    },
    /// The second attempt begins.
    #[non_exhaustive]
    Retry {},
}

impl Event<'_> {
    /// Which event this is.
    #[inline]
    pub fn kind(&self) -> EventKind {
        match self {
            Self::Queued { .. } => EventKind::Queued,
            Self::Started { .. } => EventKind::Started,
            Self::Dequeued { .. } => EventKind::Dequeued,
            Self::Phase { .. } => EventKind::Phase,
            Self::TierFinished { .. } => EventKind::TierFinished,
            Self::Success { .. } => EventKind::Success,
            Self::Failure { .. } => EventKind::Failure,
            Self::Retry { .. } => EventKind::Retry,
        }
    }
}
