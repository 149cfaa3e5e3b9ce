//! What a job can learn from the runtime's profiles, and tell of its inlining.

use super::job::isojit_job;
use crate::common::arguments::{give, out, put_optional, read, text};
use crate::common::expansion::isojit_expansion;
use crate::common::status::{guard, isojit_status};
use crate::common::view::isojit_view;
use isojit::{Expansion, ProfileId};
use std::ffi::c_char;

/// Reports a call that was expanded. `number`, which may be null, gets what its own calls name as their parent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_expand(
    job: isojit_job,
    expansion: *const isojit_expansion,
    number: *mut u32,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let given = read(expansion)?;
        let optional = |start: *const c_char, length| {
            (!start.is_null()).then(|| text(start, length)).transpose()
        };
        let (name, class) = (
            text(given.name, given.name_length)?,
            optional(given.class_name, given.class_name_length)?,
        );
        let (file, receiver) = (
            optional(given.file, given.file_length)?,
            optional(given.receiver, given.receiver_length)?,
        );
        let describe = || {
            let mut it = Expansion::new(name);
            (it.parent, it.position) = (given.parent.checked_sub(1), given.position);
            [it.line, it.call_line] =
                [given.line, given.call_line].map(|line| (line != 0).then_some(line));
            [it.class, it.file, it.receiver] =
                [class, file, receiver].map(|text| text.map(Into::into));
            it
        };
        job.tell(|job| job.expand(describe))
            .map(|index| put_optional(number, index.wrapping_add(1)))
    })
}

/// A view of any live profile in the client's store. It costs a copy, and never waits. A freed profile
/// is `ISOJIT_ERROR_REFUSED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_profile(
    job: isojit_job,
    id: u64,
    view: *mut *mut isojit_view,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(view, || {
            job.call(|running| running.job.profile(ProfileId::from_bits(id))).map(isojit_view)
        })
    })
}

/// Notes the size of a method's IR, for later compilations in any isolate. The first `kind` of IR that a
/// client hears of is the only one that it keeps: `kept`, which may be null, gets 0 for another.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_note_ir_size(
    job: isojit_job,
    profile: u64,
    kind: u32,
    size: u64,
    kept: *mut u32,
) -> isojit_status {
    let noted =
        || job.call(|running| running.job.note_ir_size(ProfileId::from_bits(profile), kind, size));
    // SAFETY: the caller's contract.
    guard(|| noted().map(|noted| unsafe { put_optional(kept, noted.into()) }))
}

/// Gives the size that was last noted for a method under this `kind`, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_ir_size(
    job: isojit_job,
    profile: u64,
    kind: u32,
    size: *mut i64,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let size = unsafe { out(size) }?;
        size.write(
            job.call(|running| running.job.ir_size(ProfileId::from_bits(profile), kind))?
                .map_or(-1, |noted| noted.try_into().unwrap_or(i64::MAX)),
        );
        Ok(())
    })
}
