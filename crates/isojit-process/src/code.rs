//! The code that an isolate returns, in a message or as a sealed file.

use crate::fate::Verdict;
use crate::spec::IsolateSpec;
use isojit_channel::Packet;
use isojit_channel::linux::sealed::Sealed;
use isojit_protocol::{FailureKind, KEPT_BYTES, Violation};
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::Arc;

/// Bytes that the isolate can no longer change. Clones share them.
#[derive(Clone)]
pub enum CodeBytes {
    /// Few.
    Copied(Arc<[u8]>),
    /// The message that brought them, and where in that they start.
    InMessage(Arc<Vec<u8>>, usize),
    /// A whole file.
    Mapped(Arc<Sealed>),
}

impl CodeBytes {
    /// The bytes from `start` on. A large message is taken, so that its size is not allocated twice.
    pub fn from_message(message: &mut Vec<u8>, start: usize) -> Self {
        match message.len() > KEPT_BYTES {
            true => Self::InMessage(std::mem::take(message).into(), start),
            false => Self::Copied(message[start..].into()),
        }
    }

    /// The file, if they are one.
    pub fn file(&self) -> Option<&File> {
        match self {
            Self::Copied(_) | Self::InMessage(..) => None,
            Self::Mapped(sealed) => Some(sealed.file()),
        }
    }
}

impl From<Vec<u8>> for CodeBytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self::InMessage(bytes.into(), 0)
    }
}

impl Deref for CodeBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Copied(bytes) => bytes,
            Self::InMessage(message, start) => &message[*start..],
            Self::Mapped(sealed) => sealed.bytes(),
        }
    }
}

/// Takes the file that an isolate sent just before its success. The inner error is the owner's own shortage.
pub fn open_code_file(
    packet: io::Result<Packet>,
    spec: &IsolateSpec,
) -> Result<Result<CodeBytes, Verdict>, Violation> {
    let unusable = |error| Violation::new(format!("the code's file cannot be used: {error}"));
    let mut packet = packet.map_err(unusable)?;
    if packet.lacks_fds {
        let reason = "the host has no descriptor to spare for the code's file";
        return Ok(Err(Verdict::new(FailureKind::Bailout, reason)));
    }
    let file = packet.fds.pop().ok_or_else(|| unusable(io::Error::other("no descriptor came")))?;
    match Sealed::open(file, spec.code_file_limit, spec.message_limit) {
        Ok(file) => Ok(Ok(CodeBytes::Mapped(file.into()))),
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
            Ok(Err(Verdict::no_memory_for("the code's file")))
        }
        Err(error) => Err(unusable(error)),
    }
}
