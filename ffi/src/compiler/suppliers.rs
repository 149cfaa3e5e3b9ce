//! What a compiler shows of its graphs and results, when a listener asks.

use crate::common::arguments::{bytes, growable, out, text};
use crate::common::result_data::isojit_result_data;
use crate::common::scope::{self, Scoped};
use crate::common::status::{ISOJIT_OK, Problem, guard, isojit_status};
use crate::common::terms::isojit_name_form;
use isojit::{CodeInfo, CompileError, Graph, NameForm, ResultData, Supply};
use std::ffi::{c_char, c_void};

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
growable!(isojit_graph.reserved = 32, isojit_code_info.reserved = 32);

struct Supplying<'a, 's> {
    out: &'a mut Supply<'s>,
    answer: Vec<u8>,
    reason: Option<String>,
}

// SAFETY: no other type has this kind.
unsafe impl Scoped for Supplying<'_, '_> {
    const KIND: u8 = 0xe3;
}

pub(crate) fn supply(
    out: &mut Supply<'_>,
    supplier: impl FnOnce(isojit_supply) -> isojit_status,
) -> Result<(), CompileError> {
    let mut supplying = Supplying { out, answer: Vec::new(), reason: None };
    match (scope::lend(&mut supplying, |bits| supplier(isojit_supply { bits })), supplying.reason) {
        (_, Some(reason)) => Err(CompileError::new(reason)),
        (ISOJIT_OK, None) => Ok(()),
        (status, None) => Err(CompileError::new(format!("the supplier returned status {status}"))),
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

/// Has the listener get an error with this reason, whatever the supplier then returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_supply_fail(
    supply: isojit_supply,
    reason: *const c_char,
    length: usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let reason = unsafe { text(reason, length) }?;
        scope::with(supply.bits, |supplying: &mut Supplying<'_, '_>| {
            supplying.reason = Some(reason.into());
            Ok(())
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
