//! How a pool's owner reaches its thread.

use crate::status::PoolStatus;
use crossbeam_channel::{Receiver, Sender, unbounded};
use isojit_channel::Notifier;
use isojit_process::mailbox;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

pub enum Order {
    Status(mailbox::Sender<PoolStatus>),
    /// With the time that running tasks get.
    Drain(Duration),
}

pub struct Orders {
    sender: Sender<Order>,
    notifier: Arc<Notifier>,
}

/// The thread's end. Dropping it drops the orders that are left, which tells those who wait for them.
pub struct Inbox {
    receiver: Receiver<Order>,
    notifier: Arc<Notifier>,
}

pub fn orders() -> io::Result<(Orders, Inbox)> {
    let (sender, receiver) = unbounded();
    let notifier = Arc::new(Notifier::new()?);
    Ok((Orders { sender, notifier: notifier.clone() }, Inbox { receiver, notifier }))
}

impl Orders {
    /// Once the thread has ended, the order is dropped.
    pub fn give(&self, order: Order) {
        if self.sender.send(order).is_ok() {
            self.notifier.notify();
        }
    }
}

impl Inbox {
    pub fn take(&self) -> Vec<Order> {
        self.notifier.clear();
        self.receiver.try_iter().collect()
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.notifier.as_fd()
    }
}
