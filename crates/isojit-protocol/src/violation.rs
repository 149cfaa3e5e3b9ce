//! Reading what the peer sent, which may be anything.

use bytemuck::Pod;
use isojit_channel::ChannelError;
use std::fmt;

/// Why the conversation cannot go on. Unless it is a shortage, the peer broke the protocol.
#[derive(Debug)]
pub struct Violation(
    /// Boxed, since one word keeps every message's result in registers.
    Box<Details>,
);

#[derive(Debug)]
struct Details {
    what: String,
    is_shortage: bool,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.what.fmt(f)
    }
}

impl Violation {
    /// Says what the peer did.
    #[cold]
    pub fn new(what: impl Into<String>) -> Self {
        Self(Box::new(Details { what: what.into(), is_shortage: false }))
    }

    /// Whether this side ran out of memory, for which the peer is not to blame.
    pub fn is_shortage(&self) -> bool {
        self.0.is_shortage
    }

    /// It sent a message that was not due.
    #[cold]
    pub fn unexpected(tag: u8) -> Self {
        Self::new(format!("a message of kind {tag} came out of turn"))
    }
}

impl From<ChannelError> for Violation {
    #[cold]
    fn from(error: ChannelError) -> Self {
        let is_shortage = error == ChannelError::NoMemory;
        Self(Box::new(Details { what: error.to_string(), is_shortage }))
    }
}

/// Splits a message into its record and its loose bytes.
#[inline]
pub fn split<T: Pod>(message: &[u8]) -> Result<(T, &[u8]), Violation> {
    match message.split_at_checked(size_of::<T>()) {
        Some((record, rest)) => Ok((bytemuck::pod_read_unaligned(record), rest)),
        None => Err(Violation::new("a message is too short")),
    }
}
