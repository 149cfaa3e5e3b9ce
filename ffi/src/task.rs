//! Tasks and their compilables.

use crate::arguments::{
    Owned, bytes, free, give, growable, isojit_finalise_fn, object_mut, out, read_with_verdict,
    spend, text, update,
};
use crate::builder::limit;
use crate::compilation::{Lent, isojit_client_handle, isojit_compilation, lend_compilation};
use crate::events::{ForeignListener, isojit_listener};
use crate::scope::{self, Scoped};
use crate::status::{Checked, guard, isojit_status};
use crate::ticket::isojit_code;
use isojit::{Code, Compilable, Compilation, Refusal, Task};
use std::ffi::{c_char, c_void};
use std::time::Duration;

/// Something to compile.
pub struct isojit_task(pub(crate) Option<Task>);

/// The handle through which a callback answers or refuses.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_reply {
    pub bits: u64,
}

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

    fn into_result(self) -> Result<Vec<u8>, Refusal> {
        match self.refusal {
            None => Ok(self.answer),
            Some((reason, true)) => Err(Refusal::permanent(reason)),
            Some((reason, false)) => Err(Refusal::temporary(reason)),
        }
    }
}

pub(crate) struct ForeignCompilable(pub Owned, isojit_compilable);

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
