//! How a pool's owner reaches its thread.

use crate::status::PoolStatus;
use isojit_channel::{Notifier, lock};
use std::cell::Cell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

thread_local! {
    /// The address of the orders that this thread obeys.
    static OBEYED: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
struct Open {
    drain: Option<Duration>,
    wants_status: bool,
    status: PoolStatus,
    has_ended: bool,
}

pub struct Orders {
    notifier: Notifier,
    open: Mutex<Open>,
    answered: Condvar,
}

impl Orders {
    pub fn new() -> io::Result<Self> {
        Ok(Self { notifier: Notifier::new()?, open: Mutex::default(), answered: Condvar::new() })
    }

    /// `None` once the thread has ended.
    pub fn status(&self) -> Option<PoolStatus> {
        let mut open = lock(&self.open);
        open.wants_status = true;
        self.notifier.notify();
        let open = self.answered.wait_while(open, |open| open.wants_status && !open.has_ended);
        let open = open.unwrap_or_else(PoisonError::into_inner);
        (!open.has_ended).then(|| open.status.clone())
    }

    pub fn drain(&self, time: Duration) {
        let drain = &mut lock(&self.open).drain;
        *drain = Some(drain.map_or(time, |earlier| earlier.min(time)));
        self.notifier.notify();
    }

    pub fn obey_here(&self) {
        OBEYED.set(std::ptr::from_ref(self).addr());
    }

    pub fn are_obeyed_here(&self) -> bool {
        OBEYED.get() == std::ptr::from_ref(self).addr()
    }

    /// Answers whoever wants the status, and gives the time for a drain that has been ordered.
    pub fn take(&self, status: impl FnOnce() -> PoolStatus) -> Option<Duration> {
        self.notifier.clear();
        let mut open = lock(&self.open);
        if std::mem::take(&mut open.wants_status) {
            open.status = status();
            self.answered.notify_all();
        }
        open.drain.take()
    }

    pub fn close(&self) {
        lock(&self.open).has_ended = true;
        self.answered.notify_all();
    }
}

impl AsFd for Orders {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.notifier.as_fd()
    }
}
