//! A lane: the place of one isolate, and the tasks that are offered to it or run in it.

use super::config::Config;
use super::evidence::Retry;
use super::link::Link;
use super::status::Status;
use super::work::Work;
use crate::protocol::{self, wants};
use isojit_channel::SLOTS;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Smaller runs first: higher priority, then the earlier id.
pub(super) type Rank = (Reverse<i32>, u64);

pub(super) fn rank_of(status: &Status) -> Rank {
    // Relaxed: under the scheduler's lock.
    (Reverse(status.priority.load(Ordering::Relaxed)), status.id)
}

/// A task that waits for an attempt.
pub(super) struct Waiting {
    pub work: Arc<Work>,
    pub retry: Option<Box<Retry>>,
}

impl Waiting {
    pub fn attempt(&self) -> u32 {
        if self.retry.is_some() { 2 } else { 1 }
    }

    pub fn rank(&self) -> Rank {
        if self.retry.is_some() { (Reverse(i32::MAX), 0) } else { rank_of(self.work.status()) }
    }
}

pub(super) struct Offer {
    pub serial: u64,
    slot: usize,
    pub waiting: Waiting,
}

#[derive(Default)]
pub(super) struct Lane {
    pub link: Option<Arc<Link>>,
    /// Oldest first. The isolate may have claimed some without dispatch having heard yet.
    pub offers: VecDeque<Offer>,
    /// The attempt that dispatch has heard begin and not end, with its offer's serial.
    pub running: Option<(u64, Arc<Status>)>,
    /// Goes to the lane's next isolate before anything else.
    pub retry: Option<Waiting>,
    /// Its isolate is dead, and whether a retry needs the next one is yet to be decided.
    pub held: bool,
    /// The attempts that this link has begun.
    pub begun: u64,
    /// The running task is a long one, so others should not wait behind it.
    pub stalled: bool,
}

impl Lane {
    pub fn load(&self) -> usize {
        self.offers.len() + usize::from(self.running.is_some())
    }

    pub fn takes_work(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.takes_work())
    }

    pub fn has_room(&self) -> bool {
        self.offers.len() < SLOTS && !self.stalled && self.retry.is_none() && self.takes_work()
    }

    pub fn offer(&mut self, waiting: Waiting, config: &Config) {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
        // Relaxed: the scheduler's lock orders one lane's serials.
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        let taken = self.offers.iter().fold(0u32, |taken, offer| taken | 1 << offer.slot);
        let slot = taken.trailing_ones() as usize;
        let (work, attempt) = (&waiting.work, waiting.attempt());
        let extras = match waiting.retry {
            Some(_) => wants::DUMPS | wants::DIAGNOSTICS | wants::EXPANSIONS,
            None if config.dumps.covers(&work.name) => wants::DUMPS,
            None if config.records() => wants::PROFILE_COPIES,
            None => 0,
        };
        let record = protocol::Offer {
            context: work.context.to_bits(),
            id: work.status().id,
            name_length: work.name.len() as u64,
            request_length: work.request.len() as u64,
            memory_limit: work.status().limits.memory.unwrap_or(0),
            tier: work.tier,
            attempt,
            wants: work.wants | extras,
            fault: config.fault_for(&work.name, attempt).map_or(0, |fault| fault as u32),
        };
        let (name, request) = if record.is_whole() {
            (work.name.as_bytes(), &work.request[..])
        } else {
            Default::default()
        };
        let control = &self.link.as_ref().expect("a lane with room has a link").control;
        control.offer(slot, serial, &[bytemuck::bytes_of(&record), name].concat(), request);
        control.wake();
        self.offers.push_back(Offer { serial, slot, waiting });
    }

    pub fn is_open(&self, offer: &Offer) -> bool {
        self.link.as_ref().is_some_and(|link| link.control.is_open(offer.slot, offer.serial))
    }

    /// The unclaimed offers that have something ahead of them.
    pub fn queued_behind(&self) -> impl Iterator<Item = &Offer> {
        self.offers
            .iter()
            .skip(usize::from(self.running.is_none()))
            .filter(|offer| self.is_open(offer))
    }

    /// Takes back the offer at `index`, unless the isolate has claimed it.
    pub fn withdraw(&mut self, index: usize) -> Option<Waiting> {
        let offer = self.offers.get(index)?;
        let withdrawn = self.link.as_ref()?.control.withdraw(offer.slot, offer.serial);
        withdrawn.then(|| self.offers.remove(index))?.map(|offer| offer.waiting)
    }

    /// What the isolate works on, as far as the slots tell: its latest claim.
    pub fn current(&self) -> Option<(u64, &Arc<Status>)> {
        let claimed = self.offers.iter().take_while(|offer| !self.is_open(offer)).last();
        let running = self.running.as_ref().map(|(serial, status)| (*serial, status));
        claimed.map(|offer| (offer.serial, offer.waiting.work.status())).or(running)
    }

    /// Passes a cancel on to the isolate, if it has claimed the task.
    pub fn signal_cancel(&self) {
        if let (Some(link), Some((serial, status))) = (&self.link, self.current())
            && status.is_cancelled()
        {
            link.control.cancel(serial);
        }
    }
}
