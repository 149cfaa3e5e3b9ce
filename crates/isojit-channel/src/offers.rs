//! Slots in which the client offers work, apart from the rings.
//!
//! An offer has a serial number, which rises. A slot's state is the serial while the offer is
//! open, and zero once it is claimed or withdrawn. Both are a compare-and-swap, so exactly one
//! side gets the offer. The client fills a slot again only after the isolate has said, through the
//! ring, that it has copied the bytes.

use crate::atomic::{AtomicU64, Ordering, fence};
use crate::ring::{LINE_BYTES, Line, Source, append_bytes, store_bytes};

/// The offers that an isolate can have at once.
pub const SLOTS: usize = 16;
const SLOT_LINES: usize = 2048;
/// The bytes that an offer can carry.
pub const SLOT_BYTES: usize = SLOT_LINES * LINE_BYTES;

/// An offer's terms, for a relay. They are in the first words of lines, which bytes leave free.
pub type TermWords = [u64; 8];

/// `COUNT` slots of `LINES` cache lines. Only the model test has other sizes than the defaults.
#[repr(C)]
pub struct OfferSlots<const COUNT: usize = SLOTS, const LINES: usize = SLOT_LINES> {
    states: [AtomicU64; COUNT],
    slots: [[Line; LINES]; COUNT],
}

#[cfg(loom)]
impl<const COUNT: usize, const LINES: usize> Default for OfferSlots<COUNT, LINES> {
    fn default() -> Self {
        use std::array::from_fn;
        Self { states: from_fn(|_| 0.into()), slots: from_fn(|_| from_fn(|_| Line::default())) }
    }
}

impl<const COUNT: usize, const LINES: usize> OfferSlots<COUNT, LINES> {
    /// Copies an offer into a slot that is not open.
    pub fn fill(&self, slot: usize, mut source: Source<'_>) {
        let (lines, length) = (&self.slots[slot], source.remaining());
        // Pairs with the fence in `copy_open`: whoever sees any of these bytes sees that the last offer has gone.
        fence(Ordering::Release);
        // Relaxed: the state publishes it.
        lines[0].words[0].store(length as u64, Ordering::Relaxed);
        for line in &lines[..length.div_ceil(LINE_BYTES)] {
            store_bytes(line, source.take_line());
        }
    }

    /// Adds terms to a slot that is not open.
    pub fn fill_terms(&self, slot: usize, terms: TermWords) {
        for (line, word) in self.slots[slot][1..].iter().zip(terms) {
            // Relaxed: the state publishes it.
            line.words[0].store(word, Ordering::Relaxed);
        }
    }

    /// A slot's terms. They may be torn unless its offer is claimed.
    pub fn terms(&self, slot: usize) -> TermWords {
        // Relaxed: acquired with the state.
        std::array::from_fn(|index| self.slots[slot][index + 1].words[0].load(Ordering::Relaxed))
    }

    /// Lets the isolate claim a slot that was filled.
    pub fn open(&self, slot: usize, serial: u64) {
        // Release pairs with the Acquire in `oldest` and `claim`.
        self.states[slot].store(serial, Ordering::Release);
    }

    /// Takes an offer back, unless the isolate has claimed it.
    pub fn withdraw(&self, slot: usize, serial: u64) -> bool {
        // Relaxed: the isolate reads a slot only if it wins this race, and then we lose it.
        self.states[slot].compare_exchange(serial, 0, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    /// Whether an offer is still unclaimed.
    pub fn is_open(&self, slot: usize, serial: u64) -> bool {
        // Relaxed: a sample, which orders nothing.
        self.states[slot].load(Ordering::Relaxed) == serial
    }

    /// The number of unclaimed offers.
    pub fn open_count(&self) -> usize {
        // Relaxed: a sample, which orders nothing.
        self.states.iter().filter(|state| state.load(Ordering::Relaxed) != 0).count()
    }

    /// Claims the oldest open offer, copies it to `out` and returns its serial.
    pub fn claim(&self, out: &mut Vec<u8>) -> Option<u64> {
        self.claim_slot(out).map(|(serial, _)| serial)
    }

    /// The same, and returns its slot too.
    pub fn claim_slot(&self, out: &mut Vec<u8>) -> Option<(u64, usize)> {
        loop {
            // One scan can pass a slot just before it is filled and then find a younger offer.
            // Having acquired that one, a second scan sees all that came before it.
            let (serial, slot) = self.oldest()?;
            if self.oldest() != Some((serial, slot)) {
                continue;
            }
            let state = &self.states[slot];
            // Acquire pairs with the Release in `open`.
            if state.compare_exchange(serial, 0, Ordering::Acquire, Ordering::Relaxed).is_err() {
                continue;
            }
            self.copy(slot, out);
            return Some((serial, slot));
        }
    }

    /// Copies the oldest open offer and its terms, and leaves it open. It gives `None` if the offer was
    /// withdrawn meanwhile, since the copy may then be torn.
    pub fn copy_open(&self, out: &mut Vec<u8>) -> Option<(u64, usize, TermWords)> {
        let (serial, slot) = self.oldest()?;
        self.copy(slot, out);
        let terms = self.terms(slot);
        // Pairs with the fence in `fill`.
        fence(Ordering::Acquire);
        self.is_open(slot, serial).then_some((serial, slot, terms))
    }

    fn copy(&self, slot: usize, out: &mut Vec<u8>) {
        let lines = &self.slots[slot];
        // Relaxed: acquired with the state.
        let length = (lines[0].words[0].load(Ordering::Relaxed) as usize).min(LINES * LINE_BYTES);
        out.clear();
        out.reserve(length + LINE_BYTES);
        for line in &lines[..length.div_ceil(LINE_BYTES)] {
            append_bytes(line, out);
        }
        out.truncate(length);
    }

    /// The serial and the slot of the oldest open offer.
    pub fn oldest(&self) -> Option<(u64, usize)> {
        // Acquire pairs with the Release in `open`.
        let serials = self.states.iter().map(|state| state.load(Ordering::Acquire));
        serials.zip(0..).filter(|&(serial, _)| serial != 0).min()
    }
}
