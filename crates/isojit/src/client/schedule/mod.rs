//! Who runs what next. It is plain data: no lock, clock or system call.

mod isolate;
#[cfg(test)]
mod model_test;
mod pending;
mod scheduler;

pub(super) use isolate::{Claim, OfferSlots, Queued};
pub(super) use pending::{PendingCallback, PendingCallbacks, QueuedTask, TaskPayload};
pub(super) use scheduler::{Dequeued, Scheduler};
