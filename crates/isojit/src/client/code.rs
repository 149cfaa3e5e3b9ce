//! What a compiler returned.

use crate::protocol::Violation;
use isojit_channel::Socket;
use isojit_channel::sealed::Sealed;
use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::Arc;

/// A compiler's code: opaque bytes, which the isolate can no longer change. Clones share them.
#[derive(Clone)]
pub struct Code(Bytes);

#[derive(Clone)]
enum Bytes {
    Copied(Arc<[u8]>),
    Mapped(Arc<Sealed>),
}

impl Code {
    pub(super) fn copy(bytes: &[u8]) -> Self {
        Self(Bytes::Copied(bytes.into()))
    }

    /// Takes the file that the isolate sent just before its success.
    pub(super) fn receive(socket: &Socket, hole_limit: usize) -> Result<Self, Violation> {
        let file = socket.receive(1).and_then(|(_, mut fds)| {
            fds.pop().ok_or_else(|| io::Error::other("no descriptor came"))
        });
        let sealed = file
            .and_then(|file| Sealed::open(file, hole_limit))
            .map_err(|error| Violation::new(format!("the code's file cannot be used: {error}")))?;
        Ok(Self(Bytes::Mapped(sealed.into())))
    }

    /// The sealed file that holds the bytes, if the compiler [returned one](crate::Job::succeed_with_file).
    pub fn file(&self) -> Option<&File> {
        match &self.0 {
            Bytes::Copied(_) => None,
            Bytes::Mapped(sealed) => Some(sealed.file()),
        }
    }
}

impl Deref for Code {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Copied(bytes) => bytes,
            Bytes::Mapped(sealed) => sealed.bytes(),
        }
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Code({} bytes)", self.len())
    }
}
