//! What a relay does with offers. It leaves one open until a worker is ready for it, and opens it again if
//! that worker never starts it, so the client can still cancel it or give it to another isolate.

use crate::endpoint::{ChannelError, Side};
use crate::isolate::IsolateEnd;
use crate::linux::futex;
use crate::offers::TermWords;
use crate::sleep::Sleep;
use std::sync::atomic::Ordering;
use std::time::Instant;

/// An offer, as a relay has seen or claimed it.
#[derive(Clone, Copy)]
pub struct SeenOffer {
    /// Its serial.
    pub serial: u64,
    /// They may be torn unless it is claimed or copied.
    pub terms: TermWords,
    slot: usize,
}

impl IsolateEnd {
    fn see(&self, (serial, slot): (u64, usize)) -> SeenOffer {
        SeenOffer { serial, slot, terms: self.side.region.offers.terms(slot) }
    }

    /// The oldest open offer.
    pub fn peek(&self) -> Option<SeenOffer> {
        self.side.region.offers.oldest().map(|it| self.see(it))
    }

    /// Copies the oldest open offer to `out`, whole and with its terms, and leaves it open.
    pub fn copy_next(&self, out: &mut Vec<u8>) -> Option<SeenOffer> {
        let (serial, slot, terms) = self.side.region.offers.copy_open(out)?;
        Some(SeenOffer { serial, terms, slot })
    }

    /// Waits as [`IsolateEnd::claim`] does, but at most until `until`, and leaves the offer open.
    pub fn await_offer(&self, until: Option<Instant>) -> Result<Option<SeenOffer>, ChannelError> {
        let flag = &self.side.region.isolate.sleep;
        loop {
            let may_wait = self.side.may_wait_for_offers()?;
            let left = until.map(|until| until.saturating_duration_since(Instant::now()));
            match self.peek() {
                None if !may_wait => return Err(ChannelError::Closed),
                None if !left.is_some_and(|left| left.is_zero()) => {}
                seen => return Ok(seen),
            }
            flag.announce(Sleep::Asleep);
            if !self.side.has_offer_or_recall() && !self.side.is_closed() {
                futex::wait(&flag.0, Sleep::Asleep as u32, left);
            }
            flag.retract();
        }
    }

    /// Claims the oldest open offer, if there is one, and copies it to `out`.
    pub fn claim_now(&self, out: &mut Vec<u8>) -> Option<SeenOffer> {
        self.side.region.offers.claim_slot(out).map(|it| self.see(it))
    }

    /// Undoes a claim of which the client has not been told. It leaves such a slot as it is.
    pub fn reopen(&self, offer: SeenOffer) {
        self.side.region.offers.open(offer.slot, offer.serial);
    }

    /// Shows the client that the relay is not stuck.
    pub fn show_life(&self) {
        // Relaxed: only sampled.
        self.side.region.isolate.sleeps.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether the client has asked the isolate to leave.
    pub fn is_dismissed(&self) -> bool {
        self.side.is_closed()
    }
}
