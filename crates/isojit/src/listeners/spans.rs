//! Attempts as spans of the `tracing` crate.

use crate::{Compilation, Event, Interest, Listener};
use isojit_channel::linux::fork_lock::ForkLock;
use isojit_dump::Escaped;
use std::collections::HashMap;
use tracing::field::{Empty, display};
use tracing::{Dispatch, Span, debug, dispatcher, info, info_span, warn};

/// Makes a span called `compile` for each attempt, under the span in which its task was submitted.
/// It needs the feature `tracing`.
///
/// A span has the fields `task`, `id`, `tier`, `attempt`, and `pid` or `cached`, and at its end `outcome` and
/// `elapsed_us`. It opens and closes when its events are delivered, which may be up to 10 ms after
/// they happened, so `elapsed_us` is the figure to trust. The target is `isojit`.
#[derive(Default)]
pub struct TracingListener {
    /// By the tasks' ids.
    open: ForkLock<HashMap<u64, Span>>,
}

impl TracingListener {
    /// It counts only, so the compiler never waits for it.
    pub fn new() -> Self {
        Self::default()
    }

    fn record(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let (id, submitter) = (compilation.id(), compilation.submitter());
        let task = display(Escaped(compilation.name()));
        let end = |outcome: &str| {
            let span = self.open.lock().remove(&id).unwrap_or_else(Span::none);
            span.record("outcome", outcome)
                .record("elapsed_us", compilation.elapsed().as_micros() as u64);
            span
        };
        match *event {
            Event::Started { .. } | Event::Retry {} => {
                let (tier, attempt, pid) =
                    (compilation.tier(), compilation.attempt(), compilation.pid());
                let span = info_span!(
                    target: "isojit", parent: submitter, "compile",
                    task, id, tier, attempt, pid, cached = compilation.is_cached().then_some(true),
                    outcome = Empty, elapsed_us = Empty
                );
                self.open.lock().insert(id, span);
            }
            Event::TierFinished { stage, graph } => {
                let (span, nodes) =
                    (self.open.lock().get(&id).and_then(Span::id), graph.map(|it| it.node_count()));
                debug!(target: "isojit", parent: span, stage = stage.name(), nodes, "stage finished");
            }
            Event::Success { .. } => drop(end("success")),
            Event::Failure { failure, will_retry, .. } => {
                let (span, reason) =
                    (end(failure.kind().name()), display(Escaped(failure.reason())));
                match failure.kind().is_bailout() {
                    true => info!(target: "isojit", parent: &span, reason, "no code"),
                    false => {
                        warn!(target: "isojit", parent: &span, reason, will_retry, "the compilation failed")
                    }
                }
            }
            Event::Dequeued { reason } => {
                info!(target: "isojit", parent: submitter, task, id, reason = reason.name(), "dequeued")
            }
            Event::Queued { .. } | Event::Phase { .. } => {}
        }
    }
}

impl Listener for TracingListener {
    fn interest(&self) -> Interest {
        Interest::default().counts_only()
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        // The submitter's subscriber may be its thread's own, and only that one knows its span.
        match compilation.submitter().with_subscriber(|(_, it)| Dispatch::clone(it)) {
            Some(subscriber) => {
                dispatcher::with_default(&subscriber, || self.record(compilation, event))
            }
            None => self.record(compilation, event),
        }
    }
}
