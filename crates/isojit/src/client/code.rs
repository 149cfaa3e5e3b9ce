//! What a compiler returned.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// A compiler's code: opaque bytes, which the isolate can no longer change. Clones share them.
#[derive(Clone)]
pub struct Code(Arc<[u8]>);

impl Code {
    pub(super) fn copy(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl Deref for Code {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Code({} bytes)", self.len())
    }
}
