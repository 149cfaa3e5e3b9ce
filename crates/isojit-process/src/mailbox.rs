//! A queue that a host's threads can use. Waiting on a channel itself, or waking one who does, would leave a
//! handle in the thread for good, which leak checkers report. It would also begin by yielding the core, which
//! beside a busy process costs a whole time slice.

use crossbeam_channel::TryRecvError;
use isojit_channel::lock;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

#[derive(Default)]
struct Bell {
    /// The receiver has it from looking until it sleeps.
    looking: Mutex<()>,
    rung: Condvar,
}

struct Ringer(Arc<Bell>);

impl Ringer {
    fn ring(&self) {
        drop(lock(&self.0.looking));
        self.0.rung.notify_one();
    }
}

impl Drop for Ringer {
    fn drop(&mut self) {
        self.ring();
    }
}

/// The end that never waits.
pub struct Sender<T> {
    items: crossbeam_channel::Sender<T>,
    /// Last, so that the receiver wakes to find the sender gone.
    ringer: Ringer,
}

/// The other end.
pub struct Receiver<T> {
    items: crossbeam_channel::Receiver<T>,
    bell: Arc<Bell>,
}

/// It has no bound.
pub fn mailbox<T>() -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = crossbeam_channel::unbounded();
    let bell = Arc::<Bell>::default();
    (Sender { items: sender, ringer: Ringer(bell.clone()) }, Receiver { items: receiver, bell })
}

impl<T> Sender<T> {
    /// False if the receiver has gone.
    pub fn send(&self, item: T) -> bool {
        let is_sent = self.items.send(item).is_ok();
        self.ringer.ring();
        is_sent
    }

    /// How many items wait.
    pub fn waiting(&self) -> usize {
        self.items.len()
    }
}

impl<T> Receiver<T> {
    /// It is `None` after `timeout`, and once the sender has gone.
    pub fn receive(&self, timeout: Duration) -> Option<T> {
        let mut received = Err(TryRecvError::Empty);
        drop(self.bell.rung.wait_timeout_while(lock(&self.bell.looking), timeout, |()| {
            received = self.items.try_recv();
            matches!(received, Err(TryRecvError::Empty))
        }));
        received.ok()
    }

    /// Whether no item waits.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}
