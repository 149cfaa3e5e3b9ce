//! The handle that a callback gets for its compilation.

use crate::common::arguments::isojit_string;
use crate::common::scope::{self, Scoped};
use isojit::{Compilation, Event};

/// The handle of a task, at the moment of one event, query or install.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_compilation {
    pub bits: u64,
}

pub(crate) struct Context<'a> {
    pub compilation: &'a Compilation<'a>,
    pub event: Option<&'a Event<'a>>,
    /// Lists that C was given, by the address of their strings, kept until the callback returns.
    pub lists: Vec<(*const String, Vec<isojit_string>)>,
}

// SAFETY: no other type has this kind.
unsafe impl Scoped for Context<'_> {
    const KIND: u8 = 0xe2;
}

#[inline(always)]
pub(crate) fn lend_compilation<'a>(
    compilation: &'a Compilation<'a>,
    event: Option<&'a Event<'a>>,
    callback: impl FnOnce(isojit_compilation),
) {
    scope::lend(&mut Context { compilation, event, lists: Vec::new() }, |bits| {
        callback(isojit_compilation { bits })
    });
}
