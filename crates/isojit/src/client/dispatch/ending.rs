//! What follows from an attempt's outcome.

use super::callbacks::{as_hosts_time, resolve, warn};
use super::diagnostics::finish_retry;
use super::outcome::{AttemptRecord, Outcome};
use crate::client::model::{AcceptedTask, Retry};
use crate::client::schedule::{Queued, TaskPayload};
use crate::client::state::{Phase, Shared};
use crate::{Error, TreeStyle};
use std::sync::Arc;

/// Frees the isolate, and then resolves the task or queues its retry.
pub fn conclude(
    shared: &Shared,
    record: &AttemptRecord,
    task: Arc<AcceptedTask>,
    retried: Option<Box<Retry>>,
    outcome: Outcome,
) {
    let index = record.isolate.index();
    if retried.is_none() {
        warn(shared, shared.config.policy.count_compilation(&shared.counters.failures));
    }
    if let Some(witness) = &record.witness {
        as_hosts_time(Some(&record.isolate.info), || witness.end(shared, &task));
    }
    let outcome = match outcome {
        Outcome::Code(code) => Ok(code),
        Outcome::Failed(failure) => Err(failure),
        Outcome::Retry(retry) => {
            let status = task.status().clone();
            let payload = TaskPayload { task, retry: Some(retry) };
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
            if let Some(output) = &record.isolate.fate.output {
                output.drain(|bytes| shared.pass_on_output(bytes));
            }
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
