//! A task that was accepted, with all that the host attached to it.

use super::config::Config;
use super::loans::Loans;
use super::status::{Limits, Outcome, Status};
use super::{Compilable, EventKind, Interest, Listener, Task};
use crate::handle::HandleKind;
use crate::protocol::wants;
use crate::{ClientHandle, Error, ErrorKind, lock};
use std::any::Any;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock};

/// Dropping it runs the host's finalisers, so only dispatch may do that, with no lock held.
pub(super) struct Work {
    pub name: String,
    pub request: Vec<u8>,
    pub tier: u32,
    pub context: ClientHandle,
    /// One for each of the client's listeners, and then for the task's own.
    pub interests: Box<[Interest]>,
    pub wants: u32,
    pub queued_at: u64,
    pub queue_length: usize,
    /// Whichever dispatcher first meets the task delivers its `queued` event.
    pub announced: Once,
    pub compilable: Option<Box<dyn Compilable>>,
    pub listeners: Vec<Box<dyn Listener>>,
    pub loans: Mutex<Loans>,
    pub recorded: Option<super::services::Recorded>,
    /// Last, so that the ticket resolves after all of the above is released.
    resolver: Resolver,
}

struct Resolver {
    status: Arc<Status>,
    outcome: OnceLock<Outcome>,
    handles: AtomicUsize,
    live_handles: Arc<AtomicUsize>,
}

impl Drop for Resolver {
    fn drop(&mut self) {
        // Relaxed: a statistic, and resolving publishes it to whoever waits.
        self.live_handles.fetch_sub(*self.handles.get_mut(), Ordering::Relaxed);
        let abandoned = || Err(Error::new(ErrorKind::Shutdown, "the client has shut down"));
        self.status.resolve(self.outcome.take().unwrap_or_else(abandoned));
    }
}

impl Work {
    pub fn new(
        task: Task,
        interests: Box<[Interest]>,
        limits: Limits,
        queue_length: usize,
        config: &Config,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        // Relaxed: the scheduler's lock orders one client's ids.
        let status =
            Arc::new(Status::new(NEXT_ID.fetch_add(1, Ordering::Relaxed), task.priority, limits));
        let handles = 1 + task.loans.count();
        // Relaxed: a statistic.
        config.live_handles.fetch_add(handles, Ordering::Relaxed);
        let live_handles = config.live_handles.clone();
        Self {
            name: task.name,
            request: task.request,
            tier: task.tier,
            context: ClientHandle::fresh(HandleKind::Context),
            wants: interests.iter().fold(
                if task.recorded.is_some() { wants::RECORDED_PROFILES } else { 0 },
                |all, &interest| all | wants_of(interest),
            ),
            interests,
            queued_at: isojit_channel::os::now(),
            queue_length,
            announced: Once::new(),
            compilable: task.compilable,
            listeners: task.listeners,
            loans: Mutex::new(task.loans),
            recorded: task.recorded,
            resolver: Resolver {
                status,
                outcome: OnceLock::new(),
                handles: handles.into(),
                live_handles,
            },
        }
    }

    pub fn status(&self) -> &Arc<Status> {
        &self.resolver.status
    }

    pub fn lend(&self, object: Arc<dyn Any + Send + Sync>) -> ClientHandle {
        // Relaxed: statistics.
        self.resolver.handles.fetch_add(1, Ordering::Relaxed);
        self.resolver.live_handles.fetch_add(1, Ordering::Relaxed);
        lock(&self.loans).lend(object)
    }

    /// Ends the task: releases what was lent, and then resolves the ticket.
    pub fn conclude(self: Arc<Self>, outcome: Outcome, config: &Config) {
        let _ = self.resolver.outcome.set(outcome);
        config.guard("a finaliser", || drop(self));
    }
}

fn wants_of(interest: Interest) -> u32 {
    let bits = |event, plain, details| match (interest.covers(event), interest.details) {
        (false, _) => 0,
        (true, false) => plain,
        (true, true) => plain | details,
    };
    let expansions = if interest.expansions { wants::EXPANSIONS } else { 0 };
    expansions
        | bits(EventKind::Phase, wants::PHASES, 0)
        | bits(EventKind::TierFinished, wants::TIERS, wants::TIER_DETAILS)
        | bits(EventKind::Success, wants::FIGURES, wants::SUCCESS_DETAILS)
}
