//! Where compilers run.

use crate::common::arguments::{free, give, object, object_mut, os_text, spend, update};
use crate::common::isolate::isojit_isolate;
use crate::common::status::{Checked, guard, isojit_status};
use isojit::Isolate;
use std::ffi::c_char;

/// This executable again, without arguments. It must have called `isojit_serve_if_isolate`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_isolate_current_exe(
    isolate: *mut *mut isojit_isolate,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { give(isolate, || Ok(isojit_isolate(Some(Isolate::current_exe())))) })
}

/// Another program, which calls `isojit_serve_if_isolate`. A name without a slash is looked up in PATH.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_isolate_command(
    program: *const c_char,
    length: usize,
    isolate: *mut *mut isojit_isolate,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(isolate, || Ok(isojit_isolate(Some(Isolate::command(os_text(program, length)?)))))
    })
}

/// Isolates that are borrowed from the pool whose socket is at `path`, for as long as there is work. The
/// host then has no child process. The pool must be its own user's or root's. The pool decides how its
/// isolates are started and confined, so `isojit_builder_sandbox` only says what the client needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_isolate_pool(
    path: *const c_char,
    length: usize,
    isolate: *mut *mut isojit_isolate,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(isolate, || Ok(isojit_isolate(Some(Isolate::pool(os_text(path, length)?)))))
    })
}

/// Trusts a pool of this user's too. The host runs whatever code that pool returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_isolate_pool_user(
    isolate: *mut isojit_isolate,
    user: u32,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        update(&mut unsafe { object_mut(isolate, "isolate") }?.0, |isolate| isolate.pool_user(user))
    })
}

/// Uses the process `own` while this pool or command cannot be used, and ends it once that can again. A relay
/// cannot be used while its cluster is away. `own` is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_isolate_fall_back_to(
    isolate: *mut isojit_isolate,
    own: *const isojit_isolate,
) -> isojit_status {
    // SAFETY: the caller's contract. The copy is made first, as the two may be one.
    guard(|| unsafe {
        let own = copy(own)?;
        update(&mut object_mut(isolate, "isolate")?.0, |isolate| isolate.fall_back_to(own))
    })
}

pub(crate) unsafe fn copy(isolate: *const isojit_isolate) -> Checked<Isolate> {
    // SAFETY: the caller's contract.
    spend(&mut unsafe { object(isolate, "isolate") }?.0.clone())
}

/// Adds an argument for the process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_isolate_arg(
    isolate: *mut isojit_isolate,
    argument: *const c_char,
    length: usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (isolate, argument) =
            unsafe { (object_mut(isolate, "isolate")?, os_text(argument, length)?) };
        update(&mut isolate.0, |isolate| isolate.arg(argument))
    })
}

/// Sets an environment variable for the process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_isolate_env(
    isolate: *mut isojit_isolate,
    name: *const c_char,
    name_length: usize,
    value: *const c_char,
    value_length: usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (isolate, name, value) = unsafe {
            (
                object_mut(isolate, "isolate")?,
                os_text(name, name_length)?,
                os_text(value, value_length)?,
            )
        };
        update(&mut isolate.0, |isolate| isolate.env(name, value))
    })
}

/// Sets the process's working directory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_isolate_current_dir(
    isolate: *mut isojit_isolate,
    path: *const c_char,
    length: usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (isolate, path) = unsafe { (object_mut(isolate, "isolate")?, os_text(path, length)?) };
        update(&mut isolate.0, |isolate| isolate.current_dir(path))
    })
}

/// Frees the description. Builders and clients that were made from it are not affected.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_isolate_free(isolate: *mut isojit_isolate) {
    // SAFETY: the caller's contract.
    unsafe { free(isolate) }
}
