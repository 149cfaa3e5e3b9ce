//! One cache line that the two sides pass back and forth.
//!
//! A message in a ring costs two transfers of a line: the writer must take it from the reader that
//! polls it, and the reader must fetch it again. An answer written into the line that the question
//! came in costs one. So whoever last received through the baton holds it, and may use it for a
//! short message. The message is stamped with its sender's ring position, which is its place among
//! the ring's messages.

use crate::ring::{
    BadFrame, LENGTH_MASK, LINE_BYTES, Line, STAMP_MASK, TAG_SHIFT, append_bytes, pack, stamp,
    store_bytes,
};
use std::sync::atomic::Ordering;

const FROM_CLIENT: u64 = 1 << 31;

#[repr(C, align(128))]
pub struct Baton(Line);

fn signature(position: u64, from_client: bool) -> u64 {
    stamp(position) | if from_client { FROM_CLIENT } else { 0 }
}

impl Baton {
    #[inline(always)]
    pub(crate) fn pass(&self, position: u64, from_client: bool, tag: u8, head: &[u8], body: &[u8]) {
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
        // Acquire pairs with the Release in `pass`.
        let mark = self.0.words[0].load(Ordering::Acquire);
        (mark & (STAMP_MASK | FROM_CLIENT) == signature(position, from_client)).then_some(mark)
    }

    /// Appends the message with this mark to `out`, and returns its tag.
    #[inline(always)]
    pub(crate) fn take(&self, mark: u64, out: &mut Vec<u8>) -> Result<u8, BadFrame> {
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
