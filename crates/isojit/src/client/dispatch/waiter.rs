//! A thread that waits for a ticket is idle anyway, and a short task takes less than waking two threads.
//! So it does a dispatcher's work itself, for as long as that runs none of the host's code.

use super::callbacks::standing_in;
use super::dispatcher::Dispatcher;
use super::pending::deliver;
use crate::client::model::Status;
use crate::client::state::Shared;
use crate::panic_message;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// Asks the cache for the task, if that is next.
pub fn look_up(shared: &Shared, status: &Arc<Status>) {
    let mut state = shared.lock();
    let task = state.scheduler.held.get(&status.id).filter(|it| it.payload.task.is_unwatched());
    let Some(batch) = task.is_some().then(|| state.pending.take_lookup(status.id)).flatten() else {
        return;
    };
    state.is_waiter_looking_up = true;
    drop(state);
    let delivered =
        standing_in(shared, status, || catch_unwind(AssertUnwindSafe(|| deliver(shared, batch))));
    shared.change(|state| {
        if let Err(panic) = &delivered {
            state.end_with_defect(panic_message(&**panic));
        }
        state.is_waiter_looking_up = false;
        state.pending.end_batch(0, 0);
        state.pending.hand_over();
    });
}

/// Spins on the ring of an isolate that has only this task, and takes its result if that comes in time.
pub fn watch_ring(
    shared: &Shared,
    dispatchers: &[Arc<Mutex<Dispatcher>>],
    status: &Arc<Status>,
    until: Option<Instant>,
) {
    let state = shared.lock();
    let found =
        state.scheduler.isolates.iter().zip(dispatchers).find_map(|(isolate, dispatcher)| {
            let task = &isolate.offers.front().filter(|_| isolate.load() == 1)?.task.payload.task;
            // Keeping an entry can wait for the disk.
            let is_simple = || task.is_unwatched() && task.caching.is_none();
            (task.info.id == status.id && is_simple()).then_some((task.context, dispatcher))
        });
    drop(state);
    // The lock is held until deferred callbacks are pending, so the library's thread cannot end before.
    if let Some((context, dispatcher)) = found
        && let Ok(mut dispatcher) = dispatcher.try_lock()
    {
        standing_in(shared, status, || dispatcher.turn_for_waiter(shared, context, until));
    }
}
