//! The part of a client that is behind its lock.

use super::isolate::IsolateHandle;
use crate::FailureKind;
use crate::client::model::{Config, DequeueReason, LogLevel};
use crate::client::schedule::{PendingCallback, PendingCallbacks, QueuedTask, Scheduler};
use isojit_process::{StartWarnings, Verdict};
use isojit_protocol::introduction::Introduction;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Isolates in a row that may die before their first task without that counting as a failed start.
const TOLERATED_EARLY_DEATHS: u32 = 8;
const EARLY_DEATH_BACK_OFF: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Open,
    /// No new tasks. Once the last has ended, the supervisor ends the isolates.
    Draining,
    /// Everything is cancelled besides, and a stuck thread isolate is abandoned.
    Cancelling,
    /// The supervisor is done.
    Closed,
}

/// The last start failed.
pub struct Outage {
    pub message: String,
    pub retry_at: Instant,
}

/// Who is woken once the lock is free.
#[derive(Default)]
pub struct Wakeups {
    pub supervisor: bool,
    /// By the isolates' indices.
    pub dispatchers: Vec<usize>,
    pub(super) isolates: Vec<Arc<IsolateHandle>>,
}

/// What the tasks ask of a source that gives isolates only on demand.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Demand {
    /// An index that should get an isolate.
    pub vacancy: Option<usize>,
    /// Of the most urgent task that is offered in a channel with no isolate yet.
    pub priority: Option<i32>,
}

pub struct State {
    pub scheduler: Scheduler<Arc<IsolateHandle>>,
    pub pending: PendingCallbacks,
    /// The front stage is ending a task.
    pub is_stage_ending_task: bool,
    /// A thread of the host has the front stage examine its task, and may yet leave callbacks for dispatch.
    pub is_waiter_examining: bool,
    pub wakeups: Wakeups,
    pub phase: Phase,
    /// Tasks that have not had their last event.
    pub unresolved: usize,
    /// The supervisor should keep isolates running.
    pub wants_isolates: bool,
    pub outage: Option<Outage>,
    /// What isolates must say they are, once that is known.
    pub identity: Option<String>,
    /// How many isolates can be had on demand, once a source has said so.
    pub on_demand: Option<usize>,
    /// As the supervisor was last told.
    pub(super) last_demand: Demand,
    deaths_before_first_task: u32,
    /// The supervisor wakes at intervals, to enforce limits.
    pub is_ticking: bool,
    /// Since the last tick, something has happened that may set an isolate to work.
    pub had_work: bool,
    pub isolates_started: u64,
    pub isolates_confined: u64,
    start_warnings: StartWarnings,
    /// The library has panicked, so the client ends and `unresolved` may never reach 0.
    pub defect: Option<String>,
    /// In manual dispatch, a thread of the host is running callbacks.
    pub host_is_dispatching: bool,
    /// Threads that wait for a change.
    pub(super) waiters: usize,
}

impl State {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            scheduler: Scheduler::new(config.isolates),
            pending: PendingCallbacks::default(),
            is_stage_ending_task: false,
            is_waiter_examining: false,
            wakeups: Wakeups::default(),
            phase: Phase::Open,
            unresolved: 0,
            wants_isolates: !config.lazy,
            outage: None,
            identity: config.identity.clone(),
            on_demand: None,
            last_demand: Demand::default(),
            deaths_before_first_task: 0,
            is_ticking: false,
            had_work: false,
            isolates_started: 0,
            isolates_confined: 0,
            start_warnings: StartWarnings::default(),
            defect: None,
            host_is_dispatching: false,
            waiters: 0,
        }
    }

    /// Whether the supervisor can end the isolates.
    pub fn can_close(&self) -> bool {
        matches!(self.phase, Phase::Draining | Phase::Cancelling) && self.is_drained()
    }

    /// Whether there is no task left to wait for.
    pub fn is_drained(&self) -> bool {
        self.unresolved == 0 && !self.is_waiter_examining || self.defect.is_some()
    }

    /// The unresolved tasks that are not held back.
    pub fn tasks_for_isolates(&self) -> usize {
        self.unresolved
            .saturating_sub(self.scheduler.held.len() + usize::from(self.is_stage_ending_task))
    }

    /// Queues a task for the isolates, and has them started.
    pub fn enqueue(&mut self, task: QueuedTask) {
        self.scheduler.enqueue(task);
        self.wakeups.supervisor |= !std::mem::replace(&mut self.wants_isolates, true);
        self.note_work();
    }

    /// Has the supervisor tick, from now until it finds every isolate at rest.
    pub fn note_work(&mut self) {
        self.had_work = true;
        self.ask_for_tick();
    }

    /// Unlike work, this keeps no idle isolate from being let go.
    pub fn ask_for_tick(&mut self) {
        self.wakeups.supervisor |= !self.is_ticking;
        self.is_ticking = true;
    }

    pub fn warn(&mut self, message: String) {
        self.pending.push(PendingCallback::Log(LogLevel::Warning, message));
    }

    /// Counts an isolate that the client has not had before.
    pub fn count_new(&mut self, introduction: &Introduction, config: &Config) {
        for warning in self.start_warnings.about(introduction, &config.spec) {
            self.warn(warning);
        }
        self.identity.get_or_insert_with(|| introduction.identity.clone());
        self.isolates_started += 1;
        self.isolates_confined += u64::from(introduction.is_confined());
    }

    /// Ends the client after a panic of the library's own.
    pub fn end_with_defect(&mut self, panic: &str) {
        let message = format!("the client ended, as isojit panicked: {panic}");
        self.phase = self.phase.max(Phase::Cancelling);
        self.scheduler.dequeue_all(DequeueReason::Unavailable, &message);
        self.scheduler.dequeue_held(DequeueReason::Unavailable, &message);
        for isolate in self.scheduler.isolates.iter().filter_map(|it| it.isolate()) {
            isolate.fate.condemn(Verdict::new(FailureKind::Crashed, &message));
        }
        self.wakeups.supervisor = true;
        if self.defect.is_none() {
            self.pending.push(PendingCallback::Log(LogLevel::Error, message.clone()));
            self.defect = Some(message);
        }
    }

    /// Kills the isolate that works on the task with this id, if one does.
    pub fn kill_for_cancel(&mut self, id: u64) {
        let works_on_it = |state: &Self, index: usize| {
            state.scheduler.isolates[index].current().is_some_and(|(_, status)| status.id == id)
        };
        let Some(index) = (0..self.scheduler.isolates.len()).find(|&it| works_on_it(self, it))
        else {
            return;
        };
        // With its offers gone the isolate cannot move on, so no other task can take the blow.
        self.scheduler.withdraw_all(index);
        if works_on_it(self, index)
            && let Some(isolate) = self.scheduler.isolates[index].isolate()
        {
            isolate.fate.condemn(Verdict::cancelled());
            self.wakeups.supervisor = true;
        }
    }

    /// Whether dispatch has removed every isolate and run every callback.
    pub fn is_fully_dispatched(&self) -> bool {
        !self.pending.are_due() && self.scheduler.isolates.iter().all(|it| it.isolate().is_none())
    }

    /// `None` for a spare, and for one that is starting or removed.
    pub fn index_of(&self, isolate: &Arc<IsolateHandle>) -> Option<usize> {
        let mut held = self.scheduler.isolates.iter().map(|it| it.isolate());
        held.position(|held| held.is_some_and(|held| Arc::ptr_eq(held, isolate)))
    }

    /// Takes its offers back, and asks it to exit.
    pub fn retire(&mut self, isolate: &Arc<IsolateHandle>) {
        if isolate.mark_retired() {
            self.wakeups.supervisor = true;
            self.wakeups.isolates.push(isolate.clone());
        }
        if let Some(index) = self.index_of(isolate) {
            self.scheduler.withdraw_all(index);
        }
    }

    /// Retires it, but only once it is between tasks. To be called until then.
    pub fn wind_down(&mut self, isolate: &Arc<IsolateHandle>) {
        isolate.mark_winding_down();
        self.scheduler.spares.retain(|spare| !Arc::ptr_eq(spare, isolate));
        let index = self.index_of(isolate).inspect(|&index| self.scheduler.withdraw_all(index));
        if index.is_none_or(|index| self.scheduler.isolates[index].load() == 0) {
            self.retire(isolate);
        }
    }

    pub fn demand(&self) -> Demand {
        let empty = self.scheduler.isolates.iter();
        let empty = empty.filter(|it| it.isolate().is_some_and(|it| !it.is_introduced()));
        Demand {
            vacancy: self.scheduler.vacancy(self.on_demand.unwrap_or(1)),
            priority: empty.filter_map(|it| Some(it.offers.front()?.task.status.priority())).max(),
        }
    }

    /// Counts an isolate's death. One that always dies before it takes a task would otherwise be
    /// restarted for ever.
    pub fn count_death(&mut self, isolate: &IsolateHandle, had_begun: bool, now: Instant) {
        if had_begun {
            self.deaths_before_first_task = 0;
        } else if isolate.is_lost() {
            self.deaths_before_first_task += 1;
            if self.deaths_before_first_task >= TOLERATED_EARLY_DEATHS {
                self.wants_isolates = false;
                let cause = isolate.cause_of_death().reason;
                let message = format!("isolates keep dying before they take a task: {cause}");
                self.scheduler.dequeue_retries(DequeueReason::Unavailable, &message);
                if !self.scheduler.isolates.iter().any(|it| it.takes_work()) {
                    self.scheduler.dequeue_all(DequeueReason::Unavailable, &message);
                    let retry_at = now + EARLY_DEATH_BACK_OFF;
                    self.outage = Some(Outage { message, retry_at });
                }
                return;
            }
        }
        // Isolates may have been let go while tasks waited for dispatch to make room.
        if self.tasks_for_isolates() > 0 && !self.wants_isolates {
            self.wants_isolates = true;
            self.wakeups.supervisor = true;
        }
    }
}
