//! Checking what C passes. Every function here is `unsafe` for the caller's contract alone.

use super::status::{Checked, Problem, guard, invalid};
use std::borrow::Cow;
use std::ffi::{OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;

/// No struct of any version comes near it, so a larger size is an unset field.
const LARGEST_STRUCT: usize = 4096;

/// Releases a callback's `data`.
pub type isojit_finalise_fn = Option<unsafe extern "C" fn(data: *mut c_void)>;

/// Takes some text or bytes, which are valid until it returns.
pub type isojit_write_fn =
    Option<unsafe extern "C" fn(data: *mut c_void, bytes: *const c_char, length: usize)>;

/// The host's `data`, finalised exactly once.
pub(crate) struct Owned(*mut c_void, isojit_finalise_fn);

// SAFETY: the header says on which threads callbacks run, and the host registers them knowing that.
unsafe impl Send for Owned {}
// SAFETY: as above.
unsafe impl Sync for Owned {}

impl Owned {
    pub fn new(data: *mut c_void, finalise: isojit_finalise_fn) -> Self {
        Self(data, finalise)
    }

    #[inline]
    pub fn get(&self) -> *mut c_void {
        self.0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(finalise) = self.1 {
            // SAFETY: the host gave the two together, for this call.
            unsafe { finalise(self.0) };
        }
    }
}

pub(crate) unsafe fn object<'a, T>(pointer: *const T, name: &str) -> Checked<&'a T> {
    // SAFETY: the caller's contract.
    required(unsafe { pointer.as_ref() }, name)
}

pub(crate) unsafe fn object_mut<'a, T>(pointer: *mut T, name: &str) -> Checked<&'a mut T> {
    // SAFETY: the caller's contract.
    required(unsafe { pointer.as_mut() }, name)
}

#[inline]
pub(crate) fn required<T>(value: Option<T>, name: &str) -> Checked<T> {
    value.ok_or_else(|| complaint(format_args!("{name} is null")))
}

#[inline]
pub(crate) fn known<T>(value: Option<T>, what: &str, number: u32) -> Checked<T> {
    value.ok_or_else(|| complaint(format_args!("{number} is not a known {what}")))
}

#[cold]
#[inline(never)]
fn complaint(message: std::fmt::Arguments<'_>) -> Problem {
    invalid(message.to_string())
}

/// A place for a result, which may be uninitialised.
pub(crate) unsafe fn out<'a, T>(pointer: *mut T) -> Checked<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's contract.
    unsafe { object_mut(pointer.cast(), "a pointer for a result") }
}

pub(crate) unsafe fn put_optional<T>(pointer: *mut T, value: T) {
    // SAFETY: the caller's contract.
    if let Ok(place) = unsafe { out(pointer) } {
        place.write(value);
    }
}

/// Gives the caller a new object, or null if `make` fails.
pub(crate) unsafe fn give<T>(place: *mut *mut T, make: impl FnOnce() -> Checked<T>) -> Checked<()> {
    // SAFETY: the caller's contract.
    let place = unsafe { out(place) }?.write(std::ptr::null_mut());
    *place = Box::into_raw(Box::new(make()?));
    Ok(())
}

pub(crate) unsafe fn free<T>(pointer: *mut T) {
    guard(|| {
        // SAFETY: it came from `give`, and the caller frees it once.
        drop((!pointer.is_null()).then(|| unsafe { Box::from_raw(pointer) }));
        Ok(())
    });
}

#[inline]
pub(crate) unsafe fn slice<'a, T>(pointer: *const T, length: usize) -> Checked<&'a [T]> {
    if length == 0 {
        return Ok(&[]);
    }
    if pointer.is_null() || length > isize::MAX as usize / size_of::<T>() {
        return Err(invalid(format!("{pointer:?} with length {length} is no string or array")));
    }
    // SAFETY: the caller's contract.
    Ok(unsafe { std::slice::from_raw_parts(pointer, length) })
}

#[inline]
pub(crate) unsafe fn bytes<'a, T>(pointer: *const T, length: usize) -> Checked<&'a [u8]> {
    // SAFETY: the caller's contract.
    unsafe { slice(pointer.cast(), length) }
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char, length: usize) -> Checked<Cow<'a, str>> {
    // SAFETY: the caller's contract.
    unsafe { bytes(pointer, length) }.map(String::from_utf8_lossy)
}

pub(crate) unsafe fn os_text<'a>(pointer: *const c_char, length: usize) -> Checked<&'a OsStr> {
    // SAFETY: the caller's contract.
    unsafe { bytes(pointer, length) }.map(OsStr::from_bytes)
}

/// Text as C gets it. `None` is a null pointer.
#[inline]
pub(crate) fn parts(text: Option<&str>) -> (*const c_char, usize) {
    // An empty string's own pointer dangles, which C's functions may not be given.
    text.map_or((std::ptr::null(), 0), |text| {
        (if text.is_empty() { c"".as_ptr() } else { text.as_ptr().cast() }, text.len())
    })
}

/// A `repr(C)` struct that starts with its `u32` size.
///
/// # Safety
/// Any bytes, and so all zeros, must be a valid value.
pub(crate) unsafe trait Growable: Sized {
    /// The field that later versions may give a meaning, or 0 if there is none.
    fn reserved(&self) -> u32;

    #[inline]
    fn blank() -> Self {
        // SAFETY: the trait's promise, and the size is the first field.
        unsafe {
            let mut blank = MaybeUninit::<Self>::zeroed();
            blank.as_mut_ptr().cast::<u32>().write(size_of::<Self>() as u32);
            blank.assume_init()
        }
    }
}

/// Declares structs growable, with the sizes that `tests/c/api.c` also asserts.
macro_rules! growable {
    ($($name:ident $(. $reserved:ident)? = $size:literal),*) => {$(
        // SAFETY: it has only integers, handles, raw pointers and optional functions.
        unsafe impl crate::common::arguments::Growable for $name {
            #[inline]
            fn reserved(&self) -> u32 {
                0 $(+ u32::from(self.$reserved))?
            }
        }
        const _: () = assert!(size_of::<$name>() == $size && std::mem::offset_of!($name, struct_size) == 0);
    )*};
}
pub(crate) use growable;

#[inline]
unsafe fn size_of_callers<T>(pointer: *const T) -> Checked<usize> {
    // SAFETY: the caller's contract; every such struct starts with its size.
    let size = *unsafe { object(pointer.cast::<u32>(), "a struct") }? as usize;
    // Every version of every struct is whole 8-byte words, so no pointer is ever read in part.
    match size.is_multiple_of(8) && (8..=LARGEST_STRUCT).contains(&size) {
        true => Ok(size),
        false => Err(invalid(format!("a struct_size of {size} is not the size of a struct"))),
    }
}

/// Checks a reserved field.
#[inline]
pub(crate) fn unused(field: u32) -> Checked<()> {
    if field == 0 { Ok(()) } else { Err(invalid("a struct sets fields that this version lacks")) }
}

/// Reads a struct, and tells apart from that whether it sets fields that we lack, so that its
/// finaliser can still be run.
#[inline]
pub(crate) unsafe fn read_with_verdict<T: Growable>(
    pointer: *const T,
) -> Checked<(T, Checked<()>)> {
    // SAFETY: the caller's contract: it has as many bytes as it says. Any bytes are a valid `T`.
    unsafe {
        let size = size_of_callers(pointer)?;
        if size == size_of::<T>() {
            return Ok((pointer.read(), unused((*pointer).reserved())));
        }
        let (ours, beyond) = bytes(pointer, size)?.split_at(size.min(size_of::<T>()));
        let mut value = T::blank();
        (&raw mut value).cast::<u8>().copy_from(ours.as_ptr(), ours.len());
        let verdict =
            unused(beyond.iter().fold(value.reserved(), |all, &byte| all | u32::from(byte)));
        Ok((value, verdict))
    }
}

#[inline]
pub(crate) unsafe fn read<T: Growable>(pointer: *const T) -> Checked<T> {
    // SAFETY: the caller's contract.
    let (value, verdict) = unsafe { read_with_verdict(pointer) }?;
    verdict.map(|()| value)
}

#[inline(always)]
pub(crate) unsafe fn read_optional<T: Growable>(pointer: *const T) -> Checked<Option<T>> {
    // SAFETY: the caller's contract; every such struct starts with its size.
    unsafe {
        match pointer.cast::<u32>().as_ref() {
            None => Ok(None),
            Some(&size) if size as usize == size_of::<T>() && (*pointer).reserved() == 0 => {
                Ok(Some(pointer.read()))
            }
            Some(_) => read(pointer).map(Some),
        }
    }
}

pub(crate) unsafe fn fill<T: Growable>(pointer: *mut T, value: T) -> Checked<()> {
    // SAFETY: the caller's contract, and no more is written than either struct has.
    unsafe {
        let size = size_of_callers(pointer)?.min(size_of::<T>());
        pointer.cast::<u8>().copy_from((&raw const value).cast(), size);
        pointer.cast::<u32>().write(size as u32);
    }
    Ok(())
}

/// Gives `text` to the caller's function.
pub(crate) unsafe fn print(write: isojit_write_fn, data: *mut c_void, text: &str) -> Checked<()> {
    let (write, (start, length)) = (required(write, "write")?, parts(Some(text)));
    // SAFETY: the caller gave the two together, for this call.
    unsafe { write(data, start, length) };
    Ok(())
}

/// Applies a consuming builder method to what an object holds, unless that is spent.
pub(crate) fn update<T>(slot: &mut Option<T>, change: impl FnOnce(T) -> T) -> Checked<()> {
    *slot = Some(change(spend(slot)?));
    Ok(())
}

pub(crate) fn spend<T>(slot: &mut Option<T>) -> Checked<T> {
    slot.take().ok_or_else(|| invalid("the object is spent, and can only be freed"))
}

/// `None` for `ISOJIT_UNLIMITED`.
pub(crate) fn limit(value: u64) -> Option<u64> {
    (value != u64::MAX).then_some(value)
}

/// One string of a list. It is a pointer and a length, and never grows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_string {
    pub text: *const c_char,
    pub length: usize,
}

pub(crate) fn duplicate(descriptor: c_int) -> Checked<File> {
    // SAFETY: it is not -1 and is only duplicated, which fails cleanly if it is not open.
    let copy = (descriptor >= 0)
        .then(|| unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().ok());
    copy.flatten()
        .map(File::from)
        .ok_or_else(|| invalid(format!("descriptor {descriptor} cannot be duplicated")))
}
