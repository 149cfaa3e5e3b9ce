//! What a compiler returned.

use isojit_process::CodeBytes;
use std::fmt;
use std::fs::File;
use std::ops::Deref;

/// A compiler's code: opaque bytes, which the isolate can no longer change. Clones share them.
#[derive(Clone)]
pub struct Code(pub(crate) CodeBytes);

impl Code {
    /// The sealed file that holds the bytes, if the compiler [returned one](crate::Job::succeed_with_file).
    pub fn file(&self) -> Option<&File> {
        self.0.file()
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
