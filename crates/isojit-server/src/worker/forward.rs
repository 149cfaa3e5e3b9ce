//! The way from an isolate's dispatcher, which may block, to its host's stream.

use super::ends::{bad_message, stalled};
use crate::streams::run_for;
use bytemuck::bytes_of;
use isojit::__cluster::{Forward, Frame};
use isojit_cache::Query;
use isojit_channel::linux::os::now;
use isojit_channel::lock;
use isojit_protocol::relay::restamp;
use isojit_protocol::{Stamp, up};
use isojit_server::messages::message::Kind;
use isojit_server::messages::{self, Empty, End, Entries, Message, entries};
use isojit_server::{PIECE_BYTES, in_pieces};
use std::collections::VecDeque;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{SetOnce, mpsc};

/// One stream's sending half.
pub struct ToHost {
    pub sender: mpsc::Sender<Message>,
    pub stall_limit: Duration,
    /// Set once nothing more is to be sent, with the reason if the host is to blame.
    pub ended: SetOnce<Option<End>>,
    /// Small messages that nobody waits for. They go with the next one, as each packet wakes three processes.
    pub held: Mutex<VecDeque<Message>>,
}

const MOST_HELD: usize = 16;
const HELD_BYTES: usize = 1 << 10;

impl ToHost {
    /// The first reason stands.
    pub fn end(&self, reason: Option<End>) {
        let _ = self.ended.set(reason);
    }

    /// Sends it with the next message, or at the next [`ToHost::flush`].
    fn post(&self, kind: Kind, payload: Vec<u8>) {
        let mut held = lock(&self.held);
        if held.len() < MOST_HELD && payload.len() <= HELD_BYTES {
            return held.push_back(Message { kind: Some(kind), payload });
        }
        drop(held);
        self.send(kind, &payload);
    }

    /// Sends what is held, as far as that needs no wait.
    pub fn flush(&self) {
        let mut held = lock(&self.held);
        while !held.is_empty()
            && let Ok(room) = self.sender.try_reserve()
        {
            room.send(held.pop_front().expect("just seen"));
        }
    }

    /// It blocks while the network is behind.
    pub fn send(&self, kind: Kind, payload: &[u8]) {
        let held = std::mem::take(&mut *lock(&self.held));
        let messages = held.into_iter().chain(in_pieces(kind, payload));
        for message in messages.take_while(|_| !self.ended.initialized()) {
            match run_for(pin!(self.sender.send(message)), self.stall_limit) {
                Some(Ok(())) => {}
                Some(Err(_)) => self.end(None),
                None => self.end(Some(stalled("has not read", self.stall_limit))),
            }
        }
    }
}

/// One task's.
pub struct Forwarded {
    host: Arc<ToHost>,
    replies: Mutex<Receiver<(Kind, Vec<u8>)>>,
    received_at: u64,
    has_started: AtomicBool,
    has_outcome: AtomicBool,
}

impl Forwarded {
    pub fn new(host: Arc<ToHost>, replies: Receiver<(Kind, Vec<u8>)>) -> Self {
        let (has_started, has_outcome) = Default::default();
        Self { host, replies: replies.into(), received_at: now(), has_started, has_outcome }
    }

    /// Whether the host has been sent a success, a failure or a death.
    pub fn has_outcome(&self) -> bool {
        // Relaxed: the message that follows it, or the ticket, is what orders it.
        self.has_outcome.load(Ordering::Relaxed)
    }

    fn await_reply<T>(&self, take: impl FnOnce(Kind, Vec<u8>) -> Option<T>) -> Option<T> {
        let limit = self.host.stall_limit;
        let replies = (!self.host.ended.initialized()).then(|| lock(&self.replies))?;
        let trouble = match replies.recv_timeout(limit) {
            Ok((kind, payload)) => match take(kind, payload) {
                None => bad_message("a reply is of the wrong kind"),
                reply => return reply,
            },
            Err(RecvTimeoutError::Timeout) => stalled("has left the compiler waiting", limit),
            Err(RecvTimeoutError::Disconnected) => return None,
        };
        self.host.end(Some(trouble));
        None
    }
}

impl Forward for Forwarded {
    fn send(&self, Frame { tag, message, file, phase }: Frame<'_>) {
        // Relaxed: one dispatcher uses it.
        if tag == up::STARTED && self.has_started.swap(true, Ordering::Relaxed) {
            return;
        }
        if matches!(tag, up::SUCCESS | up::FAILURE | up::DIED) {
            // Relaxed: as in `has_outcome`.
            self.has_outcome.store(true, Ordering::Relaxed);
        }
        for part in file.unwrap_or_default().chunks(PIECE_BYTES) {
            self.host.send(Kind::File(Empty {}), part);
        }
        let mut message = message.to_vec();
        let since_task =
            |it: Stamp| Stamp { context: 0, time: it.time.saturating_sub(self.received_at) };
        restamp(tag, &mut message, since_task);
        let frame = messages::Frame { tag: tag.into(), phase: phase.map(Into::into) };
        match phase.is_some() || self.has_outcome() {
            true => self.host.send(Kind::Frame(frame), &message),
            false => self.host.post(Kind::Frame(frame), message),
        }
    }

    fn reply(&self) -> Option<(u8, Vec<u8>)> {
        self.await_reply(|kind, payload| match kind {
            Kind::Frame(frame) => Some((frame.tag.try_into().ok()?, payload)),
            _ => None,
        })
    }

    fn choose(&self, entries: &[Vec<Query>]) -> Option<usize> {
        let query = |query: &Query| entries::Query {
            kind: query.kind,
            question: query.question.clone(),
            answer_hash: query.answer.into(),
        };
        let entry =
            |queries: &Vec<_>| entries::Entry { queries: queries.iter().map(query).collect() };
        let entries = Entries { entries: entries.iter().map(entry).collect() };
        // A host answers queries only for a task that has started.
        let stamp = Stamp { context: 0, time: now() };
        self.send(Frame { tag: up::STARTED, message: bytes_of(&stamp), ..Frame::default() });
        self.host.send(Kind::Check(Empty {}), &prost::Message::encode_to_vec(&entries));
        let choice =
            self.await_reply(|kind, _| if let Kind::Choice(it) = kind { Some(it) } else { None });
        choice?.entry.map(|entry| entry as usize)
    }
}
