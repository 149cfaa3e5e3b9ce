//! The way from the thread of a task, which may block, to its host's stream.

use super::ends::{bad_message, stalled};
use super::task::Task;
use crate::streams::run_for;
use bytemuck::bytes_of;
use crossbeam_channel::{Receiver, Select};
use isojit_cache::Query;
use isojit_channel::linux::os::now;
use isojit_channel::linux::reads::Access;
use isojit_protocol::relay::restamp;
use isojit_protocol::{Stamp, up, wants};
use isojit_server::messages::message::Kind;
use isojit_server::messages::{self, Empty, End, Entries, Message, entries};
use isojit_server::{PIECE_BYTES, in_pieces};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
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
        let mut held = self.held.lock();
        if held.len() < MOST_HELD && payload.len() <= HELD_BYTES {
            return held.push_back(Message { kind: Some(kind), payload });
        }
        drop(held);
        self.send(kind, &payload);
    }

    /// Sends what is held, as far as that needs no wait.
    pub fn flush(&self) {
        let mut held = self.held.lock();
        while !held.is_empty()
            && let Ok(room) = self.sender.try_reserve()
        {
            room.send(held.pop_front().expect("just seen"));
        }
    }

    /// It blocks while the network is behind.
    pub fn send(&self, kind: Kind, payload: &[u8]) {
        let held = std::mem::take(&mut *self.held.lock());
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

/// A message for the host. Its stamp has the worker's time.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub tag: u8,
    pub message: &'a [u8],
    /// The bytes of the file that a success names.
    pub file: Option<&'a [u8]>,
    /// The compiler's last phase, if it waits for a reply or has died.
    pub phase: Option<&'a str>,
}

/// One task's way to its host.
pub struct Forwarded {
    host: Arc<ToHost>,
    replies: Receiver<(Kind, Vec<u8>)>,
    received_at: u64,
    has_started: AtomicBool,
    has_outcome: AtomicBool,
}

impl Forwarded {
    pub fn new(host: Arc<ToHost>, replies: Receiver<(Kind, Vec<u8>)>) -> Self {
        Self {
            host,
            replies,
            received_at: now(),
            has_started: false.into(),
            has_outcome: false.into(),
        }
    }

    /// Whether the host has been sent a success, a failure or a death.
    pub fn has_outcome(&self) -> bool {
        // Relaxed: the message that follows it, or the task's end, is what orders it.
        self.has_outcome.load(Ordering::Relaxed)
    }

    fn await_reply<T>(&self, take: impl FnOnce(Kind, Vec<u8>) -> Option<T>) -> Option<T> {
        let limit = self.host.stall_limit;
        if self.host.ended.initialized() {
            return None;
        }
        // A plain `recv` first yields the core, which beside a busy process costs a whole time slice.
        let mut select = Select::new();
        select.recv(&self.replies);
        let trouble = match select.select_timeout(limit) {
            Ok(ready) => {
                let (kind, payload) = ready.recv(&self.replies).ok()?;
                match take(kind, payload) {
                    None => bad_message("a reply is of the wrong kind"),
                    reply => return reply,
                }
            }
            Err(_) => stalled("has left the compiler waiting", limit),
        };
        self.host.end(Some(trouble));
        None
    }

    /// Sends a message that needs no reply and has no file.
    pub fn post(&self, tag: u8, message: &[u8]) {
        self.send(Frame { tag, message, file: None, phase: None });
    }

    /// `dropped` counts what came faster than the network took it.
    pub fn send_output(&self, bytes: &[u8], dropped: u64) {
        if !bytes.is_empty() {
            self.host.send(Kind::Output(Empty {}), bytes);
        }
        if dropped != 0 {
            self.post(up::OUTPUT_DROPPED, bytes_of(&dropped));
        }
    }

    /// Tells a host with a cache what a task's outcome may depend on.
    pub fn send_reads(&self, task: &Task, accesses: &[Access]) {
        if task.offer.wants & wants::READS != 0 {
            for access in accesses {
                self.post(up::READ, &access.encode());
            }
        }
    }

    /// `STARTED` may come twice, if the cache was asked in vain.
    pub fn send(&self, Frame { tag, message, file, phase }: Frame<'_>) {
        // Relaxed: one thread uses it.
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

    /// The tag and the bytes of the host's reply, or `None` if the host has gone.
    pub fn reply(&self) -> Option<(u8, Vec<u8>)> {
        self.await_reply(|kind, payload| match kind {
            Kind::Frame(frame) => Some((frame.tag.try_into().ok()?, payload)),
            _ => None,
        })
    }

    /// The first of the cache's entries whose queries the host answers as they were answered then.
    pub fn choose<'a>(&self, entries: impl Iterator<Item = &'a [Query]>) -> Option<usize> {
        let query = |query: &Query| entries::Query {
            kind: query.kind,
            question: query.question.clone(),
            answer_hash: query.answer.into(),
        };
        let entry =
            |queries: &[Query]| entries::Entry { queries: queries.iter().map(query).collect() };
        let entries = Entries { entries: entries.map(entry).collect() };
        // A host answers queries only for a task that has started.
        let stamp = Stamp { context: 0, time: now() };
        self.post(up::STARTED, bytes_of(&stamp));
        self.host.send(Kind::Check(Empty {}), &prost::Message::encode_to_vec(&entries));
        let choice =
            self.await_reply(|kind, _| if let Kind::Choice(it) = kind { Some(it) } else { None });
        choice?.entry.map(|entry| entry as usize)
    }
}
