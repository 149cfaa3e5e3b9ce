//! The tasks that one isolate is offered or runs. Its replacement takes over the record.

use crate::client::model::Status;
use isojit_channel::SLOTS;
use isojit_process::Limits;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

/// An isolate, as the scheduler sees it: slots in which it is offered tasks. It claims the oldest open
/// offer whenever it is free, without asking.
pub trait OfferSlots: Clone {
    /// What the scheduler carries for a task and does not look at.
    type Payload;

    /// Opens an offer in a free slot, and gives its serial number. Those rise.
    fn offer(&self, slot: usize, task: &Queued<Self::Payload>) -> u64;
    /// Takes an offer back, unless the isolate has claimed it.
    fn withdraw(&self, slot: usize, serial: u64) -> bool;
    fn is_open(&self, slot: usize, serial: u64) -> bool;
    /// Asks the isolate to give up the offer that it has claimed.
    fn cancel(&self, serial: u64);
    /// False once it is leaving or dead.
    fn takes_work(&self) -> bool;
}

/// Smaller runs first: higher priority, then the earlier id.
pub type Rank = (Reverse<i32>, u64);

pub fn rank_of(status: &Status) -> Rank {
    (Reverse(status.priority()), status.id)
}

/// A task that waits for an attempt.
pub struct Queued<P> {
    pub status: Arc<Status>,
    /// A retry needs a fresh isolate, so it waits for the replacement of the one with this index.
    pub retry_on: Option<usize>,
    pub payload: P,
}

impl<P> Queued<P> {
    pub fn rank(&self) -> Rank {
        if self.retry_on.is_some() { (Reverse(i32::MAX), 0) } else { rank_of(&self.status) }
    }
}

/// A task that an isolate has claimed, and the serial of that offer.
pub struct Claim<P> {
    pub serial: u64,
    pub task: Queued<P>,
}

pub struct Offer<P> {
    pub serial: u64,
    slot: usize,
    pub task: Queued<P>,
}

pub enum Occupant<S> {
    Isolate(S),
    /// The next isolate that is ready can come.
    Wanted,
    /// The last one died in a task. The next waits until it is known whether a retry needs it.
    AfterFailure,
}

pub struct IsolateSchedule<S: OfferSlots> {
    pub occupant: Occupant<S>,
    /// Oldest first. The isolate may have claimed some without dispatch having heard yet.
    pub offers: VecDeque<Offer<S::Payload>>,
    /// The attempt that dispatch has heard begin and not end, with its offer's serial.
    pub running: Option<(u64, Arc<Status>)>,
    /// The attempt before that. Its compiler may go on working after it has reported.
    pub ended: Option<(u64, Limits)>,
    /// Goes to the next isolate before anything else.
    pub retry: Option<Queued<S::Payload>>,
    /// By the present isolate.
    pub attempts_begun: u64,
    /// Its task is a long one, so others should not wait behind it.
    pub is_in_long_task: bool,
}

impl<S: OfferSlots> IsolateSchedule<S> {
    pub fn new() -> Self {
        Self {
            occupant: Occupant::Wanted,
            offers: VecDeque::new(),
            running: None,
            ended: None,
            retry: None,
            attempts_begun: 0,
            is_in_long_task: false,
        }
    }

    pub fn isolate(&self) -> Option<&S> {
        if let Occupant::Isolate(isolate) = &self.occupant { Some(isolate) } else { None }
    }

    pub fn load(&self) -> usize {
        self.offers.len() + usize::from(self.running.is_some())
    }

    pub fn takes_work(&self) -> bool {
        self.isolate().is_some_and(S::takes_work)
    }

    pub fn has_room(&self) -> bool {
        self.offers.len() < SLOTS
            && !self.is_in_long_task
            && self.retry.is_none()
            && self.takes_work()
    }

    pub fn offer(&mut self, task: Queued<S::Payload>) {
        let taken = self.offers.iter().fold(0u32, |taken, offer| taken | 1 << offer.slot);
        let slot = taken.trailing_ones() as usize;
        let serial = self.isolate().expect("only an isolate has room").offer(slot, &task);
        self.offers.push_back(Offer { serial, slot, task });
    }

    pub fn is_open(&self, offer: &Offer<S::Payload>) -> bool {
        self.isolate().is_some_and(|isolate| isolate.is_open(offer.slot, offer.serial))
    }

    /// The first unclaimed offer that has another task ahead of it.
    pub fn first_behind(&self) -> Option<&Offer<S::Payload>> {
        self.offers
            .iter()
            .skip(usize::from(self.running.is_none()))
            .find(|offer| self.is_open(offer))
    }

    /// Takes back the offer at `position`, unless the isolate has claimed it.
    pub fn withdraw(&mut self, position: usize) -> Option<Queued<S::Payload>> {
        let offer = self.offers.get(position)?;
        let withdrawn = self.isolate()?.withdraw(offer.slot, offer.serial);
        withdrawn.then(|| self.offers.remove(position))?.map(|offer| offer.task)
    }

    /// Takes a task that waits for this isolate, unless that has claimed it.
    pub fn extract(&mut self, id: u64) -> Option<Queued<S::Payload>> {
        self.retry.take_if(|retry| retry.status.id == id).or_else(|| {
            self.withdraw(self.offers.iter().position(|offer| offer.task.status.id == id)?)
        })
    }

    /// The retry that waits for this isolate or is offered to it.
    pub fn any_retry(&self) -> Option<&Queued<S::Payload>> {
        let offered = self.offers.front().map(|offer| &offer.task);
        self.retry.as_ref().or(offered.filter(|task| task.retry_on.is_some()))
    }

    /// What the isolate works on, as far as the slots tell: its latest claim.
    pub fn current(&self) -> Option<(u64, &Arc<Status>)> {
        let claimed = self.offers.iter().take_while(|offer| !self.is_open(offer)).last();
        let running = self.running.as_ref().map(|(serial, status)| (*serial, status));
        claimed.map(|offer| (offer.serial, &offer.task.status)).or(running)
    }

    /// Passes a cancel on to the isolate, if it has claimed the task.
    pub fn signal_cancel(&self) {
        if let (Some(isolate), Some((serial, status))) = (self.isolate(), self.current())
            && status.should_stop()
        {
            isolate.cancel(serial);
        }
    }
}
