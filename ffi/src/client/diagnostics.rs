//! Where dumps and bundles go.

use super::builder::{configure, isojit_builder};
use crate::common::arguments::{known, os_text, text};
use crate::common::status::{Checked, guard, isojit_status, same_numbers};
use isojit::{DumpFormat, FailureAction};
use std::ffi::c_char;

/// An `ISOJIT_ACTION_` number: what a client does about a failure that is not a bailout.
pub type isojit_failure_action = u32;
/// Nothing.
pub const ISOJIT_ACTION_SILENT: isojit_failure_action = 1;
/// It logs one message. This is the default.
pub const ISOJIT_ACTION_PRINT: isojit_failure_action = 2;
/// It writes a bundle and, unless a limit was hit, tries once more with every dump on. While dumps
/// are already on, it only logs.
pub const ISOJIT_ACTION_DIAGNOSE: isojit_failure_action = 3;
same_numbers!(FailureAction: ISOJIT_ACTION_SILENT = Silent, ISOJIT_ACTION_PRINT = Print, ISOJIT_ACTION_DIAGNOSE = Diagnose);

/// An `ISOJIT_DUMP_FORMAT_` number.
pub type isojit_dump_format = u32;
/// Salver trace events: JSON, one object a line.
pub const ISOJIT_DUMP_FORMAT_SALVER: isojit_dump_format = 1;
/// BGV 7.0, for IdealGraphVisualizer and Seafoam.
pub const ISOJIT_DUMP_FORMAT_BGV: isojit_dump_format = 2;

fn format_of(format: isojit_dump_format) -> Checked<DumpFormat> {
    match format {
        ISOJIT_DUMP_FORMAT_SALVER => Ok(DumpFormat::Salver),
        ISOJIT_DUMP_FORMAT_BGV => Ok(DumpFormat::Bgv),
        _ => known(None, "format", format),
    }
}

/// Sets what the client does about a failure that is not a bailout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_on_failure(
    builder: *mut isojit_builder,
    action: isojit_failure_action,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        known(FailureAction::from_number(action), "action", action)
            .and_then(|action| configure(builder, |builder| builder.on_failure(action)))
    })
}

/// Sets where bundles go, and the action to `ISOJIT_ACTION_DIAGNOSE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_diagnostics(
    builder: *mut isojit_builder,
    directory: *const c_char,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        os_text(directory, length)
            .and_then(|directory| configure(builder, |builder| builder.diagnostics(directory)))
    })
}

/// Dumps graphs to new files in `directory`, one an isolate. It may be repeated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_dump(
    builder: *mut isojit_builder,
    directory: *const c_char,
    length: usize,
    format: isojit_dump_format,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let (directory, format) = (os_text(directory, length)?, format_of(format)?);
        configure(builder, |builder| builder.dump(directory, format))
    })
}

/// Dumps graphs to a TCP listener at "HOST:PORT", or at the format's usual address if that is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_dump_to(
    builder: *mut isojit_builder,
    address: *const c_char,
    length: usize,
    format: isojit_dump_format,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let (address, format) = (text(address, length)?, format_of(format)?);
        configure(builder, |builder| builder.dump_to(address, format))
    })
}

/// Dumps only tasks whose names match `glob`, in which * is any text and ? any character.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_dump_filter(
    builder: *mut isojit_builder,
    glob: *const c_char,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        text(glob, length).and_then(|glob| configure(builder, |builder| builder.dump_filter(&glob)))
    })
}
