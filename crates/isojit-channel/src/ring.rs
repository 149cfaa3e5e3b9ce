//! A ring of frames with one writer and one reader.
//!
//! The ring is an array of cache lines. Word 0 of every line is a mark and the other seven carry
//! bytes. A frame's first mark holds its position, tag and length; its other marks are zero. As
//! bytes never lie where a mark does, nothing left from an earlier lap can pass for a new frame,
//! and a short message costs one cache line with no cursor to fetch.

use crate::atomic::{AtomicU64, Ordering};

/// The bytes that one line carries.
pub const LINE_BYTES: usize = 56;

const READY: u64 = 1 << 63;
pub(crate) const STAMP_MASK: u64 = !0 << 32;
const MORE: u64 = 1 << 31;
pub(crate) const TAG_SHIFT: u32 = 20;
pub(crate) const LENGTH_MASK: u64 = (1 << TAG_SHIFT) - 1;

/// One cache line of a ring.
#[repr(C, align(64))]
#[derive(Default)]
pub struct Line {
    /// The mark, and then the bytes.
    pub words: [AtomicU64; 8],
}

/// The shared parts of a ring.
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    /// A power of two of them, at least 4.
    pub lines: &'a [Line],
    /// The position up to which the reader is done with the lines.
    pub released: &'a AtomicU64,
}

impl Ring<'_> {
    /// The longest frame. A quarter of the ring lets a long message stream through it.
    #[inline]
    pub fn frame_limit(self) -> usize {
        self.lines.len() / 4 * LINE_BYTES
    }

    /// Whether a frame is ready at `position`.
    #[inline]
    pub fn ready_at(self, position: u64) -> bool {
        // Acquire pairs with the Release in `Room::publish`.
        self.line(position).words[0].load(Ordering::Acquire) & STAMP_MASK == stamp(position)
    }

    #[inline]
    fn line(&self, position: u64) -> &Line {
        &self.lines[position as usize & (self.lines.len() - 1)]
    }
}

#[inline]
pub(crate) fn stamp(position: u64) -> u64 {
    READY | position << 32
}

#[inline]
fn lines_for(length: usize) -> u64 {
    length.div_ceil(LINE_BYTES).max(1) as u64
}

/// The unsent rest of a message that lies in two places.
pub struct Source<'a>(pub &'a [u8], pub &'a [u8]);

impl Source<'_> {
    /// The bytes that are left.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.0.len() + self.1.len()
    }

    /// Takes the next line's worth, padded with zeros.
    #[inline(always)]
    pub(crate) fn take_line(&mut self) -> [u64; 7] {
        if self.0.is_empty() {
            self.0 = std::mem::take(&mut self.1);
        }
        if let Some((line, rest)) = self.0.split_first_chunk::<LINE_BYTES>() {
            self.0 = rest;
            return bytemuck::cast(*line);
        }
        let (taken, rest) = self.1.split_at(self.1.len().min(LINE_BYTES - self.0.len()));
        pack(std::mem::replace(self, Source(rest, &[])).0, taken)
    }
}

/// The writing end's private cursors.
#[derive(Default)]
pub struct Writer {
    position: u64,
    released: u64,
}

impl Writer {
    /// The number of lines written so far.
    #[inline]
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether the next frame of a message with `remaining` bytes fits.
    #[inline]
    pub fn has_room(&mut self, ring: Ring<'_>, remaining: usize) -> bool {
        let allowed = ring.lines.len() as u64 - lines_for(remaining.min(ring.frame_limit()));
        self.position - self.released <= allowed || self.backlog(ring) <= allowed
    }

    /// The number of lines that the reader has not released.
    pub fn backlog(&mut self, ring: Ring<'_>) -> u64 {
        // Acquire pairs with the Release in `Reader::release`: its loads precede our stores.
        let claimed = ring.released.load(Ordering::Acquire);
        // A cursor that runs backwards or past ours is nonsense, and changes nothing.
        if (self.released..=self.position).contains(&claimed) {
            self.released = claimed;
        }
        self.position - self.released
    }

    /// Room for the next frame of a message with `remaining` bytes, if the ring has it.
    #[inline(always)]
    pub fn reserve<'a>(&'a mut self, ring: Ring<'a>, remaining: usize) -> Option<Room<'a>> {
        self.has_room(ring, remaining).then_some(Room { writer: self, ring, remaining })
    }
}

/// Room for one frame, which exists only while the ring has it.
pub struct Room<'a> {
    writer: &'a mut Writer,
    ring: Ring<'a>,
    remaining: usize,
}

impl Room<'_> {
    /// Writes a message that fits in one line.
    #[inline(always)]
    pub fn write_short(self, tag: u8, head: &[u8], body: &[u8]) {
        let length = (head.len() + body.len()) as u64;
        self.publish(pack(head, body), u64::from(tag) << TAG_SHIFT | length, 1);
    }

    /// Writes the next frame of the message that the room was reserved for.
    pub fn write(self, tag: u8, source: &mut Source<'_>) {
        assert!(source.remaining() <= self.remaining);
        let length = source.remaining().min(self.ring.frame_limit());
        let more = if length < source.remaining() { MORE } else { 0 };
        let count = lines_for(length);
        let first = source.take_line();
        for index in 1..count {
            let line = self.ring.line(self.writer.position + index);
            store_bytes(line, source.take_line());
            // Relaxed: the first mark publishes it.
            line.words[0].store(0, Ordering::Relaxed);
        }
        self.publish(first, more | u64::from(tag) << TAG_SHIFT | length as u64, count);
    }

    /// The reader polls a frame's first line, so that one is written last and in one go.
    #[inline(always)]
    fn publish(self, first: [u64; 7], mark: u64, lines: u64) {
        let line = self.ring.line(self.writer.position);
        store_bytes(line, first);
        // Release pairs with the Acquire in `Reader::read`: the bytes precede the mark.
        line.words[0].store(stamp(self.writer.position) | mark, Ordering::Release);
        self.writer.position += lines;
    }
}

#[inline(always)]
pub(crate) fn pack(head: &[u8], body: &[u8]) -> [u64; 7] {
    let mut words = [0; 7];
    let (first, second) = bytemuck::bytes_of_mut(&mut words).split_at_mut(head.len());
    first.copy_from_slice(head);
    second[..body.len()].copy_from_slice(body);
    words
}

#[inline(always)]
pub(crate) fn store_bytes(line: &Line, words: [u64; 7]) {
    for (cell, word) in line.words[1..].iter().zip(words) {
        // Relaxed: the caller publishes the line afterwards.
        cell.store(word, Ordering::Relaxed);
    }
}

#[inline(always)]
pub(crate) fn append_bytes(line: &Line, out: &mut Vec<u8>) {
    // Relaxed: the caller has acquired whatever published the line.
    let words: [u64; 7] = std::array::from_fn(|i| line.words[i + 1].load(Ordering::Relaxed));
    out.extend_from_slice(bytemuck::bytes_of(&words));
}

/// What a frame's mark says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The kind of message.
    pub tag: u8,
    /// Whether the message goes on in the next frame.
    pub more: bool,
}

/// A mark that no [`Writer`] makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadFrame;

/// The reading end's private cursors.
#[derive(Default)]
pub struct Reader {
    position: u64,
    released: u64,
}

impl Reader {
    /// The number of lines read so far.
    #[inline]
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Appends the next frame's bytes to `out`, if one is ready.
    #[inline(always)]
    pub fn read(&mut self, ring: Ring<'_>, out: &mut Vec<u8>) -> Result<Option<Frame>, BadFrame> {
        // Acquire pairs with the Release in `Room::publish`.
        let mark = ring.line(self.position).words[0].load(Ordering::Acquire);
        if mark & STAMP_MASK != stamp(self.position) {
            return Ok(None);
        }
        let length = (mark & LENGTH_MASK) as usize;
        let (more, tag) = (mark & MORE != 0, (mark >> TAG_SHIFT) as u8);
        // Every event is such a frame.
        if length <= LINE_BYTES && !more {
            append_bytes(ring.line(self.position), out);
            out.truncate(out.len() - LINE_BYTES + length);
            self.position += 1;
            return Ok(Some(Frame { tag, more }));
        }
        self.read_long(ring, length, Frame { tag, more }, out).map(Some)
    }

    #[inline(never)]
    fn read_long(
        &mut self,
        ring: Ring<'_>,
        length: usize,
        frame: Frame,
        out: &mut Vec<u8>,
    ) -> Result<Frame, BadFrame> {
        // Only full frames are continued, so an endless message soon passes the size limit.
        if length > ring.frame_limit() || frame.more && length != ring.frame_limit() {
            return Err(BadFrame);
        }
        let end = out.len() + length;
        let count = lines_for(length);
        out.reserve(count as usize * LINE_BYTES);
        for index in 0..count {
            append_bytes(ring.line(self.position + index), out);
        }
        out.truncate(end);
        self.position += count;
        Ok(frame)
    }

    /// Gives read lines back to the writer, and says whether it did.
    ///
    /// It does so an eighth of the ring at a time, to keep the cursor's cache line still. A writer
    /// needs at most a quarter, so it is never stuck behind a reader that has read everything.
    #[inline]
    pub fn release(&mut self, ring: Ring<'_>) -> bool {
        if self.position - self.released < (ring.lines.len() as u64 / 8).max(1) {
            return false;
        }
        self.released = self.position;
        // Release pairs with the Acquire in `Writer::backlog`.
        ring.released.store(self.position, Ordering::Release);
        true
    }
}
