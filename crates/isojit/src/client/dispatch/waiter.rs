//! A thread that waits for a ticket is idle anyway, and a short task takes less than waking two threads.
//! So it does a dispatcher's work itself, for as long as that runs none of the host's code.

use super::callbacks::standing_in;
use super::dispatcher::Dispatcher;
use super::pending::deliver;
use crate::client::model::Status;
use crate::client::schedule::TaskPayload;
use crate::client::state::Shared;
use crate::{ClientHandle, panic_message};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// Has the front stage examine the task, if that is next, and says whether it has.
pub fn examine(shared: &Shared, status: &Arc<Status>) -> bool {
    let mut state = shared.lock();
    let task = state.scheduler.held.get(&status.id).filter(|it| it.payload.task.is_unwatched());
    let Some(batch) = task.is_some().then(|| state.pending.take_examination(status.id)).flatten()
    else {
        return false;
    };
    state.is_waiter_examining = true;
    drop(state);
    let delivered =
        standing_in(shared, status, || catch_unwind(AssertUnwindSafe(|| deliver(shared, batch))));
    shared.change(|state| {
        if let Err(panic) = &delivered {
            state.end_with_defect(panic_message(&**panic));
        }
        state.is_waiter_examining = false;
        state.pending.end_batch(0, 0);
        state.pending.hand_over();
    });
    true
}

/// Watches the ring of an isolate that has only this task, and takes its result if that comes in time.
pub fn watch_ring(
    shared: &Shared,
    dispatchers: &[Arc<Mutex<Dispatcher>>],
    status: &Arc<Status>,
    until: Option<Instant>,
) {
    let Some((index, _)) = find_alone(shared, status, until) else { return };
    // While this lock is held, the library's thread cannot end. So if the task is still there, that thread
    // will run whatever is deferred.
    if let Ok(mut dispatcher) = dispatchers[index].try_lock()
        && let Some((_, context)) = find_alone(shared, status, until).filter(|now| now.0 == index)
    {
        standing_in(shared, status, || dispatcher.turn_for_waiter(shared, context, until));
    }
}

/// The isolate that is offered only this task, and the task's handle, if a waiter may end the task.
fn find_alone(
    shared: &Shared,
    status: &Status,
    until: Option<Instant>,
) -> Option<(usize, ClientHandle)> {
    shared.lock().scheduler.isolates.iter().enumerate().find_map(|(index, isolate)| {
        let TaskPayload { task, retry } = &isolate.offers.front()?.task.payload;
        // A bundle or a witness can wait for the disk, which could keep the waiter past a time-out.
        let may_use_disk = retry.is_some() || task.is_staged && until.is_some();
        let is_simple = || !may_use_disk && task.is_unwatched();
        (task.info.id == status.id && isolate.load() == 1 && is_simple())
            .then_some((index, task.context))
    })
}
