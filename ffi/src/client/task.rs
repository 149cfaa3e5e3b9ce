//! Tasks.

use super::compilable::{ForeignCompilable, isojit_compilable};
use super::compilation::{Lent, isojit_client_handle};
use super::events::{ForeignListener, isojit_listener};
use crate::common::arguments::{
    Owned, bytes, free, give, isojit_finalise_fn, limit, object_mut, out, read_with_verdict, spend,
    text, update,
};
use crate::common::status::{Checked, guard, isojit_status};
use isojit::Task;
use std::ffi::{c_char, c_void};
use std::time::Duration;

/// Something to compile.
pub struct isojit_task(pub(crate) Option<Task>);

pub(crate) unsafe fn change(
    task: *mut isojit_task,
    change: impl FnOnce(Task) -> Task,
) -> Checked<()> {
    // SAFETY: the caller's contract.
    update(&mut unsafe { object_mut(task, "task") }?.0, change)
}

/// A task of tier 1 and priority 0. The request is opaque to isojit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_new(
    name: *const c_char,
    name_length: usize,
    request: *const c_void,
    request_length: usize,
    task: *mut *mut isojit_task,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(task, || {
            Ok(isojit_task(Some(Task::new(
                text(name, name_length)?,
                bytes(request, request_length)?,
            ))))
        })
    })
}

/// Adds to the request, such as a handle from `isojit_task_lend`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_append(
    task: *mut isojit_task,
    request: *const c_void,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let more = bytes(request, length)?;
        change(task, |mut task| {
            task.request_mut().extend_from_slice(more);
            task
        })
    })
}

/// Sets the tier, whose meaning is between the runtime and its compiler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_tier(task: *mut isojit_task, tier: u32) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { change(task, |task| task.tier(tier)) })
}

/// Adds an input that is at hand. See `isojit_task_after`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_input(
    task: *mut isojit_task,
    input: *const c_void,
    length: usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        bytes(input, length).and_then(|input| change(task, |task| task.input(input)))
    })
}

/// Sets the priority. Higher runs first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_priority(
    task: *mut isojit_task,
    priority: i32,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { change(task, |task| task.priority(priority)) })
}

/// Replaces `ISOJIT_OPTION_DEADLINE` for this task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_deadline(
    task: *mut isojit_task,
    deadline_ns: u64,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        change(task, |task| task.deadline(limit(deadline_ns).map(Duration::from_nanos)))
    })
}

/// Replaces `ISOJIT_OPTION_CPU_LIMIT` for this task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_cpu_limit(
    task: *mut isojit_task,
    limit_ns: u64,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        change(task, |task| task.cpu_limit(limit(limit_ns).map(Duration::from_nanos)))
    })
}

/// Replaces `ISOJIT_OPTION_MEMORY_LIMIT` for this task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_memory_limit(
    task: *mut isojit_task,
    limit_bytes: u64,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { change(task, |task| task.memory_limit(limit(limit_bytes))) })
}

/// Sets the runtime's object behind the task. It is finalised after the task's last event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_compilable(
    task: *mut isojit_task,
    compilable: *const isojit_compilable,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let (table, verdict) = read_with_verdict(compilable)?;
        let compilable = ForeignCompilable(Owned::new(table.data, table.finalise), table);
        verdict.and_then(|()| change(task, |task| task.compilable(compilable)))
    })
}

/// Adds a listener for this task alone. It runs after the client's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_listener(
    task: *mut isojit_task,
    listener: *const isojit_listener,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        ForeignListener::read(listener)
            .and_then(|listener| change(task, |task| task.listener(listener)))
    })
}

/// Lends `object` until the task's last event. `type_id` is any number: resolving must name the same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_lend(
    task: *mut isojit_task,
    type_id: u32,
    object: *mut c_void,
    finalise: isojit_finalise_fn,
    handle: *mut isojit_client_handle,
) -> isojit_status {
    guard(|| {
        let lent = Lent { type_id, object: Owned::new(object, finalise) };
        // SAFETY: the caller's contract.
        let (slot, handle) = unsafe { (&mut object_mut(task, "task")?.0, out(handle)?) };
        let task = spend(slot)?;
        handle.write(isojit_client_handle { bits: slot.insert(task).lend(lent).to_bits() });
        Ok(())
    })
}

/// Frees a task. If it was submitted, it runs on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_task_free(task: *mut isojit_task) {
    // SAFETY: the caller's contract.
    unsafe { free(task) }
}
