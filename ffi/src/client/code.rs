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

/// Gives 1 if this process can allocate and write so many more bytes just now, and otherwise 0. Ask before you copy large code:
/// in a container the allocation succeeds, and the kernel kills whoever writes to it.
#[unsafe(no_mangle)]
pub extern "C" fn isojit_has_room_for(bytes: usize) -> u32 {
    isojit::has_room_for(bytes).into()
}
