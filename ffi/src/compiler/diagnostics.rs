//! What a compiler adds to a task's summary and to a bundle.

use super::job::isojit_job;
use crate::common::arguments::{required, text};
use crate::common::reply::{Reply, isojit_reply};
use crate::common::status::{guard, isojit_status};
use std::ffi::{c_char, c_void};

/// Gives an attachment's bytes through `isojit_reply_append`. It cannot use the job.
pub type isojit_attachment_fn =
    Option<unsafe extern "C" fn(data: *mut c_void, reply: isojit_reply)>;

/// Adds a warning to the task's summary, whether or not the job then succeeds. The first 256 are kept,
/// each up to 4 KiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_warn(
    job: isojit_job,
    warning: *const c_char,
    length: usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let warning = unsafe { text(warning, length) }?;
        job.call(|running| running.job.warn(&warning))
    })
}

/// In a diagnostic attempt, adds a line to the bundle's retry.log.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_log(
    job: isojit_job,
    line: *const c_char,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { text(line, length) }.and_then(|line| job.tell(|job| job.log(line))))
}

/// In a diagnostic attempt, adds a file to the bundle. `supplier` runs only then.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_attach(
    job: isojit_job,
    name: *const c_char,
    length: usize,
    supplier: isojit_attachment_fn,
    data: *mut c_void,
) -> isojit_status {
    // SAFETY: the caller's contract, and it gave the function and its data together.
    guard(|| unsafe {
        let (name, supplier) = (text(name, length)?, required(supplier, "supplier")?);
        job.tell(|job| job.attach(&name, || Reply::collect(|reply| supplier(data, reply)).answer))
    })
}
