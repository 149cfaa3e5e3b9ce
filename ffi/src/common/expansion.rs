//! One call that a compiler expanded.

use super::arguments::growable;
use std::ffi::c_char;

/// One call that a compiler expanded, or the root. What is not known is 0 or null.
#[repr(C)]
pub struct isojit_expansion {
    pub struct_size: u32,
    /// The number of the expansion that has the call, or 0 for a root. They are numbered from 1, so
    /// each is one more than in Rust and in the event log.
    pub parent: u32,
    /// The call's position in the parent.
    pub position: u32,
    /// The callee's line.
    pub line: u32,
    /// The call's line, in the parent's file.
    pub call_line: u32,
    pub reserved: u32,
    pub name: *const c_char,
    pub name_length: usize,
    pub class_name: *const c_char,
    pub class_name_length: usize,
    pub file: *const c_char,
    pub file_length: usize,
    /// The receiver's type, if the receiver is a known constant.
    pub receiver: *const c_char,
    pub receiver_length: usize,
}
growable!(isojit_expansion.reserved = 88);
