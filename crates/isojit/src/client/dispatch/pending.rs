//! Delivering the callbacks that belong to no running attempt.

use super::callbacks::{Callbacks, announce, dispatching, guard, log, resolve};
use super::diagnostics::finish_retry;
use super::lookup::look_up;
use crate::client::model::{AttemptInfo, DequeueReason, Event};
use crate::client::schedule::{Dequeued, PendingCallback, TaskPayload};
use crate::client::state::Shared;
use crate::{Error, ErrorKind, Failure, FailureKind, panic_message};
use std::panic::{AssertUnwindSafe, catch_unwind};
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

/// A thread that is about to wait for a task is idle anyway, and a hit takes less than waking two threads.
/// So it asks the cache itself, unless that would run a listener or a compilable.
pub fn look_up_before_waiting(shared: &Shared, id: u64) {
    let mut state = shared.lock();
    let task = state.scheduler.held.get(&id).map(|it| &it.payload.task);
    let is_unwatched =
        task.is_some_and(|it| it.interests.is_empty() && it.info.compilable.is_none());
    let Some(batch) = is_unwatched.then(|| state.pending.take_lookup(id)).flatten() else { return };
    drop(state);
    let delivered = catch_unwind(AssertUnwindSafe(|| dispatching(|| deliver(shared, batch))));
    shared.change(|state| {
        if let Err(panic) = &delivered {
            state.end_with_defect(panic_message(&**panic));
        }
        state.pending.end_batch(0, 0);
        state.pending.hand_over();
    });
}

/// Gives the number of tasks that were dequeued, and the bytes of output.
fn deliver(shared: &Shared, batch: Vec<PendingCallback>) -> (usize, usize) {
    let (mut ended, mut printed) = (0, 0);
    for callback in batch {
        match callback {
            PendingCallback::Queued(task) => {
                guard(shared, "a finaliser", || task.upgrade().map(|task| announce(shared, &task)));
            }
            PendingCallback::Lookup { id, may_wait } => look_up(shared, id, may_wait),
            PendingCallback::Dequeued(dequeued, time) => {
                deliver_dequeued(shared, dequeued, time);
                ended += 1;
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
    let Dequeued { task: queued, reason, message } = dequeued;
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
        let kind = if is_unavailable { ErrorKind::Unavailable } else { ErrorKind::Cancelled };
        return resolve(shared, task, Err(Error::new(kind, message)));
    };
    // The retry was announced, so it happens, if only to fail.
    let failure = if is_unavailable {
        Failure::new(FailureKind::Crashed, message)
    } else {
        Failure::cancelled()
    };
    callbacks.deliver(&Event::Retry {}, None);
    callbacks.deliver(
        &Event::Failure { failure: &failure, will_retry: false, trace: None, expansion: None },
        None,
    );
    resolve(shared, task, finish_retry(shared, *retry, Err(failure)).map_err(Error::failed));
}
