//! The isolate's side of a channel. It sleeps on a futex and wakes the client by descriptor.

use crate::endpoint::{ChannelError, Endpoint, Options, Side};
use crate::linux::clock::RecentClock;
use crate::linux::futex;
use crate::linux::os::now;
use crate::linux::poller::Notifier;
use crate::region::{Layout, PHASE_WORDS, Region};
use crate::sleep::Sleep;
use crate::spin::Awaited;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;

/// The [`Side`] of an [`IsolateEnd`].
pub struct IsolateSide {
    pub(crate) region: Region,
    notifier: Notifier,
}

impl IsolateSide {
    fn wanted_from(&self) -> u64 {
        // Relaxed: a request that carries no data; the sleep fences keep it from being missed.
        self.region.wanted_from.load(Ordering::Relaxed)
    }

    /// It is an error if the isolate may not even take an offer that is there.
    pub(crate) fn may_wait_for_offers(&self) -> Result<bool, ChannelError> {
        let from = self.wanted_from();
        // Relaxed: only this thread writes it.
        let has_worked = || self.region.isolate.job.load(Ordering::Relaxed) != 0;
        match self.is_closed() || from != 0 && has_worked() && now() >= from {
            true => Err(ChannelError::Closed),
            false => Ok(from == 0),
        }
    }

    pub(crate) fn has_offer_or_recall(&self) -> bool {
        self.region.offers.open_count() > 0 || self.wanted_from() != 0
    }
}

impl Side for IsolateSide {
    const IS_CLIENT: bool = false;

    #[inline]
    fn layout(&self) -> &Layout {
        &self.region
    }

    fn block(&self, sleep: Sleep) {
        // Relaxed: only sampled.
        self.region.isolate.sleeps.fetch_add(1, Ordering::Relaxed);
        // A waker clears the flag first, so the kernel's own check closes the last gap.
        futex::wait(&self.region.isolate.sleep.0, sleep as u32, None);
    }

    fn wake_peer(&self, sleep: u32) {
        if sleep == Sleep::ForResult as u32 {
            futex::wake(&self.region.client.sleep.0);
        } else {
            self.notifier.notify();
        }
    }

    #[inline]
    fn is_closed(&self) -> bool {
        // Relaxed: a request that carries no data; the sleep fences keep it from being missed.
        self.region.stop.load(Ordering::Relaxed) != 0
    }
}

/// The isolate's end of a channel.
pub type IsolateEnd = Endpoint<IsolateSide>;

impl IsolateEnd {
    /// Maps the client's memory. `configure` reads the client's greeting.
    pub fn open<T>(
        memory: OwnedFd,
        notifier: OwnedFd,
        configure: impl FnOnce(&[u8]) -> io::Result<(Options, T)>,
    ) -> io::Result<(Self, T)> {
        let (region, greeting) = Region::open(&File::from(memory))?;
        let (options, rest) = configure(&greeting)?;
        Ok((Self::new(IsolateSide { region, notifier: Notifier(notifier) }, options), rest))
    }

    /// Waits for an offer, claims it, copies it to `out` and returns its serial. If a pool wants the
    /// isolate back, it does not wait, and once the time is over it claims only a first offer.
    pub fn claim(&mut self, out: &mut Vec<u8>) -> Result<u64, ChannelError> {
        loop {
            let may_wait = self.side.may_wait_for_offers()?;
            match self.side.region.offers.claim(out) {
                Some(serial) => return Ok(serial),
                None if !may_wait => return Err(ChannelError::Closed),
                None => self.wait(Awaited::NextRequest, Sleep::Asleep, |side, _| {
                    side.has_offer_or_recall()
                })?,
            }
        }
    }

    /// Sends a message that the isolate will wait on. The clock is read while the message is on its
    /// way, and left for [`Control::called_at`](crate::Control::called_at), so that it adds
    /// nothing to the round trip.
    #[inline(always)]
    pub fn call(
        &mut self,
        tag: u8,
        head: &[u8],
        clock: &mut RecentClock,
    ) -> Result<(), ChannelError> {
        // Relaxed: the message publishes the zero, and the client can do without the time.
        self.side.region.called_at.0.store(0, Ordering::Relaxed);
        self.put(tag, head, &[], true)?;
        self.side.region.called_at.0.store(clock.exact(), Ordering::Relaxed);
        self.wake(Sleep::WithTimer);
        Ok(())
    }

    /// Tells the client that `compile` is about to run for an offer, or that it has returned.
    #[inline]
    pub fn set_job(&self, serial: u64, has_returned: bool) {
        // Relaxed: only sampled.
        self.side
            .region
            .isolate
            .job
            .store(serial << 1 | u64::from(has_returned), Ordering::Relaxed);
    }

    /// Wakes a thread that sleeps until the result, so that it is running by the time that comes.
    #[inline]
    pub fn announce_result(&mut self) {
        self.wake(Sleep::ForResult);
    }

    /// The number of offers that wait.
    pub fn open_offers(&self) -> usize {
        self.side.region.offers.open_count()
    }

    /// Whether the client has cancelled this offer, or everything.
    #[inline]
    pub fn is_cancelled(&self, serial: u64) -> bool {
        // Relaxed: a request that carries no data.
        self.side.region.cancelled.load(Ordering::Relaxed) == serial || self.side.is_closed()
    }

    /// Leaves the start of `text` where the client finds it even after a crash.
    #[inline]
    pub fn set_phase(&self, text: &str) {
        let text = &text.as_bytes()[..text.floor_char_boundary(PHASE_WORDS * 8 - 1)];
        let mut words = [0u64; PHASE_WORDS];
        bytemuck::bytes_of_mut(&mut words)[..text.len()].copy_from_slice(text);
        for (cell, word) in self.side.region.phase.0.iter().zip(words).take(text.len() / 8 + 1) {
            // Relaxed: the client reads it after our death.
            cell.store(word, Ordering::Relaxed);
        }
    }
}
