//! Delivering the callbacks that belong to no running attempt.

use super::callbacks::{Callbacks, announce, guard, log, resolve};
use super::diagnostics::finish_retry;
use super::outcome::{Report, decide_without_isolate};
use crate::client::model::{AttemptInfo, DequeueReason, Event};
use crate::client::schedule::{Dequeued, PendingCallback, TaskPayload};
use crate::client::state::Shared;
use crate::{Error, Failure, FailureKind};
use std::time::Duration;

/// Callbacks that are taken at a go, so that a flood of them does not hold up an isolate.
const BATCH: usize = 256;

/// Delivers some, unless another dispatcher is at it.
pub fn deliver_pending(shared: &Shared) {
    // A manual turn looks at the clock after each.
    let most = if shared.config.manual { 1 } else { BATCH };
    let Some(batch) = shared.lock().pending.take_batch(most) else { return };
    let (ended, printed) = deliver(shared, batch);
    shared.change(|state| {
        state.unresolved -= ended;
        state.pending.end_batch(ended, printed);
    });
}

/// Gives the number of tasks that were dequeued, and the bytes of output.
pub fn deliver(shared: &Shared, batch: Vec<PendingCallback>) -> (usize, usize) {
    let (mut ended, mut printed) = (0, 0);
    for callback in batch {
        match callback {
            PendingCallback::Queued(task) => {
                guard(shared, "a finaliser", || task.upgrade().map(|task| announce(shared, &task)));
            }
            PendingCallback::Examine(id) => {
                shared.front_stage.get().expect("it holds the task").examine(shared, id);
            }
            PendingCallback::Dequeued(dequeued, time) => {
                deliver_dequeued(shared, dequeued, time);
                ended += 1;
            }
            PendingCallback::Resolved(status) => {
                guard(shared, "a finaliser", || status.run_deferred());
            }
            PendingCallback::Log(level, message) => log(shared, level, &message),
            PendingCallback::Output(bytes) => {
                printed += bytes.len();
                let output = shared.config.output.as_ref();
                guard(shared, "the output callback", || output.map(|sink| sink(&bytes)));
            }
        }
    }
    (ended, printed)
}

fn deliver_dequeued(shared: &Shared, dequeued: Dequeued<TaskPayload>, time: u64) {
    let Dequeued { task: queued, reason, error } = dequeued;
    let (TaskPayload { task, retry }, is_unavailable) =
        (queued.payload, reason == DequeueReason::Unavailable);
    announce(shared, &task);
    let attempt = match retry {
        None => AttemptInfo { number: 1, began: task.queued_at },
        Some(_) => AttemptInfo { number: 2, began: time },
    };
    let callbacks = Callbacks { shared, task: &task, attempt, isolate: None, time };
    let Some(retry) = retry else {
        let waited = Duration::from_nanos(time.saturating_sub(task.queued_at));
        task.status().change_summary(|summary| summary.queue_time = waited);
        callbacks.deliver(&Event::Dequeued { reason }, None);
        return resolve(shared, task, Err(error));
    };
    // The retry was announced, so it happens, if only to fail.
    let failure = if is_unavailable {
        Failure::new(FailureKind::Crashed, error.to_string())
    } else {
        Failure::cancelled()
    };
    callbacks.deliver(&Event::Retry {}, None);
    let outcome = decide_without_isolate(callbacks, Report::Failure(failure, None));
    resolve(shared, task, finish_retry(shared, *retry, outcome).map_err(Error::failed));
}
