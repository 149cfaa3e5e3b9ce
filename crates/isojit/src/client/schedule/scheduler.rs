//! The queue, and which isolate is offered what.
//!
//! An offered task is still queued: it goes back whenever something should run before it, or
//! another isolate would get to it sooner. Every change must be followed by [`Scheduler::refill`].

use super::isolate::{Claim, IsolateSchedule, Occupant, OfferSlots, Queued, Rank, rank_of};
use crate::client::model::{DequeueReason, Status};
use crate::{Error, ErrorKind};
use std::collections::BTreeMap;

/// A task that has left the queue without starting.
pub struct Dequeued<P> {
    pub task: Queued<P>,
    pub reason: DequeueReason,
    pub error: Error,
}

pub struct Scheduler<S: OfferSlots> {
    queue: BTreeMap<Rank, Queued<S::Payload>>,
    /// By their ids, the tasks that wait for inputs, or that the front stage holds. No isolate is offered them.
    pub held: BTreeMap<u64, Queued<S::Payload>>,
    /// By the isolates' indices.
    pub isolates: Vec<IsolateSchedule<S>>,
    /// Isolates that are up and have no index yet.
    pub spares: Vec<S>,
    /// For the caller to take, and to tell the host of.
    pub dequeued: Vec<Dequeued<S::Payload>>,
}

impl<S: OfferSlots> Scheduler<S> {
    pub fn new(isolates: usize) -> Self {
        let isolates = (0..isolates).map(|_| IsolateSchedule::new()).collect();
        let (queue, held, spares, dequeued) = Default::default();
        Self { queue, held, isolates, spares, dequeued }
    }

    /// The tasks that have not started.
    pub fn waiting(&self) -> usize {
        let offered = self.isolates.iter().map(|it| it.offers.len() + it.retry.iter().len());
        self.queue.len() + self.held.len() + offered.sum::<usize>()
    }

    /// An index with no isolate, if the tasks could keep one more busy and fewer than `most` work.
    pub fn vacancy(&self, most: usize) -> Option<usize> {
        let wanted = || {
            self.isolates
                .iter()
                .enumerate()
                .filter(|(_, it)| matches!(it.occupant, Occupant::Wanted))
        };
        let working = || self.isolates.iter().filter(|it| it.takes_work());
        // A compiler that has not returned from its last task is as busy as one that has a task.
        let held = working().map(|it| it.load().max(it.is_in_long_task.into()));
        let (working, tasks) = (working().count(), self.queue.len() + held.sum::<usize>());
        let for_retry = wanted().find(|(_, it)| it.retry.is_some());
        for_retry.or_else(|| wanted().find(|_| working < tasks.min(most))).map(|(index, _)| index)
    }

    /// Gives a vacant index to an isolate.
    pub fn occupy(&mut self, index: usize, isolate: S) {
        debug_assert!(matches!(self.isolates[index].occupant, Occupant::Wanted));
        self.isolates[index].occupant = Occupant::Isolate(isolate);
    }

    pub fn isolates_up(&self) -> usize {
        self.spares.len() + self.isolates.iter().filter(|it| it.takes_work()).count()
    }

    /// Queues a task, or puts one back in its place.
    pub fn enqueue(&mut self, task: Queued<S::Payload>) {
        match task.retry_on {
            _ if task.status.is_cancelled() => {
                self.dequeue(task, DequeueReason::Cancelled, "the task was cancelled")
            }
            None => _ = self.queue.insert(task.rank(), task),
            Some(index) if self.isolates[index].retry.is_none() => {
                self.isolates[index].retry = Some(task)
            }
            // Only an isolate that breaks the protocol can fail two tasks.
            Some(_) => {
                let message = "the next isolate already has a retry to run";
                self.dequeue(task, DequeueReason::Unavailable, message)
            }
        }
    }

    fn dequeue(&mut self, task: Queued<S::Payload>, reason: DequeueReason, message: &str) {
        let kind = match reason {
            DequeueReason::Unavailable => ErrorKind::Unavailable,
            _ => ErrorKind::Cancelled,
        };
        task.status.settle();
        self.dequeued.push(Dequeued { task, reason, error: Error::new(kind, message) });
    }

    /// Ends a held task that cannot have its inputs.
    pub fn fail_held(&mut self, id: u64, error: Error) {
        if let Some(task) = self.held.remove(&id) {
            task.status.settle();
            self.dequeued.push(Dequeued { task, reason: DequeueReason::Inputs, error });
        }
    }

    /// Of the most urgent task that has not started.
    pub fn top_priority(&self) -> Option<i32> {
        let offered = self.isolates.iter().flat_map(|it| &it.offers).map(|offer| &offer.task);
        let waiting = self.queue.values().take(1).chain(self.held.values()).chain(offered);
        waiting.map(|task| task.status.priority()).max()
    }

    /// Takes a task out of the queue or off its slot, unless an isolate has claimed it.
    fn extract(&mut self, status: &Status) -> Option<Queued<S::Payload>> {
        let queued = self.queue.remove(&rank_of(status)).or_else(|| self.held.remove(&status.id));
        queued.or_else(|| self.isolates.iter_mut().find_map(|it| it.extract(status.id)))
    }

    pub fn cancel(&mut self, status: &Status) -> bool {
        if !status.cancel() {
            return false;
        }
        match self.extract(status) {
            Some(task) => self.enqueue(task),
            None => self.isolates.iter().for_each(IsolateSchedule::signal_cancel),
        }
        true
    }

    /// False if the task has started. So has one that waits for its retry.
    pub fn set_priority(&mut self, status: &Status, priority: i32) -> bool {
        let mut retries = self.isolates.iter().filter_map(IsolateSchedule::any_retry);
        if retries.any(|retry| retry.status.id == status.id) {
            return false;
        }
        if self.held.contains_key(&status.id) {
            status.set_priority(priority);
            return true;
        }
        let Some(task) = self.extract(status) else { return false };
        status.set_priority(priority);
        self.enqueue(task);
        true
    }

    /// Dequeues every task that waits for an isolate.
    pub fn dequeue_all(&mut self, reason: DequeueReason, message: &str) {
        (0..self.isolates.len()).for_each(|index| self.withdraw_all(index));
        self.dequeue_retries(reason, message);
        for task in std::mem::take(&mut self.queue).into_values() {
            self.dequeue(task, reason, message);
        }
    }

    /// Gives up on the retries that wait for an isolate.
    pub fn dequeue_retries(&mut self, reason: DequeueReason, message: &str) {
        for index in 0..self.isolates.len() {
            if let Some(retry) = self.isolates[index].retry.take() {
                self.dequeue(retry, reason, message);
            }
        }
    }

    pub fn dequeue_held(&mut self, reason: DequeueReason, message: &str) {
        for task in std::mem::take(&mut self.held).into_values() {
            self.dequeue(task, reason, message);
        }
    }

    pub fn cancel_all(&mut self) {
        let message = "the client shut down before the task started";
        self.dequeue_all(DequeueReason::Shutdown, message);
        self.dequeue_held(DequeueReason::Shutdown, message);
        for isolate in &self.isolates {
            let claimed = isolate.offers.iter().map(|offer| &offer.task.status);
            for status in claimed.chain(isolate.running.as_ref().map(|(_, status)| status)) {
                status.shut_down();
            }
            isolate.signal_cancel();
        }
    }

    pub fn withdraw_all(&mut self, index: usize) {
        self.withdraw_while(index, |_, _| true);
    }

    /// Takes offers back, youngest first, while `wanted` holds of an isolate and its last offer's rank.
    fn withdraw_while(&mut self, index: usize, wanted: impl Fn(&IsolateSchedule<S>, Rank) -> bool) {
        loop {
            let isolate = &mut self.isolates[index];
            if !isolate.offers.back().is_some_and(|last| wanted(isolate, last.task.rank())) {
                return;
            }
            let Some(task) = isolate.withdraw(isolate.offers.len() - 1) else { return };
            self.enqueue(task);
        }
    }

    /// Gives free indices to spares, and tasks to isolates. `assigned` hears of each such index.
    pub fn refill(&mut self, mut assigned: impl FnMut(usize)) {
        for (index, isolate) in self.isolates.iter_mut().enumerate() {
            if let Occupant::Wanted = isolate.occupant
                && let Some(spare) = self.spares.pop()
            {
                isolate.occupant = Occupant::Isolate(spare);
                assigned(index);
            }
            if isolate.retry.is_some() && isolate.load() == 0 && isolate.takes_work() {
                let retry = isolate.retry.take().expect("just seen");
                isolate.offer(retry);
            }
        }
        if self.isolates.iter().any(|it| it.load() == 0 && it.has_room()) {
            for index in 0..self.isolates.len() {
                self.withdraw_while(index, |isolate, _| isolate.load() > 1);
            }
        }
        if let Some(&best) = self.queue.keys().next() {
            for index in 0..self.isolates.len() {
                self.withdraw_while(index, |_, rank| best < rank);
            }
        }
        while let Some(&rank) = self.queue.keys().next() {
            let Some(index) = self.isolate_for(rank) else { break };
            let task = self.queue.remove(&rank).expect("just seen");
            self.isolates[index].offer(task);
        }
    }

    fn isolate_for(&self, rank: Rank) -> Option<usize> {
        let open = self.isolates.iter().enumerate().filter(|(_, it)| it.has_room());
        let (index, chosen) = open.min_by_key(|(_, it)| it.load())?;
        // If this isolate comes free first, it must get the more urgent task that waits elsewhere.
        let overtakes = |(other, isolate): (usize, &IsolateSchedule<S>)| {
            other != index && isolate.first_behind().is_some_and(|it| it.task.rank().0 < rank.0)
        };
        (chosen.load() == 0 || !self.isolates.iter().enumerate().any(overtakes)).then_some(index)
    }

    /// The isolate says that it has begun a task, which must be its oldest offer.
    pub fn begin(
        &mut self,
        index: usize,
        is_the_task: impl FnOnce(&S::Payload) -> bool,
    ) -> Option<Claim<S::Payload>> {
        let isolate = &mut self.isolates[index];
        let offer = isolate.offers.pop_front_if(|offer| is_the_task(&offer.task.payload))?;
        isolate.running = Some((offer.serial, offer.task.status.clone()));
        isolate.attempts_begun += 1;
        Some(Claim { serial: offer.serial, task: offer.task })
    }

    /// The attempt that had begun is over, and so is the one that a dead isolate had claimed.
    pub fn end(&mut self, index: usize) {
        let isolate = &mut self.isolates[index];
        isolate.ended = isolate.running.take().map(|(serial, status)| (serial, status.limits));
        isolate.is_in_long_task = false;
        if let Occupant::AfterFailure = isolate.occupant {
            isolate.occupant = Occupant::Wanted;
        }
    }

    /// Removes a dead isolate. Its offers keep their places, but for one that it claimed and did not
    /// live to report, which is returned.
    pub fn remove_dead(&mut self, index: usize) -> Option<Claim<S::Payload>> {
        let mut dead = std::mem::replace(&mut self.isolates[index], IsolateSchedule::new());
        let had_claimed =
            dead.running.is_none() && dead.offers.front().is_some_and(|offer| !dead.is_open(offer));
        let claimed = had_claimed.then(|| dead.offers.pop_front()).flatten();
        if dead.running.is_some() || had_claimed {
            self.isolates[index].occupant = Occupant::AfterFailure;
        }
        self.isolates[index].retry = dead.retry;
        dead.offers.into_iter().for_each(|offer| self.enqueue(offer.task));
        claimed.map(|offer| Claim { serial: offer.serial, task: offer.task })
    }
}
