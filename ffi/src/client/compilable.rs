//! The runtime's object behind a task.

use super::code::isojit_code;
use super::context::{isojit_compilation, lend_compilation};
use crate::common::arguments::{Owned, growable, isojit_finalise_fn};
use crate::common::reply::{Reply, isojit_reply};
use isojit::{Code, Compilable, Compilation, Refusal};
use std::ffi::c_void;

/// The runtime's object behind a task.
#[repr(C)]
pub struct isojit_compilable {
    pub struct_size: u32,
    pub reserved: u32,
    pub data: *mut c_void,
    pub finalise: isojit_finalise_fn,
    /// Answers the compiler through `reply`, by default with no bytes. It may take its time: the
    /// deadline does not run meanwhile. If it is null, queries are refused for good.
    pub query: Option<
        unsafe extern "C" fn(
            data: *mut c_void,
            compilation: isojit_compilation,
            kind: u32,
            question: *const c_void,
            length: usize,
            reply: isojit_reply,
        ),
    >,
    /// Installs the code, before listeners hear of the success. A refusal through `reply` makes a
    /// bailout instead. Cancelled code never comes here. It may be null.
    pub install: Option<
        unsafe extern "C" fn(
            data: *mut c_void,
            compilation: isojit_compilation,
            code: *const isojit_code,
            reply: isojit_reply,
        ),
    >,
}
growable!(isojit_compilable.reserved = 40);

pub(crate) struct ForeignCompilable(pub Owned, pub isojit_compilable);

// SAFETY: the struct's one data pointer is the `Owned`'s, which may be shared.
unsafe impl Send for ForeignCompilable {}
// SAFETY: as above.
unsafe impl Sync for ForeignCompilable {}

impl Compilable for ForeignCompilable {
    fn query(
        &self,
        compilation: &Compilation<'_>,
        kind: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        let query = self
            .1
            .query
            .ok_or_else(|| Refusal::permanent("the runtime does not answer queries"))?;
        // SAFETY: the host gave the function and its data together.
        let call = |handle, reply| unsafe {
            query(self.0.get(), handle, kind, question.as_ptr().cast(), question.len(), reply)
        };
        Reply::collect(|reply| lend_compilation(compilation, None, |handle| call(handle, reply)))
            .into_result()
    }

    fn install(&self, compilation: &Compilation<'_>, code: &Code) -> Result<(), Refusal> {
        let (Some(install), code) = (self.1.install, isojit_code::of(code)) else { return Ok(()) };
        // SAFETY: the host gave the function and its data together.
        let call = |handle, reply| unsafe { install(self.0.get(), handle, &code, reply) };
        Reply::collect(|reply| lend_compilation(compilation, None, |handle| call(handle, reply)))
            .into_result()
            .map(drop)
    }
}
