//! How a callback answers or refuses.

use super::arguments::{bytes, text};
use super::scope::{self, Scoped};
use super::status::{guard, isojit_status};
use isojit::Refusal;
use std::ffi::{c_char, c_void};

/// The handle through which a callback answers or refuses.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_reply {
    pub bits: u64,
}

#[derive(Default)]
pub(crate) struct Reply {
    pub answer: Vec<u8>,
    /// The reason, and whether it is permanent.
    pub refusal: Option<(String, bool)>,
}

// SAFETY: no other type has this kind.
unsafe impl Scoped for Reply {
    const KIND: u8 = 0xe1;
}

impl Reply {
    pub fn collect(callback: impl FnOnce(isojit_reply)) -> Self {
        let mut reply = Self::default();
        scope::lend(&mut reply, |bits| callback(isojit_reply { bits }));
        reply
    }

    pub fn into_result(self) -> Result<Vec<u8>, Refusal> {
        match self.refusal {
            None => Ok(self.answer),
            Some((reason, true)) => Err(Refusal::permanent(reason)),
            Some((reason, false)) => Err(Refusal::temporary(reason)),
        }
    }
}

/// Adds to a query's answer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_reply_append(
    reply: isojit_reply,
    answer: *const c_void,
    length: usize,
) -> isojit_status {
    guard(|| {
        scope::with(reply.bits, |reply: &mut Reply| {
            // SAFETY: the caller's contract.
            unsafe { bytes(answer, length) }.map(|more| reply.answer.extend_from_slice(more))
        })
    })
}

/// Says no: for good if `permanent` is not 0, and otherwise for now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_reply_refuse(
    reply: isojit_reply,
    permanent: u32,
    reason: *const c_char,
    length: usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let reason = unsafe { text(reason, length) };
        scope::with(reply.bits, |reply: &mut Reply| {
            reason.map(|reason| reply.refusal = Some((reason.into(), permanent != 0)))
        })
    })
}
