//! Where compilers run.

use crate::common::arguments::{free, give, object_mut, os_text, update};
use crate::common::isolate::isojit_isolate;
use crate::common::status::{guard, isojit_status};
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
