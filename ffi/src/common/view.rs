//! A copy of a profile, as either side reads it.

use super::arguments::{
    Growable, fill, free, growable, isojit_write_fn, known, object, object_mut, out, print,
    put_optional, slice,
};
use super::status::{Checked, guard, isojit_status};
use isojit::{CodeKind, ProfileView, Rows, Site};
use std::ffi::c_void;

/// A copy of a profile, so its answers agree with each other. An immature one gives no counts,
/// branches, switches, types or methods. Sites that are asked in order take constant time each.
pub struct isojit_view(pub(crate) ProfileView);

/// An `ISOJIT_CODE_` number: which code's deoptimisations to count.
pub type isojit_code_kind = u32;
pub const ISOJIT_CODE_NORMAL: isojit_code_kind = 1;
pub const ISOJIT_CODE_ON_STACK_REPLACEMENT: isojit_code_kind = 2;
pub const ISOJIT_CODE_BOTH: isojit_code_kind = 3;

/// Facts about a view.
#[repr(C)]
pub struct isojit_view_info {
    pub struct_size: u32,
    pub code_size: u32,
    pub invocations: u64,
    pub back_edges: u64,
    /// How often it has had to answer unknown for an exception.
    pub unknown_exceptions: u64,
    pub mature: u32,
    pub reserved: u32,
}

/// What is known of a site. -1 is none or unknown.
#[repr(C)]
pub struct isojit_site_info {
    pub struct_size: u32,
    pub reserved: u32,
    /// It stops at INT64_MAX.
    pub execution_count: i64,
    pub branch_probability: f64,
    pub null_seen: i32,
    pub exception_seen: i32,
}
growable!(isojit_view_info = 40, isojit_site_info = 32);

/// A type or a method that a site has seen. It is an array's element, and never grows.
#[repr(C)]
pub struct isojit_row {
    pub id: u64,
    pub probability: f64,
}

/// Writes as many as fit, and says how many there are.
unsafe fn give_some<T>(
    items: Vec<T>,
    place: *mut T,
    capacity: usize,
    count: *mut usize,
) -> Checked<()> {
    // SAFETY: the caller's contract, and no more than `capacity` are written.
    unsafe {
        slice(place.cast::<std::mem::MaybeUninit<T>>(), capacity)?;
        out(count)?.write(items.len());
        items
            .into_iter()
            .take(capacity)
            .enumerate()
            .for_each(|(index, item)| place.add(index).write(item));
    }
    Ok(())
}

unsafe fn give_rows(
    found: Option<Rows>,
    rows: *mut isojit_row,
    capacity: usize,
    count: *mut usize,
    not_recorded: *mut f64,
) -> Checked<()> {
    let entries = found
        .iter()
        .flat_map(|found| &found.entries)
        .map(|&(id, probability)| isojit_row { id, probability })
        .collect();
    // SAFETY: the caller's contract.
    unsafe {
        put_optional(not_recorded, found.map_or(-1.0, |found| found.not_recorded));
        give_some(entries, rows, capacity, count)
    }
}

unsafe fn at<'a>(
    view: *const isojit_view,
    position: u32,
    slot: u32,
) -> Checked<(&'a ProfileView, Site)> {
    // SAFETY: the caller's contract.
    Ok((&unsafe { object(view, "view") }?.0, site(position, slot)?))
}

/// Fills `info`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_view_describe(
    view: *const isojit_view,
    info: *mut isojit_view_info,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let view = &object(view, "view")?.0;
        let (code_size, invocations, back_edges) =
            (view.code_size(), view.invocations(), view.back_edges());
        let (unknown_exceptions, mature) = (view.unknown_exceptions(), view.is_mature().into());
        fill(
            info,
            isojit_view_info {
                code_size,
                invocations,
                back_edges,
                unknown_exceptions,
                mature,
                ..Growable::blank()
            },
        )
    })
}

/// Makes it answer as if it were mature.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_view_force_mature(view: *mut isojit_view) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { object_mut(view, "view") }.map(|view| view.0.force_mature()))
}

/// Fills `info`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_view_site(
    view: *const isojit_view,
    position: u32,
    slot: u32,
    info: *mut isojit_site_info,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let (view, site) = at(view, position, slot)?;
        let answers = isojit_site_info {
            execution_count: view
                .execution_count(site)
                .map_or(-1, |count| count.try_into().unwrap_or(i64::MAX)),
            branch_probability: view.branch_probability(site).unwrap_or(-1.0),
            null_seen: view.null_seen(site).map_or(-1, i32::from),
            exception_seen: view.exception_seen(site).map_or(-1, i32::from),
            ..Growable::blank()
        };
        fill(info, answers)
    })
}

/// Gives how likely each case of a switch is, with the default last. `count` gets how many there are,
/// which may be 0, and `probabilities` up to `capacity` of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_view_switch(
    view: *const isojit_view,
    position: u32,
    slot: u32,
    probabilities: *mut f64,
    capacity: usize,
    count: *mut usize,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        at(view, position, slot).and_then(|(view, site)| {
            give_some(
                view.switch_probabilities(site).unwrap_or_default(),
                probabilities,
                capacity,
                count,
            )
        })
    })
}

/// Gives the types at a check or a call, the likeliest first, in the manner of `isojit_view_switch`.
/// `not_recorded`, which may be null, gets the probability of one that found no row, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_view_types(
    view: *const isojit_view,
    position: u32,
    slot: u32,
    rows: *mut isojit_row,
    capacity: usize,
    count: *mut usize,
    not_recorded: *mut f64,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        at(view, position, slot).and_then(|(view, site)| {
            give_rows(view.types(site), rows, capacity, count, not_recorded)
        })
    })
}

/// Likewise gives a call's targets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_view_methods(
    view: *const isojit_view,
    position: u32,
    slot: u32,
    rows: *mut isojit_row,
    capacity: usize,
    count: *mut usize,
    not_recorded: *mut f64,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        at(view, position, slot).and_then(|(view, site)| {
            give_rows(view.methods(site), rows, capacity, count, not_recorded)
        })
    })
}

/// Gives the deoptimisations for a reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_view_deoptimisations(
    view: *const isojit_view,
    reason: u32,
    code: isojit_code_kind,
    count: *mut u64,
) -> isojit_status {
    guard(|| {
        let code = match code {
            ISOJIT_CODE_NORMAL => CodeKind::Normal,
            ISOJIT_CODE_ON_STACK_REPLACEMENT => CodeKind::OnStackReplacement,
            ISOJIT_CODE_BOTH => CodeKind::Both,
            _ => known(None, "kind of code", code)?,
        };
        // SAFETY: the caller's contract.
        unsafe { out(count)?.write(object(view, "view")?.0.deoptimisations(reason, code)) };
        Ok(())
    })
}

/// Calls `write` with a line for each answer that it knows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_view_print(
    view: *const isojit_view,
    write: isojit_write_fn,
    data: *mut c_void,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { print(write, data, &object(view, "view")?.0.to_string()) })
}

/// Frees a view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_view_free(view: *mut isojit_view) {
    // SAFETY: the caller's contract.
    unsafe { free(view) }
}

pub(crate) fn site(position: u32, slot: u32) -> Checked<Site> {
    known(u8::try_from(slot).ok(), "slot", slot).map(|slot| (position, slot).into())
}
