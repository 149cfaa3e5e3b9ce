//! Random histories of the scheduler, against isolates that are only data.
//!
//! An isolate claims, reports and dies at any time, and dispatch hears of that later. After each step,
//! no task is lost or run twice and nobody idles while work waits. Priorities are checked at each claim.

use super::{OfferSlots, Queued, Scheduler};
use crate::client::model::Status;
use isojit_process::Limits;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

thread_local!(static SERIAL: Cell<u64> = const { Cell::new(0) });

#[derive(Default)]
struct Isolate {
    /// The slot and the task of each open offer, by its serial.
    open: BTreeMap<u64, (usize, u64)>,
    /// The slots that dispatch has not yet heard to be copied, by their tasks.
    being_read: BTreeMap<u64, usize>,
    working_on: Option<(u64, u64)>,
    cancelled: u64,
    unheard: VecDeque<Message>,
    is_leaving: bool,
}

enum Message {
    Started(u64),
    Ended(u64),
}

type Handle = Rc<RefCell<Isolate>>;

impl OfferSlots for Handle {
    type Payload = u64;

    fn offer(&self, slot: usize, task: &Queued<u64>) -> u64 {
        let mut isolate = self.borrow_mut();
        let in_use = isolate.open.values().map(|it| &it.0).chain(isolate.being_read.values());
        assert!(
            slot < isojit_channel::SLOTS
                && !{ in_use }.any(|&it| it == slot)
                && !isolate.is_leaving
        );
        SERIAL.set(SERIAL.get() + 1);
        isolate.open.insert(SERIAL.get(), (slot, task.payload));
        SERIAL.get()
    }

    fn withdraw(&self, _: usize, serial: u64) -> bool {
        self.borrow_mut().open.remove(&serial).is_some()
    }

    fn is_open(&self, _: usize, serial: u64) -> bool {
        self.borrow().open.contains_key(&serial)
    }

    fn cancel(&self, serial: u64) {
        self.borrow_mut().cancelled = serial;
    }

    fn takes_work(&self) -> bool {
        !self.borrow().is_leaving
    }
}

struct World {
    random: fastrand::Rng,
    scheduler: Scheduler<Handle>,
    tasks: Vec<Arc<Status>>,
    /// Submitted, and neither claimed nor dequeued.
    waiting: BTreeSet<u64>,
    retried: BTreeSet<u64>,
    ended: BTreeSet<u64>,
}

impl World {
    fn queue(&mut self, id: u64, retry_on: Option<usize>) {
        assert!(self.waiting.insert(id));
        self.scheduler.enqueue(Queued {
            status: self.tasks[id as usize].clone(),
            retry_on,
            payload: id,
        });
    }

    fn submit(&mut self) {
        let id = self.tasks.len() as u64;
        self.tasks.push(Status::new(id, self.random.i32(0..4), Limits::default()).into());
        self.queue(id, None);
    }

    fn any_task(&mut self) -> Option<Arc<Status>> {
        let recent = &self.tasks[self.tasks.len().saturating_sub(30)..];
        self.random.choice(recent).cloned()
    }

    fn cancel(&mut self) {
        let Some(status) = self.any_task().filter(|it| self.scheduler.cancel(it)) else { return };
        for isolate in self.scheduler.isolates.iter().filter_map(|it| it.isolate()) {
            let isolate = isolate.borrow();
            let own = isolate.working_on.filter(|(_, id)| *id == status.id);
            assert!(own.is_none_or(|(serial, _)| serial == isolate.cancelled), "a cancel was lost");
        }
    }

    fn set_priority(&mut self) {
        let Some(status) = self.any_task() else { return };
        let may = self.waiting.contains(&status.id) && !self.retried.contains(&status.id);
        assert_eq!(self.scheduler.set_priority(&status, self.random.i32(0..4)), may);
    }

    /// The isolate ends its task, or claims the next.
    fn work(&mut self, handle: &Handle) {
        let mut isolate = handle.borrow_mut();
        if let Some((_, id)) = isolate.working_on.take() {
            return isolate.unheard.push_back(Message::Ended(id));
        }
        let Some((serial, (slot, id))) = isolate.open.pop_first() else { return };
        assert!(self.waiting.remove(&id), "task {id} ran twice");
        // Others may wait in other isolates' slots. With one isolate, the order is exact.
        let rank = |id: u64| super::isolate::rank_of(&self.tasks[id as usize]);
        let mut own = isolate.open.values().map(|it| it.1);
        assert!(self.retried.contains(&id) || own.all(|other| rank(id) < rank(other)));
        if self.scheduler.isolates.len() == 1 && !self.retried.contains(&id) {
            assert!(self.waiting.iter().all(|&other| rank(id) < rank(other)), "task {id} overtook");
        }
        isolate.being_read.insert(id, slot);
        isolate.working_on = Some((serial, id));
        isolate.unheard.push_back(Message::Started(id));
    }

    fn end(&mut self, index: usize, id: u64, may_retry: bool) {
        self.scheduler.end(index);
        if may_retry && self.retried.insert(id) {
            self.queue(id, Some(index));
        } else {
            self.tasks[id as usize].settle();
            assert!(self.ended.insert(id), "task {id} ended twice");
        }
    }

    fn hear(&mut self, index: usize, handle: &Handle) -> bool {
        let message = handle.borrow_mut().unheard.pop_front();
        match message {
            None => return false,
            Some(Message::Started(id)) => {
                handle.borrow_mut().being_read.remove(&id);
                assert!(self.scheduler.begin(index, |&offered| offered == id).is_some());
            }
            Some(Message::Ended(id)) => self.end(index, id, false),
        }
        true
    }

    fn die(&mut self, index: usize, handle: &Handle) {
        let mut isolate = handle.borrow_mut();
        isolate.is_leaving = true;
        // It may not have lived to report its claim.
        let unreported = self.random.bool()
            && isolate.unheard.pop_back_if(|it| matches!(it, Message::Started(_))).is_some();
        let working_on = isolate.working_on.map(|(_, id)| id);
        drop(isolate);
        while self.hear(index, handle) {}
        let claimed = self.scheduler.remove_dead(index).map(|claim| claim.task.payload);
        assert_eq!(claimed, working_on.filter(|_| unreported));
        self.settle();
        let may_retry = self.random.bool();
        working_on.into_iter().for_each(|id| self.end(index, id, may_retry));
    }

    /// What follows every change.
    fn settle(&mut self) {
        self.scheduler.refill(|_| {});
        for dequeued in self.scheduler.dequeued.drain(..) {
            assert!(dequeued.task.status.is_cancelled());
            self.waiting.remove(&dequeued.task.payload);
            assert!(self.ended.insert(dequeued.task.payload));
        }
    }

    fn check(&self) {
        let schedules = &self.scheduler.isolates;
        let isolates = || schedules.iter().filter_map(|it| it.isolate()).map(|it| it.borrow());
        let unheard: usize = isolates().map(|it| it.being_read.len()).sum();
        assert_eq!(self.scheduler.waiting(), self.waiting.len() + unheard, "a task was lost");
        if schedules.iter().any(|it| it.load() == 0 && it.takes_work()) {
            // Each task that waits is then the very next of some isolate, or a retry.
            let next: Vec<_> = (schedules.iter().filter(|it| it.running.is_none()))
                .filter_map(|it| Some(it.offers.front()?.task.payload))
                .collect();
            assert!(self.waiting.iter().all(|id| next.contains(id) || self.retried.contains(id)));
        }
    }

    fn step(&mut self, is_draining: bool) {
        let index = self.random.usize(..self.scheduler.isolates.len());
        let isolate = self.scheduler.isolates[index].isolate().cloned();
        match (self.random.u8(if is_draining { 40.. } else { 0.. }), isolate) {
            (0..25, _) => self.submit(),
            (25..30, _) => self.cancel(),
            (30..37, _) => self.set_priority(),
            (37..40, Some(isolate)) => self.die(index, &isolate),
            (40..140, Some(isolate)) => self.work(&isolate),
            (_, Some(isolate)) => _ = self.hear(index, &isolate),
            (_, None) => self.scheduler.spares.push(Handle::default()),
        }
        self.settle();
        self.check();
    }
}

#[test]
fn no_task_is_lost_or_run_twice_or_overtaken_and_nobody_idles() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let scheduler = Scheduler::new(random.usize(1..5));
        let (tasks, waiting, retried, ended) = Default::default();
        let mut world = World { random, scheduler, tasks, waiting, retried, ended };
        println!("seed {seed}");
        for _ in 0..20 {
            // A burst fills every slot.
            for _ in 0..world.random.usize(..40) {
                world.submit();
                world.settle();
            }
            (0..200).for_each(|_| world.step(false));
        }
        (0..10_000).for_each(|_| world.step(true));
        assert_eq!(world.ended.len(), world.tasks.len());
    }
}
