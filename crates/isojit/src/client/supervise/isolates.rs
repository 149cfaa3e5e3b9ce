//! The isolates that a supervisor has, wherever they come from.

use super::supervised::SupervisedIsolate;
use crate::client::model::DequeueReason;
use crate::client::state::{Outage, Shared};
use std::time::Instant;

pub struct Isolates<'a> {
    pub shared: &'a Shared,
    pub all: Vec<SupervisedIsolate>,
    /// What isolates must say they are, once that is known.
    pub identity: Option<String>,
}

impl<'a> Isolates<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self { shared, all: Vec::new(), identity: shared.config.identity.clone() }
    }

    pub fn own(&self) -> impl Iterator<Item = &SupervisedIsolate> {
        self.all.iter().filter(|isolate| isolate.handle.lease().is_none())
    }

    /// No further isolate can be had before `retry_at`, so the tasks that need one are given up.
    pub fn report_outage(&self, message: String, retry_at: Instant) {
        let none_is_left = !self.all.iter().any(SupervisedIsolate::is_staying);
        self.shared.change(|state| {
            state.warn(message.clone());
            state.scheduler.dequeue_retries(DequeueReason::Unavailable, &message);
            if none_is_left {
                state.scheduler.dequeue_all(DequeueReason::Unavailable, &message);
            }
            state.outage = Some(Outage { message, retry_at });
        });
    }
}
