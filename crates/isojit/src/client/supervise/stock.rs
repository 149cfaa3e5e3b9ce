//! The isolates that a client has from one supplier, and what follows when that fails.

use crate::client::model::DequeueReason;
use crate::client::state::{IsolateHandle, Outage, Shared, Source, State};
use isojit_channel::Control;
use isojit_process::{BackOff, Life, Supervised};
use std::sync::Arc;
use std::time::Instant;

/// One isolate, as the supervisor has it and as the other threads do.
pub struct Held {
    pub supervised: Supervised,
    pub handle: Arc<IsolateHandle>,
}

impl Held {
    /// Whether it counts towards the isolates that the client wants.
    pub fn is_staying(&self) -> bool {
        self.supervised.life().is_staying() && self.handle.is_in_service()
    }

    pub fn is_starting(&self) -> bool {
        !self.supervised.has_come_up()
    }

    pub fn is_dead(&self) -> bool {
        self.supervised.life() == Life::Dead
    }
}

/// What a supplier is to the client just now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Tasks rely on it.
    Serves,
    /// It has failed, and is tried again now and then. Any fall-back serves meanwhile.
    OnTrial,
    /// It is a fall-back that is not needed.
    Unused,
}

pub struct Stock<'a> {
    pub shared: &'a Shared,
    pub isolates: Vec<Held>,
    pub role: Role,
    pub has_fall_back: bool,
    pub back_off: BackOff,
    /// For a fall-back, the first choice's isolates that are still at work.
    pub(super) kept_elsewhere: usize,
}

impl<'a> Stock<'a> {
    pub(super) fn new(shared: &'a Shared, role: Role, has_fall_back: bool) -> Self {
        let back_off = BackOff::default();
        Self { shared, isolates: Vec::new(), role, has_fall_back, back_off, kept_elsewhere: 0 }
    }

    pub fn add(
        &mut self,
        supervised: Supervised,
        control: Arc<Control>,
        source: Arc<dyn Source>,
    ) -> Arc<IsolateHandle> {
        let config = self.shared.config.clone();
        let handle = Arc::new(IsolateHandle::new(control, supervised.fate.clone(), source, config));
        self.isolates.push(Held { supervised, handle: handle.clone() });
        handle
    }

    /// Whether a start is due, for a supplier that keeps as many started as the client wants.
    pub(super) fn lacks_isolate(&self, state: &State, now: Instant) -> bool {
        if !state.wants_isolates {
            return false;
        }
        let is_starting = self.isolates.iter().any(Held::is_starting);
        if self.role == Role::OnTrial && self.has_fall_back {
            let has_work = state.had_work || state.tasks_for_isolates() > 0;
            return has_work && !is_starting && self.back_off.left(now).is_none();
        }
        let config = &self.shared.config;
        let staying = self.isolates.iter().filter(|it| it.is_staying()).count();
        // During an outage, only a waiting task is worth a try, and one try at a time.
        let may_try = |outage: &Outage| {
            !is_starting
                && state.scheduler.waiting() > state.scheduler.held.len()
                && now >= outage.retry_at
        };
        self.role != Role::Unused
            && staying + self.kept_elsewhere < config.isolates + usize::from(config.spare)
            && state.outage.as_ref().is_none_or(may_try)
    }

    /// The supplier has shown that it works.
    pub fn recover(&mut self, state: &mut State) {
        if self.role == Role::OnTrial {
            self.role = Role::Serves;
        }
        state.outage = None;
    }

    /// The supplier can give no isolate for now. The fall-back takes over, or else the tasks that need one
    /// are given up. `message` says why.
    pub fn give_up(&mut self, message: String, now: Instant) {
        let retry_at = self.back_off.fail(now);
        let role = self.role;
        if role == Role::Unused {
            return;
        }
        self.role = Role::OnTrial;
        if self.has_fall_back {
            if role == Role::Serves {
                self.shared.warn_later(format!("{message}; the fall-back takes over meanwhile"));
            }
            return;
        }
        let none_is_left = self.kept_elsewhere == 0 && !self.isolates.iter().any(Held::is_staying);
        self.shared.change(|state| {
            state.warn(message.clone());
            state.scheduler.dequeue_retries(DequeueReason::Unavailable, &message);
            if none_is_left {
                state.scheduler.dequeue_all(DequeueReason::Unavailable, &message);
            }
            state.outage = Some(Outage { message, retry_at });
        });
    }

    /// Reads an isolate's half of the handshake, and hands it to the scheduler if it is fit.
    pub(super) fn read_hello(&mut self, index: usize) {
        let shared = self.shared;
        let Held { supervised, handle } = &mut self.isolates[index];
        let identity = shared.lock().identity.clone();
        let Some(introduction) = supervised.read_hello(identity.as_deref()) else { return };
        handle.introduce(&introduction, supervised.pid().expect("it has answered"));
        if let Some(objection) = shared.front_stage.get().and_then(|stage| stage.meet(handle)) {
            return supervised.refuse(objection);
        }
        if handle.source().stands_in() {
            supervised.gauges = None;
        }
        supervised.come_up();
        let handle = handle.clone();
        self.back_off = BackOff::default();
        shared.change(|state| {
            self.recover(state);
            state.count_new(&introduction, &shared.config);
            state.scheduler.spares.push(handle);
        });
    }

    /// Takes out one isolate that is dead. It gives that, once the other threads have been told.
    pub(super) fn remove_dead(&mut self, now: Instant) -> Option<Held> {
        let mut dead = self.isolates.remove(self.isolates.iter().position(Held::is_dead)?);
        let shared = self.shared;
        dead.supervised.reap(|bytes| shared.pass_on_output(bytes));
        let handle = &dead.handle;
        // One that could not be killed may still be running.
        handle.control().stop();
        handle.control().close();
        shared.change(|state| {
            let spares = &mut state.scheduler.spares;
            if spares.extract_if(.., |spare| Arc::ptr_eq(spare, handle)).count() > 0 {
                state.count_death(handle, false, now);
            }
            // Its dispatcher removes it, once it has heard all that it said.
            state.wakeups.dispatchers.extend(state.index_of(handle));
        });
        Some(dead)
    }
}
