//! The expansion tree.

use crate::arguments::{
    Growable, fill, growable, isojit_write_fn, known, parts, print, put_optional, read, text,
};
use crate::compilation::{Context, isojit_compilation};
use crate::job::isojit_job;
use crate::scope;
use crate::status::{Checked, guard, invalid, isojit_status};
use isojit::{Event, Expansion, ExpansionTree, TreeStyle};
use std::ffi::{c_char, c_void};

/// For `isojit_compilation_print_expansions`: show each call's place and each callee's.
pub const ISOJIT_TREE_SOURCES: u32 = 1;
/// For `isojit_compilation_print_expansions`: keep only expansions with a constant receiver.
pub const ISOJIT_TREE_CONSTANT_RECEIVERS_ONLY: u32 = 2;

/// One call that a compiler expanded, or the root. What is not known is 0 or null.
#[repr(C)]
pub struct isojit_expansion {
    pub struct_size: u32,
    /// The number of the expansion that has the call, or 0 for a root. They are numbered from 1, so
    /// each is one more than in Rust and in the event log.
    pub parent: u32,
    /// The call's position in the parent.
    pub position: u32,
    /// The callee's line.
    pub line: u32,
    /// The call's line, in the parent's file.
    pub call_line: u32,
    pub reserved: u32,
    pub name: *const c_char,
    pub name_length: usize,
    pub class_name: *const c_char,
    pub class_name_length: usize,
    pub file: *const c_char,
    pub file_length: usize,
    /// The receiver's type, if the receiver is a known constant.
    pub receiver: *const c_char,
    pub receiver_length: usize,
}
growable!(isojit_expansion.reserved = 88);

pub(crate) fn tree_of<'a>(event: &Event<'a>) -> Option<&'a ExpansionTree> {
    match event {
        Event::Success { expansion, .. } | Event::Failure { expansion, .. } => *expansion,
        _ => None,
    }
}

fn with_tree<T>(
    compilation: isojit_compilation,
    read: impl FnOnce(&ExpansionTree, &str) -> Checked<T>,
) -> Checked<T> {
    scope::with(compilation.bits, |Context { event, compilation, .. }| {
        read(
            event.and_then(tree_of).ok_or_else(|| invalid("this event has no expansion tree"))?,
            compilation.name(),
        )
    })
}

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

/// Fills `expansion` with the one of this number, from 1 to the event's `expansion_count`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_compilation_expansion(
    compilation: isojit_compilation,
    number: u32,
    expansion: *mut isojit_expansion,
) -> isojit_status {
    guard(|| {
        let filled = with_tree(compilation, |tree, _| {
            let it = known(
                tree.expansions().get((number as usize).wrapping_sub(1)),
                "expansion",
                number,
            )?;
            let mut filled = isojit_expansion {
                parent: it.parent.map_or(0, |parent| parent + 1),
                position: it.position,
                ..Growable::blank()
            };
            (filled.line, filled.call_line) = (it.line.unwrap_or(0), it.call_line.unwrap_or(0));
            (filled.name, filled.name_length) = parts(Some(&it.name));
            (filled.class_name, filled.class_name_length) = parts(it.class.as_deref());
            (filled.file, filled.file_length) = parts(it.file.as_deref());
            (filled.receiver, filled.receiver_length) = parts(it.receiver.as_deref());
            Ok(filled)
        })?;
        // SAFETY: the caller's contract.
        unsafe { fill(expansion, filled) }
    })
}

/// Calls `write` with the event's expansion tree as text. `style` is `ISOJIT_TREE_` bits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_compilation_print_expansions(
    compilation: isojit_compilation,
    style: u32,
    write: isojit_write_fn,
    data: *mut c_void,
) -> isojit_status {
    guard(|| {
        let chosen = TreeStyle::default()
            .sources(style & ISOJIT_TREE_SOURCES != 0)
            .constant_receivers_only(style & ISOJIT_TREE_CONSTANT_RECEIVERS_ONLY != 0);
        let chosen = known((style < 4).then_some(chosen), "style", style)?;
        let printed = with_tree(compilation, |tree, name| Ok(tree.print(name, chosen)))?;
        // SAFETY: the caller's contract.
        unsafe { print(write, data, &printed) }
    })
}
