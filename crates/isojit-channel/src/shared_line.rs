//! One cache line that carries both a short call and its reply.
//!
//! A message in a ring moves a line between cores twice: the writer must take it from the reader that
//! polls it, and the reader must fetch it again. A reply that is written into the line that the call
//! came in moves it once. So the side that last received through this line *holds* it, and may use it
//! for its next short message. That message is stamped with its sender's ring position, which is its
//! place among the ring's messages.

use crate::atomic::Ordering;
use crate::ring::{
    BadFrame, LENGTH_MASK, LINE_BYTES, Line, Ring, STAMP_MASK, TAG_SHIFT, append_bytes, pack,
    stamp, store_bytes,
};

const FROM_CLIENT: u64 = 1 << 31;

/// The line.
#[repr(C, align(128))]
#[derive(Default)]
pub struct SharedLine(Line);

/// Where a reader's next message is.
pub enum Next {
    /// In the shared line, with this mark.
    InLine(u64),
    /// In the ring.
    InRing,
    /// It has not come.
    Nowhere,
}

fn signature(position: u64, from_client: bool) -> u64 {
    stamp(position) | if from_client { FROM_CLIENT } else { 0 }
}

impl SharedLine {
    /// Writes a message, after which the other side holds the line.
    #[inline(always)]
    pub fn write(&self, position: u64, from_client: bool, tag: u8, head: &[u8], body: &[u8]) {
        store_bytes(&self.0, pack(head, body));
        let mark = signature(position, from_client)
            | u64::from(tag) << TAG_SHIFT
            | (head.len() + body.len()) as u64;
        // Release pairs with the Acquire in `mark`: our reads of the line, and the bytes, precede it.
        self.0.words[0].store(mark, Ordering::Release);
    }

    /// The mark of the message that is next for a reader at `position`, if it is here.
    #[inline(always)]
    pub(crate) fn mark(&self, position: u64, from_client: bool) -> Option<u64> {
        // Acquire pairs with the Release in `write`.
        let mark = self.0.words[0].load(Ordering::Acquire);
        (mark & (STAMP_MASK | FROM_CLIENT) == signature(position, from_client)).then_some(mark)
    }

    /// Finds the next message for a reader of `ring` at `position`.
    #[inline(always)]
    pub fn next(
        &self,
        ring: Ring<'_>,
        position: u64,
        reader_holds_line: bool,
        from_client: bool,
    ) -> Next {
        // The ring is looked at first: a message in the line that came before its frame is then seen too.
        let has_frame = ring.ready_at(position);
        match (!reader_holds_line).then(|| self.mark(position, from_client)).flatten() {
            Some(mark) => Next::InLine(mark),
            None if has_frame => Next::InRing,
            None => Next::Nowhere,
        }
    }

    /// Appends the message with this mark to `out`, and returns its tag.
    #[inline(always)]
    pub fn take(&self, mark: u64, out: &mut Vec<u8>) -> Result<u8, BadFrame> {
        let length = (mark & LENGTH_MASK) as usize;
        if length > LINE_BYTES || !out.is_empty() {
            return Err(BadFrame);
        }
        if length > 0 {
            append_bytes(&self.0, out);
            out.truncate(length);
        }
        Ok((mark >> TAG_SHIFT) as u8)
    }
}
