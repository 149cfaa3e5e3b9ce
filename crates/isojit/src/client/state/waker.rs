//! How other threads reach a dispatcher.

use isojit_channel::Poller;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[repr(align(128))]
pub struct DispatcherWaker {
    pub poller: Arc<Poller>,
    /// Something in the client's state concerns the dispatcher.
    was_woken: AtomicBool,
    is_asleep: AtomicBool,
}

impl DispatcherWaker {
    pub fn new() -> io::Result<Self> {
        Ok(Self { poller: Poller::new()?.into(), was_woken: false.into(), is_asleep: true.into() })
    }

    pub fn wake(&self) {
        // Relaxed: what it concerns is behind the lock, and the wake-up orders the flag.
        self.was_woken.store(true, Ordering::Relaxed);
        self.poller.wake();
    }

    #[inline]
    pub fn was_woken(&self) -> bool {
        // Relaxed: as in `wake`.
        self.was_woken.load(Ordering::Relaxed)
    }

    /// The caller must then take the lock and look.
    pub fn clear(&self) {
        // Relaxed: the lock that follows orders it.
        self.was_woken.store(false, Ordering::Relaxed);
    }

    /// A hint at which dispatcher is free for pending callbacks.
    pub fn is_asleep(&self) -> bool {
        // Relaxed: if the chosen one is held up, the supervisor's next tick tries again.
        self.is_asleep.load(Ordering::Relaxed)
    }

    pub fn set_asleep(&self, is_asleep: bool) {
        // Relaxed: as in `is_asleep`.
        self.is_asleep.store(is_asleep, Ordering::Relaxed);
    }
}
