//! The expansion tree, as a listener reads it.

use super::context::{Context, isojit_compilation};
use crate::common::arguments::{Growable, fill, isojit_write_fn, known, parts, print};
use crate::common::expansion::isojit_expansion;
use crate::common::scope::{self};
use crate::common::status::{Checked, guard, invalid, isojit_status};
use isojit::{Event, ExpansionTree, TreeStyle};
use std::ffi::c_void;

/// For `isojit_compilation_print_expansions`: show each call's place and each callee's.
pub const ISOJIT_TREE_SOURCES: u32 = 1;
/// For `isojit_compilation_print_expansions`: keep only expansions with a constant receiver.
pub const ISOJIT_TREE_CONSTANT_RECEIVERS_ONLY: u32 = 2;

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
