//! One attempt, between the host's shared memory and a worker's stream.

use super::sending::{Sender, Sent};
use super::stream::{Broken, Stream};
use bytemuck::bytes_of;
use isojit::{FailureKind, ProfileId};
use isojit_cache::hash_reply;
use isojit_channel::linux::os::now;
use isojit_channel::linux::process::exit_now;
use isojit_channel::linux::sealed;
use isojit_channel::{ChannelError, SeenOffer, Wake};
use isojit_process::inside::Host;
use isojit_protocol::relay::{Turns, decode_death, encode_death, handle_offsets, restamp};
use isojit_protocol::{
    Failed, Offer, Query, Stamp, Success, Violation, down, service, split, up, wants,
};
use isojit_server::messages::end::Cause;
use isojit_server::messages::message::Kind;
use isojit_server::messages::{Cancel, Choice, Entries, Frame};
use prost::Message;
use std::collections::{HashMap, hash_map};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

/// With fewer offers left, a result wakes the host at once.
const FEW_OFFERS: usize = 3;

pub enum Stop {
    HostHasGone,
    Broken(Broken),
}

impl From<Broken> for Stop {
    fn from(broken: Broken) -> Self {
        Self::Broken(broken)
    }
}

impl From<Violation> for Stop {
    fn from(violation: Violation) -> Self {
        Broken::nonsense(violation).into()
    }
}

impl From<ChannelError> for Stop {
    fn from(error: ChannelError) -> Self {
        match error {
            ChannelError::Closed => Self::HostHasGone,
            error => Broken::nonsense(error).into(),
        }
    }
}

struct Attempt<'a> {
    host: &'a mut Host,
    offer: Offer,
    serial: u64,
    /// The worker's times count from this.
    began_at: u64,
    /// The time of the worker's last message that had one.
    heard_at: u64,
    has_started: bool,
    /// The host may have stopped watching closely, and so must be woken when the task starts.
    may_have_waited: bool,
    has_sent_cancel: bool,
    turns: Turns,
    file: Option<File>,
    file_bytes: u64,
}

/// How a claimed offer is to be run.
pub struct Claimed {
    pub seen: SeenOffer,
    /// The stream is a new one.
    pub may_have_waited: bool,
    /// The stream will last for another task.
    pub may_send_ahead: bool,
}

/// Runs a claimed offer. If the stream breaks once the task has started, this process ends as its isolate has.
pub fn run(
    host: &mut Host,
    sender: Option<&mut Sender>,
    Claimed { seen, may_have_waited, may_send_ahead }: Claimed,
    offered: &mut Vec<u8>,
) -> Result<(), Stop> {
    let serial = seen.serial;
    let mut attempt = Attempt {
        host,
        offer: split(offered)?.0,
        serial,
        began_at: 0,
        heard_at: 0,
        has_started: false,
        may_have_waited,
        has_sent_cancel: false,
        turns: Turns::default(),
        file: None,
        file_bytes: 0,
    };
    attempt.host.end.set_phase("");
    if attempt.host.end.is_cancelled(serial) {
        return attempt.end_as_cancelled();
    }
    let sender = sender.ok_or_else(|| Broken::lost("the offer has changed"))?;
    attempt.began_at = match sender.ahead.take() {
        Some(ahead) => ahead.begins_at,
        None => attempt.send_task(sender, seen, offered)?.begins_at,
    };
    if may_send_ahead {
        sender.send_ahead(&attempt.host.end)?;
    }
    let followed = attempt.follow(&mut sender.stream);
    sender.note_end(attempt.began_at, attempt.heard_at);
    match followed {
        Err(Stop::Broken(Broken { cause, reason })) if attempt.has_started => match cause {
            None => attempt.die(
                FailureKind::Crashed as u32,
                &format!("the worker was lost: {reason}"),
                "",
            ),
            Some(Cause::BadMessage) => attempt.die(FailureKind::Protocol as u32, &reason, ""),
            Some(_) => attempt.die(FailureKind::Bailout as u32, &reason, ""),
        },
        Err(Stop::HostHasGone) if !attempt.turns.has_outcome() => {
            attempt.end_as_cancelled().and(Err(Stop::HostHasGone))
        }
        outcome => outcome,
    }
}

impl Attempt<'_> {
    fn stamp(&self) -> Stamp {
        Stamp { context: self.offer.context, time: now() }
    }

    fn tell_worker(&mut self, stream: &mut Stream, kind: Kind, payload: &[u8]) -> Result<(), Stop> {
        let end = &self.host.end;
        Ok(stream.send(kind, payload, || end.show_life())?)
    }

    fn send_task(
        &mut self,
        sender: &mut Sender,
        seen: SeenOffer,
        offered: &mut Vec<u8>,
    ) -> Result<Sent, Stop> {
        let (offer, mut start) = (self.offer, size_of::<Offer>());
        if !offer.is_whole() {
            self.host.end.send(up::FETCH, &[], &[], Wake::Now)?;
            match self.host.end.receive(offered)? {
                down::REQUEST => start = 0,
                tag => return Err(Violation::unexpected(tag).into()),
            }
        }
        Ok(sender.send(&self.host.end, seen, offer, &offered[start..])?)
    }

    fn follow(&mut self, stream: &mut Stream) -> Result<(), Stop> {
        while !self.turns.is_over() {
            self.host.end.show_life();
            self.pass_on_cancel(stream)?;
            match stream.receive()? {
                None => {}
                Some((Kind::Output(_), bytes)) => _ = std::io::stderr().write_all(&bytes),
                Some((Kind::Frame(frame), message)) => self.on_frame(stream, frame, message)?,
                Some((Kind::File(_), bytes)) if self.has_started => self.add_to_file(&bytes),
                Some((Kind::Check(_), bytes)) if self.has_started => {
                    let entry =
                        self.choose(&Entries::decode(&*bytes).map_err(Broken::nonsense)?)?;
                    self.pass_on_cancel(stream)?;
                    self.tell_worker(stream, Kind::Choice(Choice { entry }), &[])?;
                }
                Some(_) => return Err(Broken::nonsense("a message came out of turn").into()),
            }
        }
        Ok(())
    }

    fn pass_on_cancel(&mut self, stream: &mut Stream) -> Result<(), Stop> {
        if !self.has_sent_cancel && self.host.end.is_cancelled(self.serial) {
            self.has_sent_cancel = true;
            self.tell_worker(stream, Kind::Cancel(Cancel { id: self.offer.id }), &[])?;
        }
        Ok(())
    }

    fn on_frame(
        &mut self,
        stream: &mut Stream,
        frame: Frame,
        mut message: Vec<u8>,
    ) -> Result<(), Stop> {
        let tag = u8::try_from(frame.tag).unwrap_or(u8::MAX);
        if (tag == up::STARTED) == self.has_started {
            return Err(Violation::unexpected(tag).into());
        }
        frame.phase.iter().for_each(|phase| self.host.end.set_phase(phase));
        let Stamp { context, time } = self.stamp();
        restamp(tag, &mut message, |it| {
            self.heard_at = self.began_at.saturating_add(it.time).min(time);
            Stamp { context, time: self.heard_at }
        });
        handle_offsets(tag).iter().for_each(|&offset| self.rename_handle(&mut message, offset));
        let waits = match tag {
            up::STARTED => {
                self.has_started = true;
                self.host.jobs += 1;
                false
            }
            up::CACHED | up::OUTPUT_DROPPED => false,
            up::DIED => {
                let (kind, reason, output) = decode_death(&message)?;
                self.die(kind, &String::from_utf8_lossy(reason), &String::from_utf8_lossy(output))
            }
            _ => self.turns.isolate_said(tag, &message)?,
        };
        match tag {
            up::PHASE => {
                self.host.end.set_phase(&String::from_utf8_lossy(split::<Stamp>(&message)?.1))
            }
            up::SUCCESS if split::<Success>(&message)?.0.in_file != 0 => self.send_file(),
            up::QUERY => {
                if let Some(answer) = self.answer_from_store(&message)? {
                    return self.reply(stream, down::ANSWER, &answer);
                }
            }
            _ => {}
        }
        let wake = match self.turns.is_over() {
            _ if waits || tag == up::STARTED && self.may_have_waited => Wake::Now,
            true if self.host.end.open_offers() < FEW_OFFERS => Wake::Now,
            true => Wake::Soon,
            false => Wake::Never,
        };
        self.host.end.send(tag, &[], &message, wake)?;
        if !waits {
            return Ok(());
        }
        let tag = self.host.end.receive(&mut message)?;
        if tag == down::ASK {
            self.rename_handle(&mut message, 0);
        }
        self.reply(stream, tag, &message)
    }

    fn reply(&mut self, stream: &mut Stream, tag: u8, message: &[u8]) -> Result<(), Stop> {
        // A compiler must see a cancel that came during its call.
        self.pass_on_cancel(stream)?;
        self.turns.client_said(tag);
        self.tell_worker(stream, Kind::Frame(Frame { tag: tag.into(), phase: None }), message)
    }

    /// Two workers may give out the same handle, and a host's must all differ. It is its own inverse.
    fn rename_handle(&self, message: &mut [u8], offset: usize) {
        let word = message.get_mut(offset..).and_then(<[u8]>::first_chunk_mut);
        if let Some(word) = word.filter(|word| **word != [0; 8]) {
            // The top byte is the handle's kind.
            let mask = self.serial.wrapping_mul(0xd6e8_feb8_6659_fd93) >> 8;
            *word = (u64::from_ne_bytes(*word) ^ mask).to_ne_bytes();
        }
    }

    /// Answers a query for a profile.
    fn answer_from_store(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, Stop> {
        let (query, question) = split::<Query>(message)?;
        if query.service != service::PROFILE || self.offer.wants & wants::RECORDED_PROFILES != 0 {
            return Ok(None);
        }
        let id = u64::from_le(split(question)?.0);
        let copy =
            self.host.profiles.as_ref().and_then(|store| store.encode(ProfileId::from_bits(id)));
        let copy = copy.unwrap_or_default();
        if self.offer.wants & wants::PROFILE_COPIES != 0 {
            // One that is over the limit is left out of the recording, as an isolate would leave it.
            let _ = self.host.end.send(up::PROFILE, &id.to_le_bytes(), &copy, Wake::Never);
        }
        let answer = match self.host.profiles.as_ref() {
            Some(store) if query.kind == service::WITH_REASONS => store.with_reasons(&copy),
            _ => copy,
        };
        Ok(Some(answer)
            .filter(|it| it.len() as u64 <= self.host.settings.message_limit)
            .or(Some(Vec::new())))
    }

    /// Finds the first entry to whose queries the host gives the same answers. Entries share their first
    /// queries, which it is asked only once.
    fn choose(&mut self, Entries { entries }: &Entries) -> Result<Option<u32>, Stop> {
        let (mut answers, mut reply) = (HashMap::new(), Vec::new());
        'entries: for (entry, index) in entries.iter().zip(0..) {
            for (place, query) in entry.queries.iter().enumerate() {
                let asked = (place, query.kind, &query.question);
                if let hash_map::Entry::Vacant(unanswered) = answers.entry(asked) {
                    let record =
                        Query { stamp: self.stamp(), kind: query.kind, service: service::RUNTIME };
                    self.host.end.send(up::QUERY, bytes_of(&record), &query.question, Wake::Now)?;
                    let tag = self.host.end.receive(&mut reply)?;
                    unanswered.insert(hash_reply(tag, &reply));
                    self.host.end.show_life();
                }
                if answers[&asked].is_none_or(|hash| hash != *query.answer_hash) {
                    continue 'entries;
                }
            }
            return Ok(Some(index));
        }
        Ok(None)
    }

    fn add_to_file(&mut self, bytes: &[u8]) {
        let limit = self.host.settings.file_limit;
        self.file_bytes += bytes.len() as u64;
        if self.file_bytes > limit {
            let reason = format!("the worker sent a file past the limit of {limit} bytes");
            self.die(FailureKind::Protocol as u32, &reason, "");
        }
        let file = self.file.take().map_or_else(sealed::create, Ok);
        match file.and_then(|mut file| file.write_all(bytes).map(|()| file)) {
            Ok(file) => self.file = Some(file),
            Err(error) => self.die_of_file(&error),
        }
    }

    fn send_file(&mut self) {
        let sent = self.file.take().map_or_else(sealed::create, Ok).and_then(|file| {
            sealed::seal(file.as_fd());
            self.host.send_code_file(file.as_fd())
        });
        sent.unwrap_or_else(|error| self.die_of_file(&error));
    }

    fn die_of_file(&mut self, error: &std::io::Error) -> ! {
        let reason = format!("the relay cannot pass on the code's file: {error}");
        self.die(FailureKind::OutOfMemory as u32, &reason, "")
    }

    fn end_as_cancelled(&mut self) -> Result<(), Stop> {
        let stamp = self.stamp();
        if !self.has_started {
            self.host.end.send(up::STARTED, bytes_of(&stamp), &[], Wake::Never)?;
        }
        let failed = Failed { stamp, trace: 0, kind: FailureKind::Cancelled as u32, permanent: 0 };
        let reason = b"the task was cancelled";
        Ok(self.host.end.send(up::FAILURE, bytes_of(&failed), reason, Wake::Now)?)
    }

    /// The host then does all that it does when an isolate of its own has died.
    fn die(&mut self, kind: u32, reason: &str, output: &str) -> ! {
        let limit = self.host.settings.message_limit as usize;
        let reason = &reason[..reason.floor_char_boundary(limit)];
        let output =
            &output[output.ceil_char_boundary(output.len().saturating_sub(limit - reason.len()))..];
        // If the host does not hear it, it still learns of this process's end.
        let _ = self.host.end.send(up::DIED, &[], &encode_death(kind, reason, output), Wake::Now);
        exit_now(1)
    }
}
