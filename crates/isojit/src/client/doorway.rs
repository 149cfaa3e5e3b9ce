//! What a lane's dispatcher shares with other threads, outside the lock.

use super::config::Config;
use crate::diagnostics::Dumper;
use isojit_channel::Poller;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

/// How to reach one lane's dispatcher.
#[repr(align(128))]
pub(super) struct Doorway {
    pub poller: Arc<Poller>,
    /// Something in the state concerns the dispatcher.
    attention: AtomicBool,
    /// It is not running, so it is the one to ask.
    pub resting: AtomicBool,
    /// The compiler handles of the event being delivered.
    pub handles: AtomicUsize,
    /// Only dispatch takes this lock.
    pub dumper: Mutex<Dumper>,
    pub dumps_lost: AtomicU64,
}

impl Doorway {
    pub fn new(config: &Config, lane: usize) -> io::Result<Self> {
        Ok(Self {
            poller: Poller::new()?.into(),
            attention: false.into(),
            resting: true.into(),
            handles: 0.into(),
            dumper: Dumper::new(&config.dumps, &config.ecid, lane).into(),
            dumps_lost: 0.into(),
        })
    }

    pub fn knock(&self) {
        // Relaxed: what it concerns is behind the lock, and the wake-up orders the flag.
        self.attention.store(true, Ordering::Relaxed);
        self.poller.wake();
    }

    #[inline]
    pub fn was_knocked(&self) -> bool {
        // Relaxed: as in `knock`.
        self.attention.load(Ordering::Relaxed)
    }

    /// The caller must then take the lock and look.
    pub fn answer(&self) {
        // Relaxed: the lock that follows orders it.
        self.attention.store(false, Ordering::Relaxed);
    }
}
