//! The queue, and which isolate is offered what. All of it is behind one lock.
//!
//! An offered task is still queued: it goes back whenever something should run before it, or
//! another isolate would get to it sooner.

use super::DequeueReason;
use super::config::Config;
use super::lane::{Lane, Rank, Waiting, rank_of};
use super::link::Link;
use super::notes::{Note, Notes};
use super::status::Status;
use crate::{Error, ErrorKind};
use isojit_channel::os::now;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

#[derive(Default)]
pub(super) struct Scheduler {
    queue: BTreeMap<Rank, Waiting>,
    pub lanes: Vec<Lane>,
    /// Isolates that are up and have no lane yet.
    pub ready: Vec<Arc<Link>>,
    pub notes: Notes,
}

impl Scheduler {
    pub fn new(lanes: usize) -> Self {
        Self { lanes: (0..lanes).map(|_| Lane::default()).collect(), ..Self::default() }
    }

    /// The tasks that have not started.
    pub fn waiting(&self) -> usize {
        self.queue.len()
            + self
                .lanes
                .iter()
                .map(|lane| lane.offers.len() + lane.retry.iter().len())
                .sum::<usize>()
    }

    pub fn isolates_up(&self) -> usize {
        self.ready.len() + self.lanes.iter().filter(|lane| lane.takes_work()).count()
    }

    pub fn lane_of(&self, link: &Arc<Link>) -> Option<usize> {
        self.lanes
            .iter()
            .position(|lane| lane.link.as_ref().is_some_and(|held| Arc::ptr_eq(held, link)))
    }

    /// Whether dispatch has buried every isolate and delivered every note.
    pub fn is_spent(&self) -> bool {
        !self.notes.are_due() && self.lanes.iter().all(|lane| lane.link.is_none())
    }

    /// Queues a task, or puts one back in its place. Follow it with `refill`.
    pub fn enqueue(&mut self, waiting: Waiting) {
        if waiting.work.status().is_cancelled() {
            self.dequeue(waiting, DequeueReason::Cancelled, "the task was cancelled");
        } else if let Some(lane) = waiting.retry.as_ref().map(|retry| retry.lane) {
            match self.lanes[lane].retry {
                None => self.lanes[lane].retry = Some(waiting),
                // Only an isolate that breaks the protocol can fail two tasks.
                Some(_) => self.dequeue(
                    waiting,
                    DequeueReason::Unavailable,
                    "the next isolate already has a retry to run",
                ),
            }
        } else {
            self.queue.insert(waiting.rank(), waiting);
        }
    }

    fn dequeue(&mut self, waiting: Waiting, reason: DequeueReason, message: &str) {
        let kind = if reason == DequeueReason::Unavailable {
            ErrorKind::Unavailable
        } else {
            ErrorKind::Cancelled
        };
        waiting.work.status().settle();
        self.notes.push(Note::Dequeued {
            waiting,
            reason,
            error: Error::new(kind, message),
            time: now(),
        });
    }

    /// Takes a task out of the queue or off its slot, unless an isolate has claimed it.
    fn extract(&mut self, status: &Status) -> Option<Waiting> {
        self.queue.remove(&rank_of(status)).or_else(|| {
            self.lanes.iter_mut().find_map(|lane| {
                if let Some(retry) = lane.retry.take_if(|retry| retry.work.status().id == status.id)
                {
                    return Some(retry);
                }

                lane.withdraw(
                    lane.offers
                        .iter()
                        .position(|offer| offer.waiting.work.status().id == status.id)?,
                )
            })
        })
    }

    pub fn cancel(&mut self, status: &Status, config: &Config) -> bool {
        if !status.cancel() {
            return false;
        }
        match self.extract(status) {
            Some(waiting) => self.enqueue(waiting),
            None => self.lanes.iter().for_each(Lane::signal_cancel),
        }
        self.refill(config);
        true
    }

    pub fn set_priority(&mut self, status: &Status, priority: i32, config: &Config) -> bool {
        let is_retry =
            |waiting: &Waiting| waiting.retry.is_some() && waiting.work.status().id == status.id;
        if self.lanes.iter().any(|lane| {
            lane.offers.front().is_some_and(|offer| is_retry(&offer.waiting))
                || lane.retry.iter().any(is_retry)
        }) {
            return false;
        }
        let Some(waiting) = self.extract(status) else { return false };
        // Relaxed: under the scheduler's lock.
        status.priority.store(priority, Ordering::Relaxed);
        self.enqueue(waiting);
        self.refill(config);
        true
    }

    /// Dequeues every task that no isolate has claimed.
    pub fn dequeue_all(&mut self, reason: DequeueReason, message: &str) {
        for index in 0..self.lanes.len() {
            self.withdraw_all(index);
        }
        self.dequeue_retries(reason, message);
        for waiting in std::mem::take(&mut self.queue).into_values() {
            self.dequeue(waiting, reason, message);
        }
    }

    /// Gives up on the retries that wait for an isolate.
    pub fn dequeue_retries(&mut self, reason: DequeueReason, message: &str) {
        for index in 0..self.lanes.len() {
            if let Some(retry) = self.lanes[index].retry.take() {
                self.dequeue(retry, reason, message);
            }
        }
    }

    pub fn cancel_all(&mut self) {
        self.dequeue_all(DequeueReason::Shutdown, "the client shut down before the task started");
        for lane in &self.lanes {
            let claimed = lane.offers.iter().map(|offer| offer.waiting.work.status());
            for status in claimed.chain(lane.running.as_ref().map(|(_, status)| status)) {
                status.cancel();
            }
            lane.signal_cancel();
        }
    }

    pub fn withdraw_all(&mut self, lane: usize) {
        self.withdraw_while(lane, |_, _| true);
    }

    /// Takes offers back, youngest first, while `wanted` holds of a lane and its last offer's rank.
    fn withdraw_while(&mut self, index: usize, wanted: impl Fn(&Lane, Rank) -> bool) {
        loop {
            let lane = &mut self.lanes[index];
            if !lane.offers.back().is_some_and(|last| wanted(lane, last.waiting.rank())) {
                return;
            }
            let Some(waiting) = lane.withdraw(lane.offers.len() - 1) else { return };
            self.enqueue(waiting);
        }
    }

    /// Gives ready isolates to empty lanes, and tasks to isolates.
    pub fn refill(&mut self, config: &Config) {
        for lane in &mut self.lanes {
            if lane.link.is_none() && !lane.held {
                lane.link = self.ready.pop();
            }
            if lane.takes_work()
                && lane.load() == 0
                && let Some(retry) = lane.retry.take()
            {
                lane.offer(retry, config);
            }
        }
        let someone_idles = self.lanes.iter().any(|lane| lane.load() == 0 && lane.has_room());
        for index in 0..self.lanes.len() {
            if someone_idles {
                self.withdraw_while(index, |lane, _| lane.load() > 1);
            }
            if let Some(&best) = self.queue.keys().next() {
                self.withdraw_while(index, |_, rank| best < rank);
            }
        }
        while let Some(&rank) = self.queue.keys().next() {
            let Some(index) = self.lane_for(rank) else { break };
            let waiting = self.queue.remove(&rank).expect("just seen");
            self.lanes[index].offer(waiting, config);
        }
    }

    fn lane_for(&self, rank: Rank) -> Option<usize> {
        let open = self.lanes.iter().enumerate().filter(|(_, lane)| lane.has_room());
        let (index, lane) = open.min_by_key(|(_, lane)| lane.load())?;
        // If this isolate comes free first, it must get the more urgent task that waits elsewhere.
        let overtakes = |(other, lane): (usize, &Lane)| {
            other != index
                && lane.queued_behind().next().is_some_and(|offer| offer.waiting.rank().0 < rank.0)
        };
        (lane.load() == 0 || !self.lanes.iter().enumerate().any(overtakes)).then_some(index)
    }

    /// The isolate says that it has begun the task with this context handle.
    pub fn begin(&mut self, index: usize, context: u64) -> Option<(u64, Waiting)> {
        let lane = &mut self.lanes[index];
        let offer =
            lane.offers.pop_front_if(|offer| offer.waiting.work.context.to_bits() == context)?;
        lane.running = Some((offer.serial, offer.waiting.work.status().clone()));
        lane.begun += 1;
        Some((offer.serial, offer.waiting))
    }

    pub fn end(&mut self, index: usize) {
        let lane = &mut self.lanes[index];
        (lane.running, lane.stalled, lane.held) = (None, false, false);
    }

    /// Empties the lane of a dead isolate. Its offers keep their places, but for one that it
    /// claimed and did not live to report, which is returned.
    pub fn vacate(&mut self, index: usize) -> Option<(u64, Waiting)> {
        let mut lane = std::mem::take(&mut self.lanes[index]);
        let blamed =
            lane.running.is_none() && lane.offers.front().is_some_and(|offer| !lane.is_open(offer));
        let victim = blamed.then(|| lane.offers.pop_front()).flatten();
        self.lanes[index].held = lane.running.is_some() || victim.is_some();
        self.lanes[index].retry = lane.retry;
        for offer in lane.offers {
            self.enqueue(offer.waiting);
        }
        victim.map(|offer| (offer.serial, offer.waiting))
    }
}
