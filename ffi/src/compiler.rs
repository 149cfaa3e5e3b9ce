//! A compiler written in C, and its suppliers.

use crate::arguments::{
    Owned, bytes, growable, isojit_finalise_fn, out, read_with_verdict, required, text,
};
use crate::compilation::isojit_name_form;
use crate::events::isojit_result_data;
use crate::job::{self, isojit_job};
use crate::scope::{self, Scoped};
use crate::status::{Checked, ISOJIT_OK, Problem, guard, isojit_status};
use crate::task::{Reply, isojit_reply};
use isojit::{
    CodeInfo, CompileError, Compiler, Finished, Graph, Job, NameForm, ResultData, Supply,
};
use std::ffi::{c_char, c_void};
use std::sync::Arc;

/// The handle through which a supplier gives its strings.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_supply {
    pub bits: u64,
}

/// Works out a lazy value, and pushes it to `supply`. It runs only if a listener asks, inside the job
/// call that was given it. Any status but `ISOJIT_OK` is an error for that listener.
pub type isojit_supplier_fn =
    Option<unsafe extern "C" fn(data: *mut c_void, supply: isojit_supply) -> isojit_status>;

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

/// A compiler's IR, as listeners can ask about it.
#[repr(C)]
pub struct isojit_graph {
    pub struct_size: u32,
    pub reserved: u32,
    pub node_count: u64,
    pub data: *mut c_void,
    /// A supplier of one string a node, in graph order. It may be null.
    pub node_types: Option<
        unsafe extern "C" fn(
            data: *mut c_void,
            form: isojit_name_form,
            supply: isojit_supply,
        ) -> isojit_status,
    >,
}

/// A compiler's result, as listeners can ask about it.
#[repr(C)]
pub struct isojit_code_info {
    pub struct_size: u32,
    pub reserved: u32,
    /// It may be null.
    pub figures: *const isojit_result_data,
    pub data: *mut c_void,
    /// A supplier of one reason an infopoint. It may be null.
    pub infopoints: isojit_supplier_fn,
}
growable!(
    isojit_compiler.reserved = 64,
    isojit_graph.reserved = 32,
    isojit_code_info.reserved = 32
);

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

struct Supplying<'a, 's> {
    out: &'a mut Supply<'s>,
    answer: Vec<u8>,
}

// SAFETY: no other type has this kind.
unsafe impl Scoped for Supplying<'_, '_> {
    const KIND: u8 = 0xe3;
}

pub(crate) fn supply(
    out: &mut Supply<'_>,
    supplier: impl FnOnce(isojit_supply) -> isojit_status,
) -> Result<(), CompileError> {
    match scope::lend(&mut Supplying { out, answer: Vec::new() }, |bits| {
        supplier(isojit_supply { bits })
    }) {
        ISOJIT_OK => Ok(()),
        status => Err(CompileError::new(format!("the supplier returned status {status}"))),
    }
}

impl Graph for isojit_graph {
    fn node_count(&self) -> usize {
        self.node_count as usize
    }

    fn node_types(&self, form: NameForm, out: &mut Supply<'_>) -> Result<(), CompileError> {
        let supplier = self
            .node_types
            .ok_or_else(|| CompileError::new("this compiler gives no node types"))?;
        // SAFETY: the compiler gave the function and its data together, for the call that is running.
        supply(out, |handle| unsafe { supplier(self.data, form as u32, handle) })
    }
}

pub(crate) struct ForeignInfo(pub isojit_code_info, pub ResultData);

impl CodeInfo for ForeignInfo {
    fn data(&self) -> ResultData {
        self.1
    }

    fn infopoints(&self, out: &mut Supply<'_>) -> Result<(), CompileError> {
        let supplier = self
            .0
            .infopoints
            .ok_or_else(|| CompileError::new("this compiler gives no infopoints"))?;
        // SAFETY: the compiler gave the function and its data together, for the call that is running.
        supply(out, |handle| unsafe { supplier(self.0.data, handle) })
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

/// Adds one string to a lazy value. Those of a trace are joined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_supply_push(
    supply: isojit_supply,
    string: *const c_char,
    length: usize,
) -> isojit_status {
    guard(|| {
        scope::with(supply.bits, |Supplying { out, .. }| {
            // SAFETY: the caller's contract.
            unsafe { text(string, length) }.map(|string| out.push(&string))
        })
    })
}

/// Like `isojit_job_query`, for a supplier.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_supply_query(
    supply: isojit_supply,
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
        scope::with(supply.bits, |supplying: &mut Supplying<'_, '_>| {
            supplying.answer =
                supplying.out.query(kind, question).map_err(|error| Problem::from(&error))?;
            answer.write(supplying.answer.as_ptr().cast());
            length.write(supplying.answer.len());
            Ok(())
        })
    })
}
