//! The built-in listeners.

use super::builder::{configure, isojit_builder};
use super::events::isojit_event_kind;
use super::task::{change, isojit_task};
use crate::common::arguments::{
    duplicate, free, give, isojit_write_fn, known, object, os_text, out, print,
};
use crate::common::status::{guard, isojit_status};
use isojit::{EventKind, EventLog, StatisticsListener, TraceListener};
use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

/// A listener that writes every event but phase as a line of JSON.
/// Any number of threads and clients may use it at once.
pub struct isojit_event_log(Arc<EventLog>);

/// A listener that sums up compilations. Any number of threads and clients may use it at once.
pub struct isojit_statistics(Arc<StatisticsListener>);

/// Adds a listener that prints one aligned line a finished attempt, to a duplicate of `descriptor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_trace(
    builder: *mut isojit_builder,
    descriptor: c_int,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        duplicate(descriptor).and_then(|file| unsafe {
            configure(builder, |builder| builder.listener(TraceListener::new(file)))
        })
    })
}

/// The same, for one task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_trace(
    task: *mut isojit_task,
    descriptor: c_int,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        duplicate(descriptor)
            .and_then(|file| change(task, |task| task.listener(TraceListener::new(file))))
    })
}

/// Writes to a duplicate of `descriptor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_event_log_new(
    descriptor: c_int,
    log: *mut *mut isojit_event_log,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(log, || Ok(isojit_event_log(EventLog::new(duplicate(descriptor)?).into())))
    })
}

/// Creates or replaces the file at `path`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_event_log_create(
    path: *const c_char,
    length: usize,
    log: *mut *mut isojit_event_log,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(log, || Ok(isojit_event_log(EventLog::create(os_text(path, length)?)?.into())))
    })
}

/// Adds `log` as a listener.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_event_log(
    builder: *mut isojit_builder,
    log: *const isojit_event_log,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        object(log, "log")
            .and_then(|log| configure(builder, |builder| builder.listener(log.0.clone())))
    })
}

/// The same, for one task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_event_log(
    task: *mut isojit_task,
    log: *const isojit_event_log,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        object(log, "log").and_then(|log| change(task, |task| task.listener(log.0.clone())))
    })
}

/// Returns the error that ended the log, if a write has failed. Compilations go on regardless.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_event_log_check(log: *const isojit_event_log) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| Ok(unsafe { object(log, "log") }?.0.check()?))
}

/// Frees your reference. Clients that have the log go on writing it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_event_log_free(log: *mut isojit_event_log) {
    // SAFETY: the caller's contract.
    unsafe { free(log) }
}

/// Makes empty statistics. If `detailed` is not 0, they also fetch node types and infopoints for histograms.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_statistics_new(
    detailed: u32,
    statistics: *mut *mut isojit_statistics,
) -> isojit_status {
    let make = if detailed != 0 { StatisticsListener::detailed } else { StatisticsListener::new };
    // SAFETY: the caller's contract.
    guard(|| unsafe { give(statistics, || Ok(isojit_statistics(make().into()))) })
}

/// Adds `statistics` as a listener.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_statistics(
    builder: *mut isojit_builder,
    statistics: *const isojit_statistics,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        object(statistics, "statistics")
            .and_then(|sums| configure(builder, |builder| builder.listener(sums.0.clone())))
    })
}

/// The same, for one task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_statistics(
    task: *mut isojit_task,
    statistics: *const isojit_statistics,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        object(statistics, "statistics")
            .and_then(|sums| change(task, |task| task.listener(sums.0.clone())))
    })
}

/// Gives how often they have heard an event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_statistics_count(
    statistics: *const isojit_statistics,
    event: isojit_event_kind,
    count: *mut u64,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (statistics, count) = unsafe { (object(statistics, "statistics")?, out(count)?) };
        count.write(statistics.0.count(known(EventKind::from_number(event), "event", event)?));
        Ok(())
    })
}

/// Calls `write` with the statistics as a table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_statistics_print(
    statistics: *const isojit_statistics,
    write: isojit_write_fn,
    data: *mut c_void,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { print(write, data, &object(statistics, "statistics")?.0.to_string()) })
}

/// Frees your reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_statistics_free(statistics: *mut isojit_statistics) {
    // SAFETY: the caller's contract.
    unsafe { free(statistics) }
}
