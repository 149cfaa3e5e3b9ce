//! What a callback can ask about its compilation: facts, lent objects and lazy values.

use super::compilable::ForeignCompilable;
use super::context::{Context, isojit_compilation};
use crate::common::arguments::{
    Growable, Owned, fill, growable, isojit_finalise_fn, isojit_string, known, out, parts,
};
use crate::common::scope::{self, bad_handle};
use crate::common::status::{Checked, guard, isojit_status};
use crate::common::terms::{isojit_compiler_handle, isojit_name_form};
use isojit::{ClientHandle, Event, NameForm};
use std::ffi::{c_char, c_void};
use std::time::UNIX_EPOCH;

/// The handle of an object that the runtime lent to a task. It can travel inside requests, questions,
/// answers and code, and is valid until the task's last event.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_client_handle {
    pub bits: u64,
}

/// Facts about a compilation.
#[repr(C)]
pub struct isojit_compilation_info {
    pub struct_size: u32,
    pub tier: u32,
    /// No other task of this process has it.
    pub id: u64,
    pub name: *const c_char,
    pub name_length: usize,
    /// 1, or 2 from the retry event on.
    pub attempt: u32,
    /// The index of the isolate that runs the attempt, or -1.
    pub isolate: i32,
    /// That isolate's process id, or 0.
    pub pid: u32,
    pub reserved: u32,
    /// When the event happened, in Unix time.
    pub time_ns: u64,
    /// From the attempt's start to the event. Before that, from the task's submission.
    pub elapsed_ns: u64,
    /// The `data` of the task's compilable, or null.
    pub compilable: *mut c_void,
    /// The client's id in logs and dumps.
    pub ecid: *const c_char,
    pub ecid_length: usize,
    /// 1 if its outcome comes from the cache, which is known from the started event on. It then has no
    /// isolate, and no lazy values.
    pub cached: u64,
}
growable!(isojit_compilation_info = 96);

pub(crate) struct Lent {
    pub type_id: u32,
    pub object: Owned,
}

/// Fills `info`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_compilation_describe(
    compilation: isojit_compilation,
    info: *mut isojit_compilation_info,
) -> isojit_status {
    guard(|| {
        scope::with(compilation.bits, |Context { compilation, .. }| {
            let ((name, name_length), (ecid, ecid_length)) =
                (parts(Some(compilation.name())), parts(Some(compilation.ecid())));
            let filled = isojit_compilation_info {
                tier: compilation.tier(),
                id: compilation.id(),
                name,
                name_length,
                attempt: compilation.attempt(),
                isolate: compilation.isolate().map_or(-1, |index| index as i32),
                pid: compilation.pid().unwrap_or(0),
                time_ns: compilation
                    .time()
                    .duration_since(UNIX_EPOCH)
                    .unwrap_or_default()
                    .as_nanos() as u64,
                elapsed_ns: compilation.elapsed().as_nanos() as u64,
                compilable: compilation
                    .compilable::<ForeignCompilable>()
                    .map_or(std::ptr::null_mut(), |foreign| foreign.0.get()),
                ecid,
                ecid_length,
                cached: compilation.is_cached().into(),
                ..Growable::blank()
            };
            // SAFETY: the caller's contract.
            unsafe { fill(info, filled) }
        })
    })
}

/// Like `isojit_task_lend`, usually to put the handle in an answer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_compilation_lend(
    compilation: isojit_compilation,
    type_id: u32,
    object: *mut c_void,
    finalise: isojit_finalise_fn,
    handle: *mut isojit_client_handle,
) -> isojit_status {
    guard(|| {
        let lent = Lent { type_id, object: Owned::new(object, finalise) };
        // SAFETY: the caller's contract.
        let handle = unsafe { out(handle) }?;
        handle.write(isojit_client_handle {
            bits: scope::with(compilation.bits, |Context { compilation, .. }| {
                Ok(compilation.lend(lent).to_bits())
            })?,
        });
        Ok(())
    })
}

/// Gives the object that was lent to this task under `handle`, with the same `type_id`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_compilation_resolve(
    compilation: isojit_compilation,
    handle: isojit_client_handle,
    type_id: u32,
    object: *mut *mut c_void,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let object = unsafe { out(object) }?.write(std::ptr::null_mut());
        let lent = scope::with(compilation.bits, |Context { compilation, .. }| {
            Ok(compilation.resolve::<Lent>(ClientHandle::from_bits(handle.bits))?)
        })?;
        *object = (lent.type_id == type_id)
            .then(|| lent.object.get())
            .ok_or_else(|| bad_handle(handle.bits))?;
        Ok(())
    })
}

/// `fetch` gives `None` if `handle` is not one of the event's.
unsafe fn give_list(
    compilation: isojit_compilation,
    handle: isojit_compiler_handle,
    strings: *mut *const isojit_string,
    count: *mut usize,
    fetch: impl for<'a> FnOnce(&Event<'a>) -> Option<Result<&'a [String], isojit::Error>>,
) -> Checked<()> {
    // SAFETY: the caller's contract.
    let (strings, count) = unsafe { (out(strings)?.write(std::ptr::null()), out(count)?.write(0)) };
    scope::with(compilation.bits, |Context { event, lists, .. }| {
        let fetched = event.and_then(fetch).ok_or_else(|| bad_handle(handle.bits))??;
        let known = lists.iter().position(|(source, _)| *source == fetched.as_ptr());
        let index = known.unwrap_or(lists.len());
        if known.is_none() {
            let (mut list, no_memory) = (Vec::new(), "the host has no memory for the value");
            list.try_reserve_exact(fetched.len())
                .map_err(|_| isojit::Error::new(isojit::ErrorKind::SupplierFailed, no_memory))?;
            let strings = fetched.iter().map(|string| parts(Some(string)));
            list.extend(strings.map(|(text, length)| isojit_string { text, length }));
            lists.push((fetched.as_ptr(), list));
        }
        (*strings, *count) = (lists[index].1.as_ptr(), fetched.len());
        Ok(())
    })
}

/// Fetches one string a node of the event's graph, in graph order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_compilation_node_types(
    compilation: isojit_compilation,
    graph: isojit_compiler_handle,
    form: isojit_name_form,
    strings: *mut *const isojit_string,
    count: *mut usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let form = known(NameForm::from_number(form), "form", form)?;
        give_list(compilation, graph, strings, count, |event| match event {
            Event::TierFinished { graph: Some(lent), .. }
            | Event::Success { graph: Some(lent), .. } => {
                (lent.handle().to_bits() == graph.bits).then(|| lent.node_types(form))
            }
            _ => None,
        })
    })
}

/// Fetches one reason an infopoint of the event's result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_compilation_infopoints(
    compilation: isojit_compilation,
    result: isojit_compiler_handle,
    strings: *mut *const isojit_string,
    count: *mut usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give_list(compilation, result, strings, count, |event| match event {
            Event::Success { result: Some(lent), .. } if lent.handle().to_bits() == result.bits => {
                Some(lent.infopoints())
            }
            _ => None,
        })
    })
}

/// Fetches the event's trace: an error's stack trace, or a dead isolate's last output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_compilation_trace(
    compilation: isojit_compilation,
    trace: isojit_compiler_handle,
    text: *mut *const c_char,
    length: *mut usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (text, length) = unsafe { (out(text)?.write(std::ptr::null()), out(length)?.write(0)) };
        (*text, *length) = scope::with(compilation.bits, |Context { event, .. }| match event {
            Some(Event::Failure { trace: Some(lent), .. })
                if lent.handle().to_bits() == trace.bits =>
            {
                Ok(parts(Some(lent.text()?)))
            }
            _ => Err(bad_handle(trace.bits)),
        })?;
        Ok(())
    })
}
