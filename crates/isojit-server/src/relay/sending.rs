//! Sending an offer to a worker as a task.
//!
//! Between two short tasks a worker would idle for a round trip, so the next one is sent ahead. Its offer stays
//! open meanwhile, and the host hears nothing of it. If the host takes it back, the stream is given up.

use super::stream::{Broken, Stream};
use isojit_channel::linux::os::now;
use isojit_channel::{IsolateEnd, SeenOffer};
use isojit_protocol::{Offer, Terms, lower_limit, split, wants};
use isojit_server::messages::Task;
use isojit_server::messages::message::Kind;

/// After a task that took a worker longer than this, a round trip is not worth the risk of compiling in vain.
const SHORT_NS: u64 = 20_000_000;
/// With fewer offers open, the host's queue is running out, and it may move them to isolates that are idle.
const MANY_OFFERS: usize = 3;

/// A task that the worker has got.
#[derive(Clone, Copy)]
pub struct Sent {
    pub serial: u64,
    /// The earliest that the worker can have begun it. Its times count from then, as the two clocks need not agree.
    pub begins_at: u64,
}

/// The tasks of one stream.
pub struct Sender {
    pub stream: Stream,
    /// A pool's limit, or 0.
    most_memory: u64,
    pub ahead: Option<Sent>,
    last_was_short: bool,
    next_offer: Vec<u8>,
}

impl Sender {
    pub fn new(stream: Stream, most_memory: u64) -> Self {
        Self { stream, most_memory, ahead: None, last_was_short: false, next_offer: Vec::new() }
    }

    /// `payload` is the name and then the request.
    pub fn send(
        &mut self,
        end: &IsolateEnd,
        seen: SeenOffer,
        offer: Offer,
        payload: &[u8],
    ) -> Result<Sent, Broken> {
        let terms: Terms = bytemuck::cast(seen.terms);
        // In a replay the host has the profiles, and otherwise this process does.
        let asks_relay = wants::RECORDED_PROFILES | wants::NAMED_REASONS;
        let is_replay = offer.wants & wants::RECORDED_PROFILES != 0;
        let task = Task {
            id: offer.id,
            name_length: offer.name_length,
            tier: offer.tier,
            attempt: offer.attempt,
            wants: offer.wants | if is_replay { 0 } else { asks_relay },
            fault: offer.fault,
            memory_limit: lower_limit(offer.memory_limit, self.most_memory),
            deadline_ns: terms.deadline_ns,
            cpu_limit_ns: terms.cpu_ns,
            cache_use: terms.cache_use,
            cache_salt: terms.salt.into(),
        };
        self.stream.send(Kind::Task(task), payload, || end.show_life())?;
        Ok(Sent { serial: seen.serial, begins_at: now() })
    }

    /// Sends the host's next task, if that is likely to pay.
    pub fn send_ahead(&mut self, end: &IsolateEnd) -> Result<(), Broken> {
        if !self.last_was_short || end.open_offers() < MANY_OFFERS {
            return Ok(());
        }
        let mut copy = std::mem::take(&mut self.next_offer);
        if let Some(seen) = end.copy_next(&mut copy) {
            let (offer, payload) = split::<Offer>(&copy).map_err(Broken::nonsense)?;
            if offer.is_whole() && offer.attempt == 1 {
                self.ahead = Some(self.send(end, seen, offer, payload)?);
            }
        }
        self.next_offer = copy;
        Ok(())
    }

    /// A task has ended, by the times that the worker has given.
    pub fn note_end(&mut self, began_at: u64, ended_at: u64) {
        self.last_was_short = ended_at.saturating_sub(began_at) < SHORT_NS;
        if let Some(ahead) = &mut self.ahead {
            ahead.begins_at = ahead.begins_at.max(ended_at);
        }
    }

    /// Whether the worker has begun another task than this one.
    pub fn has_other_than(&self, serial: u64) -> bool {
        self.ahead.is_some_and(|ahead| ahead.serial != serial)
    }
}
