//! The one place where an attempt's outcome is made, whoever reports it: a compiler, its death, the front
//! stage, or a queue that has no isolate for a retry.

use super::callbacks::{Callbacks, as_hosts_time, warn};
use super::details::SentDetails;
use super::diagnostics::{begin_bundle, note_trace};
use crate::client::model::{Code, Event, Lazy, RemoteGraph, RemoteResult, RemoteTrace, Retry};
use crate::client::state::{IsolateHandle, Witness};
use crate::diagnostics::{Response, Transcript};
use crate::{ExpansionTree, Failure, FailureKind};
use std::cell::RefCell;
use std::sync::Arc;

/// What an attempt has come to, before a cancel and the host have had their say.
pub enum Report<'a> {
    Code {
        code: Code,
        graph: Option<RemoteGraph<'a>>,
        result: Option<RemoteResult<'a>>,
        lazy: &'a dyn Lazy,
    },
    Failure(Failure, Option<RemoteTrace<'a>>),
}

pub enum Outcome {
    Code(Code),
    Failed(Failure),
    Retry(Box<Retry>),
}

/// Where an attempt runs, and what it has collected there.
pub struct AttemptRecord {
    pub isolate: Arc<IsolateHandle>,
    /// Set if it is collected.
    pub expansion: Option<ExpansionTree>,
    /// Set if a failure would go into a bundle.
    pub transcript: Option<RefCell<Transcript>>,
    /// Set if the task has come through the front stage.
    pub witness: Option<Box<dyn Witness>>,
    pub details: SentDetails,
}

/// Makes the outcome, and delivers the attempt's last event. `retry` is set in a second attempt.
#[inline]
pub fn decide(
    callbacks: Callbacks<'_>,
    record: Option<&AttemptRecord>,
    retry: Option<&mut Retry>,
    report: Report<'_>,
) -> Outcome {
    let (failure, trace) = match report {
        Report::Failure(failure, trace) => (failure, trace),
        Report::Code { .. } if !callbacks.task.status().settle() => (Failure::cancelled(), None),
        Report::Code { code, graph, result, lazy } => match callbacks.install(&code) {
            Err(refusal) => (Failure::bailout(refusal.reason, refusal.permanent), None),
            Ok(()) => {
                let expansion = record.and_then(|record| record.expansion.as_ref());
                callbacks.deliver(&Event::Success { graph, result, expansion }, Some(lazy));
                return Outcome::Code(code);
            }
        },
    };
    fail(callbacks, record, retry, failure, trace)
}

/// The same for an attempt that has had no isolate, and so is never retried.
pub fn decide_without_isolate(
    callbacks: Callbacks<'_>,
    report: Report<'_>,
) -> Result<Code, Failure> {
    match decide(callbacks, None, None, report) {
        Outcome::Code(code) => Ok(code),
        Outcome::Failed(failure) => Err(failure),
        Outcome::Retry(retry) => Err(retry.first),
    }
}

fn fail(
    callbacks: Callbacks<'_>,
    record: Option<&AttemptRecord>,
    retry: Option<&mut Retry>,
    mut failure: Failure,
    mut trace: Option<RemoteTrace<'_>>,
) -> Outcome {
    let Callbacks { shared, task, .. } = callbacks;
    let config = &shared.config;
    let status = task.status();
    let Response { bundle, retry: will_retry, messages } =
        if record.is_some() && retry.is_none() && !status.is_cancelled() {
            let user_dumps = !config.dumps.sinks.is_empty();
            config.policy.respond(
                &shared.counters.failures,
                status.id,
                task.name(),
                &failure,
                user_dumps,
            )
        } else {
            Response::default()
        };
    // A task that is to be retried stays open to a cancel. Otherwise a cancel that was accepted
    // decides the outcome, whatever the compiler went on to do.
    if !will_retry
        && !status.settle()
        && status.is_cancelled()
        && failure.kind != FailureKind::Cancelled
    {
        failure = Failure::cancelled();
        trace = None;
    }
    let expansion = record.and_then(|record| record.expansion.as_ref());
    callbacks.deliver(&Event::Failure { failure: &failure, will_retry, trace, expansion }, None);
    as_hosts_time(callbacks.isolate, || warn(shared, messages));
    let Some(record) = record else { return Outcome::Failed(failure) };
    match retry {
        Some(retry) if failure.kind == FailureKind::Error => note_trace(&mut retry.bundle, trace),
        None if !failure.kind.is_bailout() => {
            // A dead isolate's output is at hand, but an error's trace is worked out on request.
            let keeps = failure.kind != FailureKind::Error
                || config.spec.measures_costs
                || bundle.is_some();
            let text = if keeps { trace.and_then(|trace| trace.text().ok()) } else { None };
            // The isolate is dead, or waits for this event to end.
            let phase = record.isolate.control().phase();
            status.change_summary(|it| {
                it.set_evidence(phase, text, bundle.as_ref().map(|it| &*it.path))
            });
        }
        _ => {}
    }
    let Some(mut bundle) = bundle else { return Outcome::Failed(failure) };
    // The trace is fetched by now, so what its supplier asked is in the transcript.
    let transcript = record.transcript.as_ref().map(RefCell::take).unwrap_or_default();
    begin_bundle(&mut bundle, callbacks, &record.isolate, transcript, &failure, trace);
    if !will_retry {
        warn(shared, bundle.finish("There is no retry, as it would hit the same limit."));
        return Outcome::Failed(failure);
    }
    bundle.note("Retrying in a fresh isolate, with dumps on.");
    shared.change(|state| state.retire(&record.isolate));
    Outcome::Retry(Box::new(Retry { first: failure, bundle }))
}
