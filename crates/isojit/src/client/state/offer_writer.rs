//! Copying offers into an isolate's slots, outside the client's lock.
//!
//! The scheduler only adds an offer to a list here. Whoever then leaves the lock writes the list out,
//! one thread at a time and in order. So a slot has one writer, and the isolate sees the serials rise.

use crate::client::model::Request;
use crate::lock;
use isojit_channel::Control;
use isojit_protocol::{Offer, Terms};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

struct Unwritten {
    slot: usize,
    serial: u64,
    record: Offer,
    terms: Option<Terms>,
    request: Arc<Request>,
}

#[derive(Default)]
struct List {
    /// An offer stays here while it is copied, so that it can be withdrawn meanwhile.
    offers: VecDeque<Unwritten>,
    has_writer: bool,
}

/// Its lock is taken under the client's, and is never held during a copy.
#[derive(Default)]
pub struct OfferWriter(Mutex<List>);

impl OfferWriter {
    /// Gives the offer's serial, which is unique in this process.
    pub fn add(
        &self,
        slot: usize,
        record: Offer,
        terms: Option<Terms>,
        request: Arc<Request>,
    ) -> u64 {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
        // Relaxed: the client's lock orders one isolate's serials.
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        lock(&self.0).offers.push_back(Unwritten { slot, serial, record, terms, request });
        serial
    }

    pub fn withdraw(&self, control: &Control, slot: usize, serial: u64) -> bool {
        let offers = &mut lock(&self.0).offers;
        match offers.iter().position(|offer| offer.serial == serial) {
            Some(position) => offers.remove(position).is_some(),
            None => control.withdraw(slot, serial),
        }
    }

    pub fn is_open(&self, control: &Control, slot: usize, serial: u64) -> bool {
        let offers = &lock(&self.0).offers;
        offers.front().is_some_and(|first| first.serial <= serial) || control.is_open(slot, serial)
    }

    pub fn has_unwritten(&self) -> bool {
        let list = lock(&self.0);
        !list.offers.is_empty() && !list.has_writer
    }

    /// Writes what is listed, unless another thread is at it.
    pub fn write(&self, control: &Control) {
        let mut list = lock(&self.0);
        if std::mem::replace(&mut list.has_writer, true) {
            return;
        }
        while let Some(&Unwritten { slot, serial, record, terms, ref request }) =
            list.offers.front()
        {
            let request = request.clone();
            drop(list);
            let (name, bytes) = match record.is_whole() {
                true => (request.name.as_bytes(), request.bytes()),
                false => Default::default(),
            };
            control.fill_slot(slot, &[bytemuck::bytes_of(&record), name].concat(), bytes);
            terms.into_iter().for_each(|terms| control.fill_terms(slot, bytemuck::cast(terms)));
            list = lock(&self.0);
            if list.offers.pop_front_if(|offer| offer.serial == serial).is_some() {
                control.open_slot(slot, serial);
                drop(list);
                control.wake();
                list = lock(&self.0);
            }
        }
        list.has_writer = false;
    }
}
