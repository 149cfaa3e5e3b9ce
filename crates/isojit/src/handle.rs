//! Handles: the only names for objects that cross the boundary.
//!
//! The top byte is the kind. The rest is a serial number times an odd constant, which keeps
//! handles unique while a small or nearby integer names nothing. A table holds whole handles, so a
//! stale or foreign one is simply absent.

use std::sync::atomic::{AtomicU64, Ordering};

const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy)]
pub(crate) enum HandleKind {
    Context = 0xc1,
    Object = 0xc2,
    Graph = 0xd1,
    Result = 0xd2,
    Trace = 0xd3,
}

fn handle(kind: HandleKind, serial: u64) -> u64 {
    (kind as u64) << 56 | serial.wrapping_mul(SCATTER) & (u64::MAX >> 8)
}

/// Names an object that the runtime has lent to a task. It can travel inside requests, questions,
/// answers and code, and [`Compilation::resolve`](crate::Compilation::resolve) turns it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientHandle(u64);

impl ClientHandle {
    pub(crate) fn fresh(kind: HandleKind) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        // Relaxed: only uniqueness matters.
        Self(handle(kind, NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    /// Takes any number. A wrong one is an error when it is resolved.
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The handle as a number, which is never 0.
    pub fn to_bits(self) -> u64 {
        self.0
    }
}

/// Names a graph, a result or a trace that the compiler has lent for one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CompilerHandle(pub(crate) u64);

impl CompilerHandle {
    /// Isolates do not know each other's handles, so one is derived from the offer that began the
    /// attempt, which is unique in the client's process, and from the event's place in it.
    #[inline]
    pub(crate) fn derive(kind: HandleKind, offer: u64, event: u64) -> Self {
        Self(handle(kind, offer.wrapping_mul(SCATTER).rotate_left(29).wrapping_add(event)))
    }

    /// The handle as a number, which is never 0.
    pub fn to_bits(self) -> u64 {
        self.0
    }
}
