//! Who gets which isolate, and which isolates there should be.

use super::isolate::PooledIsolate;
use super::lease::{HostId, Lease, Request};
use super::queue::Turn;
use super::setups::Setup;
use super::state::State;
use crate::status::IsolateState::{Ending, Idle, Lent, Starting};
use isojit_channel::linux::os;
use isojit_protocol::pool::{Message, ToHost, ToIsolate};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

/// A setup that has an isolate takes another setup's only once that is this idle, or it has waited this
/// long. Otherwise two busy setups would replace each other's isolates at every turn.
const SETUP_PATIENCE: Duration = Duration::from_millis(100);
/// A new isolate works so many times as long as its start took, before it makes room for another setup.
const WORK_PER_START: u32 = 4;
/// Beyond those that could be served at once, so many requests are looked at for one that suits an idle isolate.
const LOOK_AHEAD: usize = 64;

enum Step {
    Lend(Turn, usize),
    Start(Rc<Setup>),
    Dismiss(usize),
    Refuse(HostId, Option<u64>, String),
    Welcome(HostId),
}

/// The isolates that earlier requests are counting on.
struct Promised(Vec<bool>);

impl Promised {
    fn take(&mut self, isolates: &[PooledIsolate], suits: impl Fn(&PooledIsolate) -> bool) -> bool {
        let found = self.0.iter_mut().zip(isolates).find(|(taken, it)| !**taken && suits(it));
        found.map(|(taken, _)| *taken = true).is_some()
    }
}

impl State {
    /// Follows every change.
    pub fn place(&mut self) {
        while let Some(step) = self
            .step_for_requests()
            .or_else(|| self.step_for_joining())
            .or_else(|| self.step_for_size())
        {
            match step {
                Step::Lend(turn, at) => self.lend(turn, at),
                Step::Start(setup) => self.start_isolate(setup),
                Step::Dismiss(at) => self.isolates[at].dismiss(),
                Step::Refuse(host, lease, reason) => self.refuse(host, lease, &reason),
                Step::Welcome(host) => self.welcome(host),
            }
        }
        let (next, slice) =
            (self.queue.in_order().next().map(|(_, it)| it), self.options.time_slice);
        for isolate in &self.isolates {
            let (Some(lease), Some(up)) = (&isolate.lease, &isolate.up) else { continue };
            let unpaid = ((up.at - isolate.born) * WORK_PER_START)
                .saturating_sub(isolate.idle_since - up.at);
            lease.limit(match next {
                _ if self.is_draining => Some(Duration::ZERO),
                Some(next) if !self.has(&next.setup) => Some(slice.max(unpaid)),
                next => next.map(|_| slice),
            });
        }
    }

    /// Acts on what has been heard, so that a status shows no request whose effects are yet to come.
    pub fn place_before_status(&mut self) {
        // A draining pool lends nothing more.
        if !self.is_draining {
            self.place();
        }
    }

    fn has_room(&self) -> bool {
        self.isolates.len() < self.options.isolates
    }

    /// Whether an isolate with this setup is up, or on its way.
    fn has(&self, setup: &Setup) -> bool {
        self.isolates.iter().any(|it| *it.setup == *setup && it.state() != Ending)
    }

    fn idle(&self) -> impl Iterator<Item = (usize, &PooledIsolate)> {
        self.isolates.iter().enumerate().filter(|(_, it)| it.state() == Idle)
    }

    fn step_for_requests(&self) -> Option<Step> {
        let mut promised = Promised(vec![false; self.isolates.len()]);
        let can_change = self.has_room() || self.idle().next().is_some();
        for (turn, request) in self.queue.in_order().take(self.options.isolates + LOOK_AHEAD) {
            let Request { setup, needs_fresh, .. } = request;
            // The one that worked last has the warmest caches, and the others can then grow idle.
            let suiting =
                self.idle().filter(|(_, it)| it.setup == *setup && (it.is_fresh || !needs_fresh));
            if let Some((at, _)) = suiting.max_by_key(|(_, it)| (!it.is_fresh, it.idle_since)) {
                return Some(Step::Lend(turn, at));
            }
            if promised.take(&self.isolates, |it| it.state() == Starting && it.setup == *setup) {
                continue;
            }
            match self.outage(setup) {
                Some(_) if self.has(setup) && !needs_fresh => continue,
                Some(reason) => {
                    return Some(Step::Refuse(request.host, Some(request.number), reason));
                }
                None if !can_change => return None,
                None if self.has_room() => return Some(Step::Start(setup.clone())),
                None if promised.take(&self.isolates, |it| it.state() == Ending) => continue,
                None => {}
            }
            let (at, oldest) = self.idle().min_by_key(|(_, it)| it.idle_since)?;
            let waited = self.now - request.asked_at.min(oldest.idle_since);
            if *needs_fresh || !self.has(setup) || waited >= SETUP_PATIENCE {
                return Some(Step::Dismiss(at));
            }
        }
        None
    }

    /// A host's start waits for an isolate's, and not for other hosts' tasks.
    fn step_for_joining(&self) -> Option<Step> {
        let mut promised = Promised(vec![false; self.isolates.len()]);
        let mut seen = Vec::new();
        for &id in &self.joining {
            let (setup, _) = self.hosts[id].joined.as_ref().expect("it has joined");
            if setup.has_started() {
                return Some(Step::Welcome(id));
            } else if seen.contains(&setup) {
                continue;
            }
            seen.push(setup);
            if self.has(setup) {
                continue;
            }
            let is_failing = |it: &PooledIsolate| it.setup == *setup && it.up.is_none();
            let oldest = self.idle().min_by_key(|(_, it)| it.idle_since);
            return Some(match (self.outage(setup), oldest) {
                (Some(reason), _) => Step::Refuse(id, None, reason),
                _ if self.isolates.iter().any(is_failing) => continue,
                _ if self.has_room() => Step::Start(setup.clone()),
                _ if promised.take(&self.isolates, |it| it.state() == Ending) => continue,
                (None, Some((at, _))) => Step::Dismiss(at),
                (None, None) => Step::Welcome(id),
            });
        }
        None
    }

    fn staying(&self) -> usize {
        self.isolates.iter().filter(|it| it.state() != Ending).count()
    }

    fn step_for_size(&self) -> Option<Step> {
        if self.is_draining {
            return self
                .isolates
                .iter()
                .position(|it| !matches!(it.state(), Lent | Ending))
                .map(Step::Dismiss);
        }
        match self.next_resize()? {
            (Duration::ZERO, step) => Some(step),
            _ => None,
        }
    }

    /// The next start of a warm isolate or exit of an idle one, and the time until it is due.
    fn next_resize(&self) -> Option<(Duration, Step)> {
        if self.staying() > self.options.warm {
            let (at, oldest) = self.idle().min_by_key(|(_, it)| it.idle_since)?;
            return Some((
                self.options.idle_timeout.saturating_sub(self.now - oldest.idle_since),
                Step::Dismiss(at),
            ));
        }
        let setup = self
            .warm_setup
            .as_ref()
            .filter(|_| self.staying() < self.options.warm && self.has_room())?;
        let pause = self.warm_back_off.left(self.now).max(setup.back_off.get().left(self.now));
        Some((pause.unwrap_or_default(), Step::Start(setup.clone())))
    }

    /// When [`State::place`] has something to do, if nothing happens before.
    pub fn until_resize(&self) -> Option<Duration> {
        self.next_resize().filter(|_| !self.is_draining).map(|(time, _)| time)
    }

    fn lend(&mut self, turn: Turn, at: usize) {
        let (id, number) = self.queue.get(turn).map(|it| (it.host, it.number)).expect("it waits");
        let (isolate, host) = (&mut self.isolates[at], self.hosts.get_mut(id).expect("it waits"));
        let (_, needs) = host.joined.as_mut().expect("it has joined");
        if let Err(error) = isolate.limit_files(needs.file_limit) {
            return self.refuse(
                id,
                Some(number),
                &format!("the isolate cannot be held to limits: {error}"),
            );
        }
        let up = isolate.up.as_ref().expect("it is idle");
        if let Err(reason) = up.introduction.check(needs.identity.as_deref(), needs.sandbox) {
            return self.refuse(
                id,
                Some(number),
                &format!("the pool's isolate does not suit: {reason}"),
            );
        }
        needs.identity.get_or_insert_with(|| up.introduction.identity.clone());
        self.queue.count_service();
        let request = self.withdraw(id, number).expect("it waits");
        let waited = (self.now - request.asked_at).as_nanos() as u64;
        let isolate = &self.isolates[at];
        let up = isolate.up.as_ref().expect("it is idle");
        let granted = ToHost::Granted {
            lease: number,
            isolate: isolate.number,
            pid: isolate.pid(),
            folder: up.folder,
            introduction: up.introduction.clone(),
        };
        if !self.tell(id, &granted, &up.gauge_files.each_ref().map(AsFd::as_fd)) {
            return;
        }
        let isolate = &mut self.isolates[at];
        // If it is not dying already, it is lost to the pool, and its death sends the host on.
        if isolate
            .socket
            .send(
                &ToIsolate::Lease {}.encode(),
                &Vec::from_iter(request.fds.iter().map(AsFd::as_fd)),
            )
            .is_err()
        {
            isolate.supervised.note_exiting();
        }
        self.warm_setup = Some(request.setup.clone());
        isolate.lease = Some(Lease::new(request, os::now()));
        isolate.is_fresh = false;
        isolate.idle_since = self.now;
        let counts = &mut self.counts;
        counts.leases += 1;
        counts.total_wait_ns = counts.total_wait_ns.saturating_add(waited);
        counts.longest_wait_ns = counts.longest_wait_ns.max(waited);
    }
}
