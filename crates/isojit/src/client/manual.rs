//! Dispatch on the host's own threads, one at a time.

use super::callbacks::dispatching;
use super::dispatcher::Dispatcher;
use super::doorway::Doorway;
use super::shared::{Shared, State};
use crate::lock;
use isojit_channel::{PollerGroup, wait_readable};
use std::cell::RefCell;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

thread_local! {
    /// Clients that were dropped inside a callback on this thread, and that nobody will poll again.
    static ORPHANS: RefCell<Vec<Arc<Shared>>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn orphan(shared: Arc<Shared>) {
    let _ = ORPHANS.try_with(|orphans| orphans.borrow_mut().push(shared));
}

/// Called whenever this thread is out of callbacks again.
pub(super) fn wind_down_orphans() {
    ORPHANS.try_with(RefCell::take).into_iter().flatten().for_each(|shared| shared.wind_down());
}

pub(super) struct Manual {
    pub descriptor: PollerGroup,
    /// Only the thread that set `State::driven` takes this lock.
    dispatchers: Mutex<Vec<Dispatcher>>,
}

impl Manual {
    pub fn new(doorways: &[Doorway]) -> io::Result<Self> {
        Ok(Self {
            descriptor: PollerGroup::new(doorways.iter().map(|doorway| &*doorway.poller))?,
            dispatchers: Mutex::new((0..doorways.len()).map(Dispatcher::new).collect()),
        })
    }

    /// Waits up to `timeout` for something to do, and gives each lane a turn. Nobody else may be driving.
    pub fn drive(
        &self,
        shared: &Shared,
        mut state: MutexGuard<'_, State>,
        timeout: Option<Duration>,
    ) {
        state.driven = true;
        drop(state);
        if timeout != Some(Duration::ZERO) {
            wait_readable(&[self.descriptor.as_fd()], timeout);
        }
        for (dispatcher, doorway) in lock(&self.dispatchers).iter_mut().zip(&shared.doorways) {
            doorway.poller.clear();
            if !dispatching(|| dispatcher.turn(shared)) {
                doorway.poller.wake();
            }
        }
        shared.change(|state| state.driven = false);
        wind_down_orphans();
    }
}
