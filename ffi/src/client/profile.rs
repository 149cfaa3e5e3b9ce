//! Profiles, as the runtime lays them out and counts in them.

use super::builder::{configure, isojit_builder};
use crate::common::arguments::{
    free, give, growable, isojit_string, known, object, out, read, slice, text,
};
use crate::common::scope::bad_handle;
use crate::common::status::{Checked, guard, invalid, isojit_status};
use crate::common::view::{isojit_view, site};
use isojit::{Profile, ProfileId, ProfileLayout, ProfileStore, RecordKind};
use std::sync::atomic::AtomicU64;

/// Memory in which a runtime counts, and which isolates can read but not write. It may outlive
/// clients, and any number of threads may use it at once.
pub struct isojit_profile_store(pub(crate) ProfileStore);

/// One method's profile. Any number of threads may count in it at once.
pub struct isojit_profile(Profile);

/// An `ISOJIT_RECORD_` number.
pub type isojit_record_kind = u32;
/// Only whether a null or an exception was seen.
pub const ISOJIT_RECORD_BIT: isojit_record_kind = 1;
/// Executions.
pub const ISOJIT_RECORD_COUNTER: isojit_record_kind = 2;
/// An unconditional jump.
pub const ISOJIT_RECORD_JUMP: isojit_record_kind = 3;
/// A branch, taken or not.
pub const ISOJIT_RECORD_BRANCH: isojit_record_kind = 4;
/// A switch.
pub const ISOJIT_RECORD_SWITCH: isojit_record_kind = 5;
/// The types that reach a check.
pub const ISOJIT_RECORD_TYPE_CHECK: isojit_record_kind = 6;
/// Calls, with their receivers' types and their targets.
pub const ISOJIT_RECORD_CALL: isojit_record_kind = 7;

/// One record of a layout. It is an array's element, and never grows.
#[repr(C)]
pub struct isojit_record_layout {
    pub position: u32,
    /// From 0 to 255, so that one instruction can profile several operands.
    pub slot: u32,
    pub kind: isojit_record_kind,
    /// A switch's cases, besides its default.
    pub cases: u32,
}

/// In `isojit_profile_layout`, where 0 is the default: no rows or positions at all.
pub const ISOJIT_NO_ROWS: u16 = 0xffff;

/// Describes a method's profile.
#[repr(C)]
pub struct isojit_profile_layout {
    pub struct_size: u32,
    pub code_size: u32,
    /// In any order.
    pub records: *const isojit_record_layout,
    pub record_count: usize,
    /// How many types a record tells apart. 0 means 8.
    pub type_rows: u16,
    /// How many methods a call tells apart. 0 means 8.
    pub method_rows: u16,
    /// At how many positions without a record an exception can be noted. 0 means 4.
    pub extra_exceptions: u16,
    pub reserved: u16,
}
growable!(isojit_profile_layout.reserved = 32);

fn address(counters: &[AtomicU64]) -> *mut u64 {
    counters.as_ptr().cast_mut().cast()
}

/// A store of `capacity` bytes, from 8 KiB to 32 GiB, of which only what is used takes memory. `reasons`
/// names up to 128 reasons for deoptimisation, numbered from 0. If it is null, they are JVMCI's 16.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_store_new(
    capacity: usize,
    reasons: *const isojit_string,
    reason_count: usize,
    store: *mut *mut isojit_profile_store,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(store, || {
            let names = slice(reasons, reason_count)?
                .iter()
                .map(|name| text(name.text, name.length))
                .collect::<Checked<Vec<_>>>()?;
            let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
            let made = if reasons.is_null() {
                ProfileStore::new(capacity)
            } else {
                ProfileStore::with_reasons(capacity, &names)
            };
            Ok(isojit_profile_store(made?))
        })
    })
}

/// Sets when a profile with i invocations and b back edges is mature: if i >= invocations, if
/// i >= least_invocations and i + b >= both, or if b >= back_edges. The defaults are 1000, 120, 3000 and 8000.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_store_set_maturity(
    store: *const isojit_profile_store,
    invocations: u64,
    least_invocations: u64,
    both: u64,
    back_edges: u64,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        unsafe { object(store, "store") }
            .map(|store| store.0.set_maturity(invocations, least_invocations, both, back_edges))
    })
}

/// Frees your reference. Its profiles and clients keep the store alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_store_free(store: *mut isojit_profile_store) {
    // SAFETY: the caller's contract.
    unsafe { free(store) }
}

/// Lets compilers read the profiles in `store`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_builder_profiles(
    builder: *mut isojit_builder,
    store: *const isojit_profile_store,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        object(store, "store")
            .and_then(|store| configure(builder, |builder| builder.profiles(&store.0)))
    })
}

/// A new profile, with every count 0. A full store, or a profile of over 128 MiB, is
/// `ISOJIT_ERROR_TOO_LARGE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_new(
    store: *const isojit_profile_store,
    layout: *const isojit_profile_layout,
    profile: *mut *mut isojit_profile,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(profile, || {
            let (store, given) = (object(store, "store")?, read(layout)?);
            let (mut layout, or) =
                (ProfileLayout::new(given.code_size), |count, default| match count {
                    0 => default,
                    ISOJIT_NO_ROWS => 0,
                    _ => count,
                });
            layout
                .rows(or(given.type_rows, 8), or(given.method_rows, 8))
                .extra_exceptions(or(given.extra_exceptions, 4));
            for record in slice(given.records, given.record_count)? {
                let kind = match record.kind {
                    ISOJIT_RECORD_BIT => RecordKind::Bit,
                    ISOJIT_RECORD_COUNTER => RecordKind::Counter,
                    ISOJIT_RECORD_JUMP => RecordKind::Jump,
                    ISOJIT_RECORD_BRANCH => RecordKind::Branch,
                    ISOJIT_RECORD_SWITCH => RecordKind::Switch(record.cases),
                    ISOJIT_RECORD_TYPE_CHECK => RecordKind::TypeCheck,
                    ISOJIT_RECORD_CALL => RecordKind::Call,
                    kind => known(None, "kind of record", kind)?,
                };
                layout.record(site(record.position, record.slot)?, kind);
            }
            Ok(isojit_profile(store.0.allocate(&layout)?))
        })
    })
}

/// The id by which compilers ask for it, or 0 for a null profile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_id(profile: *const isojit_profile) -> u64 {
    // SAFETY: the caller's contract.
    unsafe { profile.as_ref() }.map_or(0, |profile| profile.0.id().to_bits())
}

/// Gives the method's counters, for `isojit_count_invocation` and `isojit_count_back_edge`. They stay
/// in place until the profile is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_counters(
    profile: *const isojit_profile,
    counters: *mut *mut u64,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        object(profile, "profile").and_then(|profile| {
            out(counters).map(|place| _ = place.write(address(profile.0.counters())))
        })
    })
}

/// Gives a record's counters, for the `isojit_count_` and `isojit_see_` helpers that suit its kind. They
/// stay in place until the profile is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_record(
    profile: *const isojit_profile,
    position: u32,
    slot: u32,
    record: *mut *mut u64,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (profile, record) = unsafe { (object(profile, "profile")?, out(record)?) };
        record.write(address(
            profile
                .0
                .record(site(position, slot)?)
                .ok_or_else(|| invalid("there is no record there"))?
                .counters(),
        ));
        Ok(())
    })
}

/// Notes an exception at a position: in its record of slot 0, or else in the extra area.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_see_exception(
    profile: *const isojit_profile,
    position: u32,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { object(profile, "profile") }.map(|profile| profile.0.see_exception(position)))
}

/// Counts a deoptimisation: of on-stack-replacement code if `on_stack_replacement` is not 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_count_deoptimisation(
    profile: *const isojit_profile,
    reason: u32,
    on_stack_replacement: u32,
) -> isojit_status {
    guard(|| {
        known(
            // SAFETY: the caller's contract.
            unsafe { object(profile, "profile") }?
                .0
                .count_deoptimisation(reason, on_stack_replacement != 0)
                .then_some(()),
            "reason",
            reason,
        )
    })
}

/// Empties the rows of a type that the runtime is freeing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_clear_type(
    profile: *const isojit_profile,
    id: u64,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { object(profile, "profile") }.map(|profile| profile.0.clear_type(id)))
}

/// Empties the rows of a method that the runtime is freeing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_clear_method(
    profile: *const isojit_profile,
    id: u64,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { object(profile, "profile") }.map(|profile| profile.0.clear_method(id)))
}

/// Frees a profile. Nothing may count in it after that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_free(profile: *mut isojit_profile) {
    // SAFETY: the caller's contract.
    unsafe { free(profile) }
}

/// The same view, for the runtime. A freed profile is `ISOJIT_ERROR_BAD_HANDLE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_profile_store_view(
    store: *const isojit_profile_store,
    id: u64,
    view: *mut *mut isojit_view,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        give(view, || {
            object(store, "store")?
                .0
                .view(ProfileId::from_bits(id))
                .map(isojit_view)
                .ok_or_else(|| bad_handle(id))
        })
    })
}
