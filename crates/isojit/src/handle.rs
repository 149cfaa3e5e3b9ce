//! Handles: the only names for objects that cross the boundary.

use isojit_protocol::HandleKind;
use std::sync::atomic::{AtomicU64, Ordering};

/// Names an object that the runtime has lent to a task. It can travel inside requests, questions,
/// answers and code, and [`Compilation::resolve`](crate::Compilation::resolve) turns it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientHandle(u64);

impl ClientHandle {
    pub(crate) fn fresh(kind: HandleKind) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        // Relaxed: only uniqueness matters.
        Self(kind.numbered(NEXT.fetch_add(1, Ordering::Relaxed)))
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
    /// The handle as a number, which is never 0.
    pub fn to_bits(self) -> u64 {
        self.0
    }
}
