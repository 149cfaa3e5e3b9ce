//! The client's side of a channel. It sleeps on a descriptor and wakes the isolate by futex.

use crate::endpoint::{Endpoint, Options, Side};
use crate::linux::futex;
use crate::linux::poller::{Notifier, Poller};
use crate::region::{CacheAligned, Layout, Region};
use crate::ring::Source;
use crate::sleep::Sleep;
use crate::spin::Awaited;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

/// The reader is handling a message. Smaller values are twice the position at which it rests,
/// plus one if it holds the shared line.
const WORKING: u64 = u64::MAX;
/// The reader is inside a call, asleep until the isolate does its part.
const BLOCKED: u64 = u64::MAX - 1;

/// The part of a channel that any of the client's threads may use.
pub struct Control {
    region: Region,
    /// Written by the isolate. The client only watches it, so the isolate cannot make it block.
    notifier: Notifier,
    closed: AtomicBool,
    reader: CacheAligned<AtomicU64>,
}

impl Control {
    /// Makes a channel. The isolate needs the returned file and [`Control::notifier`].
    pub fn create(greeting: &[u8]) -> io::Result<(Arc<Self>, File)> {
        let (region, file) = Region::create(greeting)?;
        // Nobody reads the ring yet, so the first news must notify the client.
        region.client.sleep.announce(Sleep::Asleep);
        let (closed, reader) = (AtomicBool::new(false), CacheAligned(AtomicU64::new(0)));
        Ok((Arc::new(Self { region, notifier: Notifier::new()?, closed, reader }), file))
    }

    /// The descriptor through which the isolate wakes the client.
    pub fn notifier(&self) -> BorrowedFd<'_> {
        self.notifier.as_fd()
    }

    /// Opens an offer of at most [`crate::SLOT_BYTES`]. Follow it with [`Control::wake`].
    pub fn offer(&self, slot: usize, serial: u64, head: &[u8], body: &[u8]) {
        self.fill_slot(slot, head, body);
        self.open_slot(slot, serial);
    }

    /// The first half of [`Control::offer`], which copies. One thread at a time may do it.
    pub fn fill_slot(&self, slot: usize, head: &[u8], body: &[u8]) {
        self.region.offers.fill(slot, Source(head, body));
    }

    /// Goes with [`Control::fill_slot`] if the isolate may be a relay.
    pub fn fill_terms(&self, slot: usize, terms: crate::TermWords) {
        self.region.offers.fill_terms(slot, terms);
    }

    /// The second half, after which the isolate can claim it.
    pub fn open_slot(&self, slot: usize, serial: u64) {
        self.region.offers.open(slot, serial);
    }

    /// Takes an offer back, unless the isolate has claimed it.
    pub fn withdraw(&self, slot: usize, serial: u64) -> bool {
        self.region.offers.withdraw(slot, serial)
    }

    /// Whether an offer is still unclaimed.
    pub fn is_open(&self, slot: usize, serial: u64) -> bool {
        self.region.offers.is_open(slot, serial)
    }

    /// Asks the isolate to give up a claimed offer.
    pub fn cancel(&self, serial: u64) {
        // Relaxed: a request that carries no data. Only the latest claim can still be running.
        self.region.cancelled.fetch_max(serial, Ordering::Relaxed);
    }

    /// Wakes the isolate if it sleeps.
    pub fn wake(&self) {
        self.region.wake_isolate();
    }

    /// Asks the isolate to leave.
    pub fn stop(&self) {
        self.region.stop_isolate();
    }

    /// Shows a pool that the client still watches the isolate that it has borrowed.
    pub fn beat(&self) {
        // Relaxed: only sampled.
        self.region.heartbeat.fetch_add(1, Ordering::Relaxed);
    }

    /// Says that the isolate is gone. The caller must then wake the reader's [`Poller`].
    pub fn close(&self) {
        // Release pairs with the Acquire in `is_closed`: whatever told us of the death precedes it.
        self.closed.store(true, Ordering::Release);
        if self.region.client.sleep.take(Sleep::ForResult) {
            futex::wake(&self.region.client.sleep.0);
        }
    }

    /// Whether [`Control::close`] was called.
    #[inline]
    pub fn is_closed(&self) -> bool {
        // Acquire pairs with the Release in `close`.
        self.closed.load(Ordering::Acquire)
    }

    /// Whether the reader rests while a message waits for it.
    pub fn has_unread(&self) -> bool {
        // Relaxed: a sample, which orders nothing.
        let state = self.reader.0.load(Ordering::Relaxed);
        let in_line = state & 1 == 0 && self.region.shared_line.mark(state >> 1, false).is_some();
        state < BLOCKED && (in_line || self.region.isolate.ring().ready_at(state >> 1))
    }

    /// Whether the isolate is held up by the client.
    ///
    /// The isolate's word for it is not enough, or a scribble could stop its clock for good: the
    /// client must also know that it has something to do.
    pub fn waits_for_client(&self) -> bool {
        // Relaxed: a sample, which orders nothing.
        let working = self.reader.0.load(Ordering::Relaxed) == WORKING;
        self.region.isolate.sleep.is_set() && (working || self.has_unread())
    }

    /// Whether the isolate says that `compile` has returned for this offer. `None` if it says nothing
    /// of that offer.
    pub fn has_returned(&self, serial: u64) -> Option<bool> {
        // Relaxed: a sample, which orders nothing.
        let job = self.region.isolate.job.load(Ordering::Relaxed);
        (job >> 1 == serial).then_some(job & 1 == 1)
    }

    /// A count that changes as long as a relay is at work.
    pub fn signs_of_life(&self) -> u64 {
        // Relaxed: a sample, which orders nothing.
        self.region.isolate.sleeps.load(Ordering::Relaxed)
    }

    /// When the isolate made the call that it waits in.
    pub fn called_at(&self) -> u64 {
        // Relaxed: see `IsolateEnd::call`. If the isolate has yet to read the clock, it is still now.
        match self.region.called_at.0.load(Ordering::Relaxed) {
            0 => crate::linux::os::now(),
            time => time,
        }
    }

    /// The isolate's last phase.
    pub fn phase(&self) -> String {
        // Relaxed: read after the isolate's death, and harmless if torn.
        let words = self.region.phase.0.each_ref().map(|word| word.load(Ordering::Relaxed));
        let bytes = bytemuck::bytes_of(&words).split(|&byte| byte == 0).next();
        String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
    }

    #[inline]
    fn set_reader(&self, state: u64) {
        // Relaxed: only sampled.
        self.reader.0.store(state, Ordering::Relaxed);
    }
}

/// The [`Side`] of a [`ClientEnd`].
pub struct ClientSide {
    control: Arc<Control>,
    poller: Arc<Poller>,
}

impl Side for ClientSide {
    const IS_CLIENT: bool = true;

    #[inline]
    fn layout(&self) -> &Layout {
        &self.control.region
    }

    fn block(&self, _: Sleep) {
        self.control.set_reader(BLOCKED);
        self.poller.wait();
        self.control.set_reader(WORKING);
    }

    fn wake_peer(&self, _: u32) {
        futex::wake(&self.control.region.isolate.sleep.0);
    }

    fn is_closed(&self) -> bool {
        self.control.is_closed()
    }
}

impl Drop for ClientSide {
    fn drop(&mut self) {
        self.poller.unwatch(self.control.notifier());
    }
}

/// The client's end of a channel.
pub type ClientEnd = Endpoint<ClientSide>;

impl ClientEnd {
    /// The one reader and writer of `control`'s rings, woken through `poller`. If the second part
    /// is an error, the isolate cannot wake it.
    pub fn attach(
        control: Arc<Control>,
        poller: Arc<Poller>,
        options: Options,
    ) -> (Self, io::Result<()>) {
        let watched = poller.watch(control.notifier());
        (Self::new(ClientSide { control, poller }, options), watched)
    }

    /// Spins for a while, and says whether a frame or `other` news came.
    #[inline]
    pub fn spin_for(&mut self, awaited: Awaited, other: impl Fn() -> bool) -> bool {
        let has_news = self.news_check();
        self.spin(awaited, |side, _| has_news(side) || other())
    }

    /// Prepares to wait on the poller. It is false if a frame came first.
    pub fn rest(&mut self, sleep: Sleep) -> bool {
        self.side.control.set_reader(self.reader.position() << 1 | u64::from(self.holds_line));
        self.side.own_and_peer().0.sleep.announce(sleep);
        !self.news_check()(&self.side)
    }

    /// Sleeps until the isolate has a result, is about to have one, or is gone. It may return early. Only
    /// `timeout` is sure to end it, since the isolate can write the word that it sleeps on.
    pub fn sleep_for_result(&mut self, timeout: Duration) {
        if self.rest(Sleep::ForResult) && !self.side.is_closed() {
            let flag = &self.side.own_and_peer().0.sleep;
            futex::wait(&flag.0, Sleep::ForResult as u32, Some(timeout));
        }
        self.resume();
    }

    /// Undoes [`ClientEnd::rest`].
    pub fn resume(&mut self) {
        self.side.own_and_peer().0.sleep.retract();
        self.side.control.set_reader(WORKING);
    }
}
