//! The right to use an isolate. A proxy should send no more streams than there are, but each of its replicas
//! counts by itself, and a host may have no proxy.

use parking_lot::Mutex;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::{Notify, oneshot};

/// Smaller goes first: the higher priority, and then the earlier stream.
type Rank = (Reverse<i32>, u64);

#[derive(Default)]
struct Queue {
    busy: usize,
    waiting: BTreeMap<Rank, oneshot::Sender<()>>,
    last_number: u64,
    is_closed: bool,
}

pub struct Slots {
    pub count: usize,
    most_waiting: usize,
    queue: Mutex<Queue>,
    freed: Notify,
}

/// A place in the queue, and then a slot. Dropping it gives up either.
pub struct Slot {
    slots: Arc<Slots>,
    rank: Rank,
}

const DRAINING: &str = "the worker is draining";

impl Slots {
    pub fn new(count: usize, most_waiting: usize) -> Self {
        Self { count, most_waiting, queue: Mutex::default(), freed: Notify::new() }
    }

    /// The error is why there will be none.
    pub async fn take(self: &Arc<Self>, priority: i32) -> Result<Slot, &'static str> {
        let (granted, turn) = oneshot::channel();
        let slot = {
            let mut queue = self.queue.lock();
            if queue.is_closed {
                return Err(DRAINING);
            } else if queue.busy == self.count && queue.waiting.len() >= self.most_waiting {
                return Err("too many streams wait at the worker");
            }
            queue.last_number += 1;
            let rank = (Reverse(priority), queue.last_number);
            queue.waiting.insert(rank, granted);
            self.grant(&mut queue);
            Slot { slots: self.clone(), rank }
        };
        let _ = turn.await;
        if self.is_closed() { Err(DRAINING) } else { Ok(slot) }
    }

    /// Once it is closed, all are let go, to find that out.
    fn grant(&self, queue: &mut Queue) {
        while (queue.busy < self.count || queue.is_closed)
            && let Some((_, granted)) = queue.waiting.pop_first()
        {
            queue.busy += 1;
            let _ = granted.send(());
        }
    }

    pub fn close(&self) {
        let mut queue = self.queue.lock();
        queue.is_closed = true;
        self.grant(&mut queue);
    }

    pub fn is_closed(&self) -> bool {
        self.queue.lock().is_closed
    }

    pub fn busy(&self) -> usize {
        self.queue.lock().busy
    }

    pub fn waiting(&self) -> usize {
        self.queue.lock().waiting.len()
    }

    pub async fn all_free(&self) {
        while self.busy() > 0 {
            self.freed.notified().await;
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut queue = self.slots.queue.lock();
        if queue.waiting.remove(&self.rank).is_none() {
            queue.busy -= 1;
            self.slots.grant(&mut queue);
            self.slots.freed.notify_one();
        }
    }
}
