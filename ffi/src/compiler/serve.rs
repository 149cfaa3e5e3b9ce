//! A compiler written in C, in a process or a thread.

use super::job::{self, isojit_job};
use crate::common::arguments::{
    Owned, give, growable, isojit_finalise_fn, read_with_verdict, required, text,
};
use crate::common::isolate::isojit_isolate;
use crate::common::reply::{Reply, isojit_reply};
use crate::common::status::{Checked, guard, isojit_status};
use isojit::{CompileError, Compiler, Finished, Isolate, Job};
use std::ffi::{c_char, c_void};
use std::sync::Arc;

/// A compiler. An isolate gives it one job at a time.
#[repr(C)]
pub struct isojit_compiler {
    pub struct_size: u32,
    pub reserved: u32,
    pub data: *mut c_void,
    pub finalise: isojit_finalise_fn,
    /// Compiles the job's request, and ends with `isojit_job_succeed` or `isojit_job_fail`. If it just
    /// returns after a job call failed, the job fails in that way: cancelled, say, or refused.
    pub compile: Option<unsafe extern "C" fn(state: *mut c_void, job: isojit_job)>,
    /// Returns a fresh isolate's `state`, made from the client's setup bytes. A refusal through `reply`
    /// fails the isolate's start. If it is null, the state is `data`.
    pub create: Option<
        unsafe extern "C" fn(
            data: *mut c_void,
            setup: *const c_void,
            length: usize,
            reply: isojit_reply,
        ) -> *mut c_void,
    >,
    /// Frees what `create` returned, when an isolate leaves in good order. It may be null.
    pub destroy: isojit_finalise_fn,
    /// Names this build, in up to 1,024 bytes: see `isojit_builder_identity`.
    pub identity: *const c_char,
    pub identity_length: usize,
}
growable!(isojit_compiler.reserved = 64);

pub(crate) struct Factory {
    data: Owned,
    compile: unsafe extern "C" fn(*mut c_void, isojit_job),
    create: Option<
        unsafe extern "C" fn(*mut c_void, *const c_void, usize, isojit_reply) -> *mut c_void,
    >,
    destroy: isojit_finalise_fn,
    identity: String,
}

pub(crate) struct ForeignCompiler {
    /// First, so that it is destroyed before the factory's data is finalised.
    state: Owned,
    factory: Arc<Factory>,
}

impl Factory {
    pub unsafe fn read(compiler: *const isojit_compiler) -> Checked<Arc<Self>> {
        // SAFETY: the caller's contract.
        let (table, verdict) = unsafe { read_with_verdict(compiler) }?;
        let data = Owned::new(table.data, table.finalise);
        verdict?;
        // SAFETY: the caller's contract.
        let identity = unsafe { text(table.identity, table.identity_length) }?.into();
        Ok(Arc::new(Self {
            data,
            compile: required(table.compile, "compile")?,
            create: table.create,
            destroy: table.destroy,
            identity,
        }))
    }

    pub fn make(self: &Arc<Self>, setup: &[u8]) -> Result<ForeignCompiler, CompileError> {
        let mut state = self.data.get();
        if let Some(create) = self.create {
            let reply = Reply::collect(|reply| {
                // SAFETY: the host gave the function and its data together.
                state = unsafe { create(state, setup.as_ptr().cast(), setup.len(), reply) }
            });
            if let Some((reason, _)) = reply.refusal {
                return Err(CompileError::new(reason));
            }
        }
        Ok(ForeignCompiler {
            state: Owned::new(state, self.create.and(self.destroy)),
            factory: self.clone(),
        })
    }
}

impl Compiler for ForeignCompiler {
    fn identity(&self) -> &str {
        &self.factory.identity
    }

    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        // SAFETY: the host gave the function, and made the state for it.
        job::run(job, |handle| unsafe { (self.factory.compile)(self.state.get(), handle) })
    }
}

/// If a client started this process as an isolate, serves it with `compiler` and exits. Otherwise it
/// finalises `compiler` and returns. Call it first in `main`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_serve_if_isolate(
    compiler: *const isojit_compiler,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        unsafe { Factory::read(compiler) }
            .map(|factory| isojit::serve_if_isolate(move |setup| factory.make(setup)))
    })
}

/// A thread of this process, for debuggers and for hosts that may not start processes. It survives
/// no crash and has no limits. Several threads may use `compiler` at once, and the last to end may
/// finalise it, which can be after the client is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_isolate_thread(
    compiler: *const isojit_compiler,
    isolate: *mut *mut isojit_isolate,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let factory = Factory::read(compiler);
        give(isolate, || {
            factory.map(|factory| {
                isojit_isolate(Some(Isolate::thread(move |setup| factory.make(setup))))
            })
        })
    })
}
