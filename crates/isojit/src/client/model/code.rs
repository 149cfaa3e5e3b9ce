//! What a compiler returned.

use isojit_channel::linux::sealed::Sealed;
use isojit_protocol::KEPT_BYTES;
use std::fmt;
use std::fs::File;
use std::ops::Deref;
use std::sync::Arc;

/// A compiler's code: opaque bytes, which the isolate can no longer change. Clones share them.
#[derive(Clone)]
pub struct Code(Bytes);

#[derive(Clone)]
enum Bytes {
    Copied(Arc<[u8]>),
    /// The message that brought it, and where in that it starts.
    InMessage(Arc<Vec<u8>>, usize),
    Mapped(Arc<Sealed>),
}

impl Code {
    /// The bytes from `start` on. A large message is taken, so that its size is not allocated twice.
    pub(crate) fn from_message(message: &mut Vec<u8>, start: usize) -> Self {
        Self(match message.len() > KEPT_BYTES {
            true => Bytes::InMessage(std::mem::take(message).into(), start),
            false => Bytes::Copied(message[start..].into()),
        })
    }

    pub(crate) fn from_vec(bytes: Vec<u8>) -> Self {
        Self(Bytes::InMessage(bytes.into(), 0))
    }

    pub(crate) fn mapped(file: Sealed) -> Self {
        Self(Bytes::Mapped(file.into()))
    }

    /// The sealed file that holds the bytes, if the compiler [returned one](crate::Job::succeed_with_file).
    pub fn file(&self) -> Option<&File> {
        match &self.0 {
            Bytes::Copied(_) | Bytes::InMessage(..) => None,
            Bytes::Mapped(sealed) => Some(sealed.file()),
        }
    }
}

impl Deref for Code {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Copied(bytes) => bytes,
            Bytes::InMessage(message, start) => &message[*start..],
            Bytes::Mapped(sealed) => sealed.bytes(),
        }
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Code({} bytes)", self.len())
    }
}
