//! A compiler's code.

use crate::common::arguments::{Growable, growable};
use isojit::Code;
use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;

/// A compiler's code: opaque bytes, which the isolate can no longer change.
#[repr(C)]
pub struct isojit_code {
    pub struct_size: u32,
    /// The sealed file that holds the bytes, or -1. It is the library's: duplicate it to keep it.
    pub descriptor: c_int,
    pub bytes: *const c_void,
    pub length: usize,
}
growable!(isojit_code = 24);

impl isojit_code {
    pub(crate) fn of(code: &Code) -> Self {
        Self {
            bytes: code.as_ptr().cast(),
            length: code.len(),
            descriptor: code.file().map_or(-1, AsRawFd::as_raw_fd),
            ..Self::blank()
        }
    }
}
