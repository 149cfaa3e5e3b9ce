//! A C compiler's view of one attempt at a task.

use super::suppliers::{ForeignInfo, isojit_code_info, isojit_graph, isojit_supplier_fn, supply};
use crate::common::arguments::{
    Growable, bytes, duplicate, fill, growable, known, out, parts, read, read_optional, text,
};
use crate::common::result_data::isojit_result_data;
use crate::common::scope::{self, Scoped};
use crate::common::status::{
    Checked, ISOJIT_ERROR_INTERNAL, Problem, guard, invalid, isojit_status,
};
use crate::common::terms::{
    ISOJIT_FAILURE_BAILOUT, ISOJIT_FAILURE_ERROR, isojit_failure_kind, isojit_stage,
};
use isojit::{CodeInfo, CompileError, Finished, Graph, Job, Stage};
use std::any::Any;
use std::ffi::{c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// The handle of one attempt at a task. Once the task is cancelled, the calls that report or ask return
/// `ISOJIT_ERROR_CANCELLED`. Suppliers cannot use it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_job {
    pub bits: u64,
}

/// In `isojit_job_info.flags`: this is the retry of a failed attempt, which goes into a bundle.
pub const ISOJIT_JOB_DIAGNOSTIC: u32 = 1;
/// In `isojit_job_info.flags`: graphs are being dumped.
pub const ISOJIT_JOB_WANTS_DUMPS: u32 = 2;

/// Facts about a job.
#[repr(C)]
pub struct isojit_job_info {
    pub struct_size: u32,
    pub tier: u32,
    /// The compilation's id, as listeners see it.
    pub id: u64,
    pub name: *const c_char,
    pub name_length: usize,
    pub request: *const c_void,
    pub request_length: usize,
    /// 1, or 2 for a retry.
    pub attempt: u32,
    /// `ISOJIT_JOB_` bits.
    pub flags: u32,
}

/// Why a compiler has no code.
#[repr(C)]
pub struct isojit_compile_error {
    pub struct_size: u32,
    /// `ISOJIT_FAILURE_BAILOUT` or `ISOJIT_FAILURE_ERROR`.
    pub kind: isojit_failure_kind,
    pub reason: *const c_char,
    pub reason_length: usize,
    /// Not 0 for a bailout that would happen again.
    pub permanent: u32,
    pub reserved: u32,
    pub data: *mut c_void,
    /// A supplier of an error's stack trace. It may be null.
    pub trace: isojit_supplier_fn,
}
growable!(isojit_job_info = 56, isojit_compile_error.reserved = 48);

pub(crate) struct Running<'a, 'j> {
    pub job: &'a mut Job<'j>,
    finished: Option<Finished>,
    /// What the job ends with if the compiler just returns.
    last_error: Option<CompileError>,
    /// It cannot unwind through C, so it goes on once the compiler has returned.
    panic: Option<Box<dyn Any + Send>>,
    answer: Vec<u8>,
}

// SAFETY: no other type has this kind.
unsafe impl Scoped for Running<'_, '_> {
    const KIND: u8 = 0xe4;
}

pub(crate) fn run(
    job: &mut Job<'_>,
    compile: impl FnOnce(isojit_job),
) -> Result<Finished, CompileError> {
    let mut running =
        Running { job, finished: None, last_error: None, panic: None, answer: Vec::new() };
    scope::lend(&mut running, |bits| compile(isojit_job { bits }));
    if let Some(payload) = running.panic {
        resume_unwind(payload);
    }
    let unended = || CompileError::new("the compiler returned without ending the job");
    running.finished.ok_or_else(|| running.last_error.unwrap_or_else(unended))
}

impl isojit_job {
    #[inline(always)]
    pub(crate) fn call<T>(
        self,
        call: impl FnOnce(&mut Running<'_, '_>) -> Result<T, CompileError>,
    ) -> Checked<T> {
        scope::with(self.bits, |running: &mut Running<'_, '_>| {
            if running.panic.is_none() {
                match catch_unwind(AssertUnwindSafe(|| call(running))) {
                    Ok(Ok(value)) => return Ok(value),
                    Ok(Err(error)) => {
                        return Err(Problem::from(&*running.last_error.insert(error)));
                    }
                    Err(payload) => running.panic = Some(payload),
                }
            }
            Err(Problem::new(ISOJIT_ERROR_INTERNAL, "isojit panicked in this job".into()))
        })
    }

    /// For what cannot fail the job, and only reports a cancel.
    pub(crate) fn tell<T>(self, call: impl FnOnce(&mut Job<'_>) -> T) -> Checked<T> {
        self.call(|running| {
            if running.finished.is_none() {
                running.job.check_cancelled()?;
            }
            Ok(call(running.job))
        })
    }

    /// Ends the job through `succeed`, with the caller's graph and result.
    pub(crate) unsafe fn succeed(
        self,
        graph: *const isojit_graph,
        info: *const isojit_code_info,
        succeed: impl FnOnce(
            &mut Job<'_>,
            Option<&dyn Graph>,
            Option<&dyn CodeInfo>,
        ) -> Result<Finished, CompileError>,
    ) -> Checked<()> {
        // SAFETY: the caller's contract.
        let (graph, info) = unsafe { (read_optional(graph)?, read_optional(info)?) };
        // SAFETY: the caller's contract.
        let figures =
            info.as_ref().map_or(Ok(None), |info| unsafe { read_optional(info.figures) })?;
        let data = figures.map(isojit_result_data::into_data).transpose()?.unwrap_or_default();
        let info = info.map(|info| ForeignInfo(info, data));
        self.call(|running| {
            running.finished = Some(succeed(
                running.job,
                graph.as_ref().map(|graph| graph as _),
                info.as_ref().map(|info| info as _),
            )?);
            Ok(())
        })
    }
}

/// The error must be reported before the caller's call returns, since its supplier borrows.
unsafe fn read_error(error: *const isojit_compile_error) -> Checked<CompileError> {
    // SAFETY: the caller's contract.
    let given = unsafe { read(error) }?;
    // SAFETY: the caller's contract.
    let reason = unsafe { text(given.reason, given.reason_length) }?;
    let error = match given.kind {
        ISOJIT_FAILURE_BAILOUT if given.permanent != 0 => CompileError::permanent_bailout(reason),
        ISOJIT_FAILURE_BAILOUT => CompileError::bailout(reason),
        ISOJIT_FAILURE_ERROR => CompileError::new(reason),
        kind => return Err(invalid(format!("a compiler cannot report a failure of kind {kind}"))),
    };
    Ok(match given.trace {
        Some(trace) => {
            // SAFETY: the compiler gave the function and its data together, for the call that is running.
            error.with_trace(move |out| supply(out, |handle| unsafe { trace(given.data, handle) }))
        }
        None => error,
    })
}

/// Fills `info`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_describe(
    job: isojit_job,
    info: *mut isojit_job_info,
) -> isojit_status {
    guard(|| {
        let filled = job.call(|Running { job, .. }| {
            let ((name, name_length), request) = (parts(Some(job.name())), job.request());
            Ok(isojit_job_info {
                tier: job.tier(),
                id: job.id(),
                name,
                name_length,
                request: request.as_ptr().cast(),
                request_length: request.len(),
                attempt: job.attempt(),
                flags: u32::from(job.is_diagnostic()) * ISOJIT_JOB_DIAGNOSTIC
                    + u32::from(job.wants_dumps()) * ISOJIT_JOB_WANTS_DUMPS,
                ..Growable::blank()
            })
        })?;
        // SAFETY: the caller's contract.
        unsafe { fill(info, filled) }
    })
}

/// Gives the input with this index, from 0, as `isojit_task_after` and `isojit_task_input` have added them. It
/// lasts as long as the request. Past the last, `input` gets null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_input(
    job: isojit_job,
    index: usize,
    input: *mut *const c_void,
    length: *mut usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (input, length) = unsafe { (out(input)?, out(length)?) };
        let found = job.call(|Running { job, .. }| {
            Ok(job.inputs().get(index).map(|bytes| (bytes.as_ptr().cast(), bytes.len())))
        })?;
        let (start, count) = found.unwrap_or((std::ptr::null(), 0));
        input.write(start);
        length.write(count);
        Ok(())
    })
}

/// Returns `ISOJIT_ERROR_CANCELLED` if the task is cancelled. It is cheap: call it in long loops.
#[unsafe(no_mangle)]
pub extern "C" fn isojit_job_check_cancelled(job: isojit_job) -> isojit_status {
    guard(|| job.call(|running| running.job.check_cancelled()))
}

/// Asks the task's compilable and waits. The answer lasts until the next query, or the callback's end.
/// A refusal is `ISOJIT_ERROR_REFUSED` or `ISOJIT_ERROR_REFUSED_PERMANENTLY`, with its reason as the message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_query(
    job: isojit_job,
    kind: u32,
    question: *const c_void,
    question_length: usize,
    answer: *mut *const c_void,
    answer_length: *mut usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (question, answer, length) =
            unsafe { (bytes(question, question_length)?, out(answer)?, out(answer_length)?) };
        job.call(|running| {
            running.answer = running.job.query(kind, question)?;
            answer.write(running.answer.as_ptr().cast());
            length.write(running.answer.len());
            Ok(())
        })
    })
}

/// Says that a pass begins. The last one is named if the isolate dies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_phase(
    job: isojit_job,
    name: *const c_char,
    length: usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        unsafe { text(name, length) }.and_then(|name| job.call(|running| running.job.phase(&name)))
    })
}

/// Says that a stage has finished. It waits only if a listener may ask about `graph`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_tier_finished(
    job: isojit_job,
    stage: isojit_stage,
    graph: *const isojit_graph,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (stage, graph) =
            (known(Stage::from_number(stage), "stage", stage)?, unsafe { read_optional(graph) }?);
        job.call(|running| running.job.tier_finished(stage, graph.as_ref().map(|graph| graph as _)))
    })
}

/// Ends the job with `code`, which reaches the runtime as opaque bytes. `graph` and `info` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_succeed(
    job: isojit_job,
    code: *const c_void,
    length: usize,
    graph: *const isojit_graph,
    info: *const isojit_code_info,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        bytes(code, length).and_then(|code| {
            job.succeed(graph, info, |job, graph, info| job.succeed(code, graph, info))
        })
    })
}

/// Like `isojit_job_succeed`, for large code: the runtime maps the file instead of getting a copy. It must be
/// from `memfd_create` with MFD_ALLOW_SEALING, with no shared writable mapping. The descriptor stays yours.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_succeed_with_file(
    job: isojit_job,
    descriptor: c_int,
    graph: *const isojit_graph,
    info: *const isojit_code_info,
) -> isojit_status {
    guard(|| {
        let file = duplicate(descriptor)?;
        // SAFETY: the caller's contract.
        unsafe {
            job.succeed(graph, info, |job, graph, info| job.succeed_with_file(file, graph, info))
        }
    })
}

/// Ends the job without code.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_fail(
    job: isojit_job,
    error: *const isojit_compile_error,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let error = unsafe { read_error(error) }?;
        job.call(|running| {
            running.finished = Some(running.job.fail(error));
            Ok(())
        })
    })
}

/// Ends the job without code, and the isolate with it, for a fatal error handler that may not return.
/// It returns only if an argument is wrong. A thread isolate's thread is parked for good.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_fatal(
    job: isojit_job,
    error: *const isojit_compile_error,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let error = unsafe { read_error(error) }?;
        scope::with(job.bits, |running: &mut Running<'_, '_>| running.job.fatal(error))
    })
}

/// Asks for a fresh isolate after this job, because this one's state can no longer be trusted.
#[unsafe(no_mangle)]
pub extern "C" fn isojit_job_replace_isolate(job: isojit_job) -> isojit_status {
    let replace = |running: &mut Running<'_, '_>| {
        running.job.replace_isolate();
        Ok(())
    };
    guard(|| job.call(replace))
}
