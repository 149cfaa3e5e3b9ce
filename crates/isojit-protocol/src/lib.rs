//! Internal to [isojit](https://docs.rs/isojit): **not a public API**. It is what a client and an
//! isolate say to each other, which `docs/protocol.md` tells in order.
//!
//! A message is a tag, a `repr(C)` record and then loose bytes. Any change to them is a new
//! [version](handshake::VERSION), and no code serves another.
#![forbid(unsafe_code)]

mod handle;
pub mod handshake;
pub mod inputs;
pub mod introduction;
pub mod pool;
mod records;
pub mod relay;
mod strings;
mod tags;
mod terms;
mod violation;

pub use handle::HandleKind;
pub use records::*;
pub use strings::{TEXT_LIMIT, decode_strings, mib, push_string, short_text};
pub use tags::{detail, down, service, up, wants};
pub use terms::{FailureKind, Sandbox};
pub use violation::{Violation, split};

/// The lower of two limits, of which 0 is none.
pub fn lower_limit(a: u64, b: u64) -> u64 {
    if a == 0 || b == 0 { a.max(b) } else { a.min(b) }
}

/// A buffer up to this size is kept for the next message.
pub const KEPT_BYTES: usize = 1 << 20;

/// Frees a buffer that one large message has blown up.
#[inline]
pub fn trim(buffer: &mut Vec<u8>) {
    if buffer.capacity() > KEPT_BYTES {
        *buffer = Vec::new();
    }
}
