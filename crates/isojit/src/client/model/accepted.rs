//! A task that the client has accepted, with all that the host attached to it.

use super::compilation::{Request, TaskInfo};
use super::event::Listener;
use super::interest::Interest;
use super::kinds::EventKind;
use super::status::{Outcome, Status};
use super::task::{RecordedAnswers, Task};
use crate::diagnostics::Bundle;
use crate::{CacheUse, ClientHandle, Error, ErrorKind, Failure, lock};
use isojit_cache::Hasher;
use isojit_process::Limits;
use isojit_protocol::HandleKind;
use isojit_protocol::{Terms, wants};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

/// Dropping it runs the host's finalisers, so only dispatch may do that, with no lock held.
pub(crate) struct AcceptedTask {
    pub info: TaskInfo,
    /// The handle that the isolate's messages about it carry.
    pub context: ClientHandle,
    /// One for each of the client's listeners, and then for the task's own.
    pub interests: Box<[Interest]>,
    /// The protocol's bits for those interests.
    pub wants: u32,
    pub queued_at: u64,
    pub queue_length: usize,
    /// Whichever dispatcher first meets the task delivers its `queued` event.
    pub announced: Once,
    pub listeners: Vec<Box<dyn Listener>>,
    pub recorded: Option<RecordedAnswers>,
    /// Its use of a cache and its salt, for a worker's.
    cache_terms: (CacheUse, Vec<u8>),
    /// It passes through the client's front stage.
    pub is_staged: bool,
    /// Last, so that the ticket resolves after all of the above is released.
    resolver: Resolver,
}

/// What the client has worked out about a task that it takes.
pub(crate) struct Admission {
    pub interests: Box<[Interest]>,
    pub limits: Limits,
    pub queued_at: u64,
    pub queue_length: usize,
    pub live_handles: Arc<AtomicUsize>,
    pub is_staged: bool,
    pub awaits_inputs: bool,
}

/// What a second attempt carries from the failure that called for it.
pub(crate) struct Retry {
    pub first: Failure,
    pub bundle: Bundle,
}

struct Resolver {
    status: Arc<Status>,
    outcome: OnceLock<Outcome>,
}

impl Drop for Resolver {
    fn drop(&mut self) {
        let message = "the client ended with a defect of its own: see its log";
        let abandoned = || Err(Error::new(ErrorKind::Unavailable, message));
        self.status.resolve(self.outcome.take().unwrap_or_else(abandoned));
    }
}

impl AcceptedTask {
    pub fn new(task: Task, admission: Admission) -> Self {
        let Admission {
            interests,
            limits,
            queued_at,
            queue_length,
            live_handles,
            is_staged,
            awaits_inputs,
        } = admission;
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        // Relaxed: the client's lock orders its ids.
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let info = TaskInfo {
            id,
            tier: task.tier,
            request: Arc::new(Request::new(task.name, (!awaits_inputs).then_some(task.request))),
            compilable: task.compilable,
            loans: task.loans.into(),
            live_handles,
            is_cached: false.into(),
            dump_time: 0.into(),
            #[cfg(feature = "tracing")]
            submitter: task.submitter,
        };
        // Relaxed: a statistic.
        info.live_handles.fetch_add(info.handles(), Ordering::Relaxed);
        let replayed = if task.recorded.is_some() { wants::RECORDED_PROFILES } else { 0 };
        // An entry must serve listeners that this client lacks, and must not depend on a profile.
        let for_entry = wants::TIERS | wants::FIGURES | wants::PROFILE_COPIES | wants::READS;
        let kept = if is_staged { for_entry } else { 0 };
        let status = Arc::new(Status::new(id, task.priority, limits));
        Self {
            info,
            context: ClientHandle::fresh(HandleKind::Context),
            wants: interests
                .iter()
                .fold(replayed | kept, |all, &interest| all | wants_of(interest)),
            interests,
            queued_at,
            queue_length,
            announced: Once::new(),
            listeners: task.listeners,
            recorded: task.recorded,
            cache_terms: (task.cache_use, task.cache_salt),
            is_staged,
            resolver: Resolver { status, outcome: OnceLock::new() },
        }
    }

    pub fn name(&self) -> &str {
        &self.info.request.name
    }

    pub fn status(&self) -> &Arc<Status> {
        &self.resolver.status
    }

    /// Whether it can succeed without any of the host's code being run for it, a finaliser included.
    pub fn is_unwatched(&self) -> bool {
        #[cfg(feature = "tracing")]
        if !self.info.submitter.is_disabled() {
            return false;
        }
        self.interests.is_empty()
            && self.info.compilable.is_none()
            && lock(&self.info.loans).count() == 0
    }

    pub fn terms(&self) -> Terms {
        let (status, (cache_use, salt)) = (self.status(), &self.cache_terms);
        let nanoseconds = |limit: Option<Duration>| {
            limit.map_or(0, |time| time.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        Terms {
            priority: status.priority(),
            cache_use: *cache_use as u32,
            deadline_ns: nanoseconds(status.limits.deadline),
            cpu_ns: nanoseconds(status.limits.cpu),
            spare: 0,
            salt: if salt.is_empty() { [0; 32] } else { Hasher::default().add(salt).finish() },
        }
    }

    /// Its outcome is an earlier compilation's.
    pub fn mark_reused(&self) {
        // Relaxed: as in `Compilation::is_cached`.
        self.info.is_cached.store(true, Ordering::Relaxed);
        self.status().change_summary(|summary| summary.is_cached = true);
    }

    /// The ticket gets it once the task is dropped.
    pub fn set_outcome(&self, outcome: Outcome) {
        self.resolver.outcome.get_or_init(|| outcome);
    }
}

fn wants_of(interest: Interest) -> u32 {
    let bits = |event, plain, waits, shift: u32| match interest.covers(event) {
        false => 0,
        true if interest.is_lazy => plain | waits,
        true => plain | interest.eager << shift,
    };
    let phases = if interest.covers(EventKind::Phase) { wants::PHASES } else { 0 };
    let expansions = if interest.expansions { wants::EXPANSIONS } else { 0 };
    expansions
        | phases
        | bits(
            EventKind::TierFinished,
            wants::TIERS,
            wants::TIER_DETAILS,
            wants::TIER_DETAILS_SHIFT,
        )
        | bits(
            EventKind::Success,
            wants::FIGURES,
            wants::SUCCESS_DETAILS,
            wants::SUCCESS_DETAILS_SHIFT,
        )
}
