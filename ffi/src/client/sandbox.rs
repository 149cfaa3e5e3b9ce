//! Confining isolates.

use super::builder::{configure, isojit_builder};
use crate::common::arguments::{known, os_text};
use crate::common::status::{guard, isojit_status, same_numbers};
use isojit::Sandbox;
use std::ffi::c_char;

/// An `ISOJIT_SANDBOX_` number.
pub type isojit_sandbox = u32;
/// An isolate has its host's rights and environment. This is the default.
pub const ISOJIT_SANDBOX_OFF: isojit_sandbox = 1;
/// An isolate is confined as far as it can be, and a warning tells what is lacking.
pub const ISOJIT_SANDBOX_BEST_EFFORT: isojit_sandbox = 2;
/// An isolate that cannot be wholly confined does not start.
pub const ISOJIT_SANDBOX_REQUIRED: isojit_sandbox = 3;
same_numbers!(Sandbox:
    ISOJIT_SANDBOX_OFF = Off, ISOJIT_SANDBOX_BEST_EFFORT = BestEffort, ISOJIT_SANDBOX_REQUIRED = Required,
);

/// Has each isolate confine itself once its compiler is made. It then cannot open or change files, reach
/// a socket, run a program or touch another process, and such a call returns an error. It does not get
/// the host's environment. A subverted compiler can still return bad code.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_sandbox(
    builder: *mut isojit_builder,
    sandbox: isojit_sandbox,
) -> isojit_status {
    guard(|| {
        let sandbox = known(Sandbox::from_number(sandbox), "sandbox", sandbox)?;
        // SAFETY: the caller's contract.
        unsafe { configure(builder, |builder| builder.sandbox(sandbox)) }
    })
}

/// Lets a confined compiler read this file, or all that is in this folder. It may be repeated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_sandbox_read(
    builder: *mut isojit_builder,
    path: *const c_char,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        os_text(path, length).and_then(|path| configure(builder, |it| it.sandbox_read(path)))
    })
}

/// Passes this variable of the host's on to a confined isolate. It may be repeated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_sandbox_env(
    builder: *mut isojit_builder,
    name: *const c_char,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        os_text(name, length).and_then(|name| configure(builder, |it| it.sandbox_env(name)))
    })
}
