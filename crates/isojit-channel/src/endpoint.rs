//! One side's end of the channel: whole messages, and waiting for them.

use crate::linux::os::current_cpu;
use crate::region::{Layout, SideMemory};
use crate::ring::{LINE_BYTES, Reader, Source, Writer};
use crate::shared_line::Next;
use crate::sleep::Sleep;
use crate::spin::{Awaited, Spinner};
use crate::{can_touch, has_address_space};
use std::fmt;
use std::sync::atomic::Ordering;

/// A large message leaves this much to the process's other allocations, which cannot fail.
const SPARE_BYTES: usize = 32 << 20;

/// Why a message could not be sent or received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelError {
    /// The peer is gone.
    Closed,
    /// The ring holds something that is not a frame.
    Corrupt,
    /// The message is longer than the limit.
    TooLarge,
    /// This process has no memory for the message.
    NoMemory,
}

impl fmt::Display for ChannelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str("the other side is gone"),
            Self::Corrupt => f.write_str("the shared memory is corrupt"),
            Self::TooLarge => f.write_str("a message is over the limit"),
            Self::NoMemory => f.write_str("there is no memory for a message"),
        }
    }
}

/// When the peer should see a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// Whenever it next looks. This needs no fence and no system call.
    Never,
    /// Soon: the peer's timer, if it has set one, will do.
    Soon,
    /// At once.
    Now,
}

/// What both ends are configured with.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The longest message, in bytes.
    pub message_limit: usize,
    /// How long to spin before sleeping.
    pub spin_ns: u64,
}

/// What differs between the client's end and the isolate's.
pub trait Side {
    #[doc(hidden)]
    const IS_CLIENT: bool;
    #[doc(hidden)]
    fn layout(&self) -> &Layout;
    /// This side's memory and the peer's.
    #[doc(hidden)]
    #[inline]
    fn own_and_peer(&self) -> (&SideMemory, &SideMemory) {
        let Layout { client, isolate, .. } = self.layout();
        if Self::IS_CLIENT { (client, isolate) } else { (isolate, client) }
    }
    /// Blocks, having announced `sleep`. It may return early.
    #[doc(hidden)]
    fn block(&self, sleep: Sleep);
    /// `sleep` is the number that the peer has announced.
    #[doc(hidden)]
    fn wake_peer(&self, sleep: u32);
    #[doc(hidden)]
    fn is_closed(&self) -> bool;
}

/// Sends and receives messages of any length up to the limit.
pub struct Endpoint<S> {
    pub(crate) side: S,
    pub(crate) reader: Reader,
    writer: Writer,
    spinners: [Spinner; 3],
    limit: usize,
    /// The frames so far of a message that is not yet whole.
    partial: Vec<u8>,
    cpu: u32,
    peer_is_waking: bool,
    pub(crate) holds_line: bool,
}

impl<S: Side> Endpoint<S> {
    pub(crate) fn new(side: S, options: Options) -> Self {
        Self {
            side,
            reader: Reader::default(),
            writer: Writer::default(),
            spinners: Spinner::all(options.spin_ns),
            limit: options.message_limit,
            partial: Vec::new(),
            cpu: 0,
            peer_is_waking: false,
            holds_line: !S::IS_CLIENT,
        }
    }

    /// Sends `head` and `body` as one message, waiting for room if need be.
    #[inline(always)]
    pub fn send(
        &mut self,
        tag: u8,
        head: &[u8],
        body: &[u8],
        wake: Wake,
    ) -> Result<(), ChannelError> {
        self.put(tag, head, body, wake == Wake::Now)?;
        match wake {
            Wake::Never => {}
            Wake::Soon => self.wake(Sleep::Asleep),
            Wake::Now => self.wake(Sleep::WithTimer),
        }
        Ok(())
    }

    /// Sends without waking. The shared line goes only with a message that is likely to be answered.
    #[inline(always)]
    pub(crate) fn put(
        &mut self,
        tag: u8,
        head: &[u8],
        body: &[u8],
        is_call: bool,
    ) -> Result<(), ChannelError> {
        let (ring, position) = (self.side.own_and_peer().0.ring(), self.writer.position());
        let is_short = head.len() + body.len() <= LINE_BYTES;
        if is_short && is_call && self.holds_line {
            self.holds_line = false;
            self.side.layout().shared_line.write(position, S::IS_CLIENT, tag, head, body);
        } else if is_short && let Some(room) = self.writer.reserve(ring, LINE_BYTES) {
            room.write_short(tag, head, body);
            self.wake_if_filling(position);
        } else {
            return self.send_frames(tag, Source(head, body));
        }
        Ok(())
    }

    fn send_frames(&mut self, tag: u8, mut source: Source<'_>) -> Result<(), ChannelError> {
        if source.remaining() > self.limit {
            return Err(ChannelError::TooLarge);
        }
        loop {
            let (remaining, before) = (source.remaining(), self.writer.position());
            let Some(room) = self.writer.reserve(self.side.own_and_peer().0.ring(), remaining)
            else {
                self.wake(Sleep::WithTimer);
                self.wait(Awaited::Answer, Sleep::Stalled, |side, writer| {
                    writer.has_room(side.own_and_peer().0.ring(), remaining)
                })?;
                continue;
            };
            room.write(tag, &mut source);
            self.wake_if_filling(before);
            if source.remaining() == 0 {
                return Ok(());
            }
        }
    }

    /// Once a quarter lap, wakes a reader that is half a ring behind, so the writer need not stall.
    #[inline]
    fn wake_if_filling(&mut self, before: u64) {
        let ring = self.side.own_and_peer().0.ring();
        let quarter = ring.lines.len() as u64 / 4;
        if before / quarter != self.writer.position() / quarter
            && self.writer.backlog(ring) >= 2 * quarter
        {
            self.wake(Sleep::WithTimer);
        }
    }

    #[inline]
    pub(crate) fn wake(&mut self, least: Sleep) {
        if let sleep @ 1.. = self.side.own_and_peer().1.sleep.take_word(least) {
            self.side.wake_peer(sleep);
            self.peer_is_waking = true;
        }
    }

    /// Replaces `out` with the next message and returns its tag, if all of it has come.
    #[inline(always)]
    pub fn try_receive(&mut self, out: &mut Vec<u8>) -> Result<Option<u8>, ChannelError> {
        self.receive_frames(out, false)
    }

    /// The same, but it reads no more than one frame.
    pub fn try_receive_frame(&mut self, out: &mut Vec<u8>) -> Result<Option<u8>, ChannelError> {
        self.receive_frames(out, true)
    }

    /// Whether only a part of a message has been read.
    pub fn is_in_message(&self) -> bool {
        !self.partial.is_empty()
    }

    #[inline(always)]
    fn receive_frames(
        &mut self,
        out: &mut Vec<u8>,
        only_one: bool,
    ) -> Result<Option<u8>, ChannelError> {
        out.clear();
        if !self.partial.is_empty() {
            std::mem::swap(out, &mut self.partial);
        }
        loop {
            let ring = self.side.own_and_peer().1.ring();
            let (position, line) = (self.reader.position(), &self.side.layout().shared_line);
            let read = match line.next(ring, position, self.holds_line, !S::IS_CLIENT) {
                Next::InLine(mark) => {
                    self.holds_line = true;
                    return line.take(mark, out).map(Some).map_err(|_| ChannelError::Corrupt);
                }
                Next::InRing => self.reader.read(ring, out),
                Next::Nowhere => Ok(None),
            };
            let Some(frame) = read.map_err(|_| ChannelError::Corrupt)? else {
                if !out.is_empty() {
                    std::mem::swap(out, &mut self.partial);
                }
                return Ok(None);
            };
            let frame_limit = ring.frame_limit();
            if self.reader.release(ring) {
                self.wake(Sleep::Stalled);
            }
            if out.len() > self.limit {
                return Err(ChannelError::TooLarge);
            }
            if !frame.more {
                return Ok(Some(frame.tag));
            }
            make_room(out, frame_limit + LINE_BYTES)?;
            if only_one {
                std::mem::swap(out, &mut self.partial);
                return Ok(None);
            }
        }
    }

    /// Waits for the next message. What the peer sent before it went is still received.
    #[inline(always)]
    pub fn receive(&mut self, out: &mut Vec<u8>) -> Result<u8, ChannelError> {
        loop {
            let has_news = self.news_check();
            self.wait(Awaited::Answer, Sleep::Asleep, |side, _| has_news(side))?;
            if let Some(tag) = self.try_receive(out)? {
                return Ok(tag);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn wait(
        &mut self,
        awaited: Awaited,
        sleep: Sleep,
        mut ready: impl FnMut(&S, &mut Writer) -> bool,
    ) -> Result<(), ChannelError> {
        if self.spin(awaited, &mut ready) {
            return Ok(());
        }
        let flag = &self.side.own_and_peer().0.sleep;
        let result = loop {
            flag.announce(sleep);
            // Read first: if the peer is gone, `ready` then sees all that it ever did.
            let closed = self.side.is_closed();
            if ready(&self.side, &mut self.writer) {
                break Ok(());
            }
            if closed {
                break Err(ChannelError::Closed);
            }
            self.side.block(sleep);
        };
        flag.retract();
        result
    }

    #[inline(always)]
    pub(crate) fn spin(
        &mut self,
        awaited: Awaited,
        mut ready: impl FnMut(&S, &mut Writer) -> bool,
    ) -> bool {
        let (mine, theirs) = self.side.own_and_peer();
        let cpu = current_cpu().wrapping_add(1);
        if cpu != self.cpu {
            self.cpu = cpu;
            // Relaxed: only a hint for the line below.
            mine.cpu.store(cpu, Ordering::Relaxed);
        }
        let is_answer = awaited == Awaited::Answer;
        let peer_is_waking = std::mem::take(&mut self.peer_is_waking) && is_answer;
        let ready = || ready(&self.side, &mut self.writer);
        // Spinning on the peer's CPU only keeps the peer from answering. Relaxed: a hint.
        theirs.cpu.load(Ordering::Relaxed) != cpu
            && self.spinners[awaited as usize].spin(
                peer_is_waking,
                is_answer && !self.holds_line,
                ready,
            )
    }

    /// Tells whether there is something to receive, for as long as nothing is received.
    #[inline(always)]
    pub(crate) fn news_check(&self) -> impl Fn(&S) -> bool + use<S> {
        let (position, holds_line) = (self.reader.position(), self.holds_line);
        move |side| {
            !holds_line && side.layout().shared_line.mark(position, !S::IS_CLIENT).is_some()
                || side.own_and_peer().1.ring().ready_at(position)
        }
    }
}

/// Room for the next frame. The peer chooses a message's length, so this must be able to fail. Growing
/// by an eighth, rather than doubling, asks for little more address space than the message needs.
#[cold]
fn make_room(message: &mut Vec<u8>, frame: usize) -> Result<(), ChannelError> {
    if message.capacity() - message.len() >= frame {
        return Ok(());
    }
    let more = (4 * frame).max(message.len() / 8);
    let may_grow =
        message.len() < SPARE_BYTES / 8 || has_address_space(more + SPARE_BYTES) && can_touch(more);
    (may_grow && message.try_reserve_exact(more).is_ok())
        .then_some(())
        .ok_or(ChannelError::NoMemory)
}
