//! How an attempt ends, and what follows from that.

use super::callbacks::{Callbacks, as_hosts_time, resolve, warn};
use super::diagnostics::{begin_bundle, finish_retry, note_trace};
use super::keeping::Draft;
use crate::client::model::{AcceptedTask, Code, Event, RemoteTrace, Retry};
use crate::client::schedule::{Queued, TaskPayload};
use crate::client::state::{IsolateHandle, Phase, Shared};
use crate::diagnostics::{Response, Transcript};
use crate::{Error, ExpansionTree, Failure, FailureKind, TreeStyle};
use std::cell::RefCell;
use std::sync::Arc;

pub enum Ending {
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
    /// Set if the outcome may go into the cache.
    pub draft: Option<Box<RefCell<Draft>>>,
}

impl AttemptRecord {
    #[inline]
    pub fn change_draft(&self, change: impl FnOnce(&mut Draft)) {
        if let Some(draft) = &self.draft {
            change(&mut draft.borrow_mut());
        }
    }
}

/// Tells listeners of a failure that the compiler or its death caused.
pub fn fail(
    callbacks: Callbacks<'_>,
    record: &AttemptRecord,
    retry: Option<&mut Retry>,
    failure: Failure,
    trace: Option<RemoteTrace<'_>>,
) -> Ending {
    let Callbacks { shared, task, .. } = callbacks;
    let (config, status) = (&shared.config, task.status());
    let Response { bundle, retry: will_retry, messages } =
        if retry.is_none() && !status.is_cancelled() {
            let (counts, user_dumps) = (&shared.counters.failures, !config.dumps.sinks.is_empty());
            config.policy.respond(counts, status.id, task.name(), &failure, user_dumps)
        } else {
            Response::default()
        };
    // A task that is to be retried stays open to a cancel. Otherwise a cancel that was accepted
    // decides the outcome, whatever the compiler went on to do.
    let (failure, trace) =
        match will_retry || status.settle() || failure.kind == FailureKind::Cancelled {
            true => (failure, trace),
            false => (Failure::cancelled(), None),
        };
    let expansion = record.expansion.as_ref();
    callbacks.deliver(&Event::Failure { failure: &failure, will_retry, trace, expansion }, None);
    as_hosts_time(callbacks.isolate, || warn(shared, messages));
    if retry.is_none() && !failure.kind.is_bailout() {
        // A dead isolate's output is at hand, but an error's trace is worked out on request.
        let keeps =
            failure.kind != FailureKind::Error || config.detailed_summaries || bundle.is_some();
        let text = trace.filter(|_| keeps).and_then(|trace| trace.text().ok());
        // The isolate is dead, or waits for this event to end.
        let phase = record.isolate.control().phase();
        status
            .change_summary(|it| it.set_evidence(phase, text, bundle.as_ref().map(|it| &*it.path)));
    }
    if let Some(retry) = retry.filter(|_| failure.kind == FailureKind::Error) {
        note_trace(&mut retry.bundle, trace);
    }
    let Some(mut bundle) = bundle else { return Ending::Failed(failure) };
    // The trace is fetched by now, so what its supplier asked is in the transcript.
    let transcript = record.transcript.as_ref().map(RefCell::take).unwrap_or_default();
    begin_bundle(&mut bundle, callbacks, &record.isolate, transcript, &failure, trace);
    if !will_retry {
        warn(shared, bundle.finish("There is no retry, as it would hit the same limit."));
        return Ending::Failed(failure);
    }
    bundle.note("Retrying in a fresh isolate, with dumps on.");
    shared.change(|state| state.retire(&record.isolate));
    Ending::Retry(Box::new(Retry { first: failure, bundle }))
}

/// Frees the isolate, and then resolves the task or queues its retry.
pub fn conclude(
    shared: &Shared,
    record: &AttemptRecord,
    task: Arc<AcceptedTask>,
    retried: Option<Box<Retry>>,
    ending: Ending,
) {
    let index = record.isolate.index();
    if retried.is_none() {
        warn(shared, shared.config.policy.count_compilation(&shared.counters.failures));
    }
    if let Some(draft) = &record.draft {
        as_hosts_time(Some(&record.isolate.info), || {
            draft.take().keep(shared, &task, &record.isolate)
        });
    }
    let outcome = match ending {
        Ending::Code(code) => Ok(code),
        Ending::Failed(failure) => Err(failure),
        Ending::Retry(retry) => {
            let (status, payload) =
                (task.status().clone(), TaskPayload { task, retry: Some(retry) });
            return shared.change(|state| {
                if state.phase >= Phase::Cancelling {
                    status.shut_down();
                }
                state.scheduler.end(index);
                state.scheduler.enqueue(Queued { status, retry_on: Some(index), payload });
            });
        }
    };
    let outcome = match retried {
        None => outcome,
        Some(mut retry) => {
            if let Some(tree) = record.expansion.as_ref().filter(|it| !it.expansions().is_empty()) {
                let text = tree.print(task.name(), TreeStyle::default().sources(true));
                retry.bundle.write("expansion.txt", text.as_bytes());
            }
            shared.collect_output(&record.isolate);
            if let Some(output) = record.isolate.output_tail().filter(|it| !it.is_empty()) {
                retry.bundle.note(&format!("The isolate printed:\n{output}"));
            }
            finish_retry(shared, *retry, outcome)
        }
    };
    shared.change(|state| {
        state.scheduler.end(index);
        state.unresolved -= 1;
    });
    as_hosts_time(Some(&record.isolate.info), || {
        resolve(shared, task, outcome.map_err(Error::failed))
    });
}
