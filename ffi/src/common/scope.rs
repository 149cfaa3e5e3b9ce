//! The handles that are valid only inside a callback.
//!
//! Each thread has a list, on its stack, of what its running callbacks were lent. A handle is looked
//! up there, so one that is stale or from another thread names nothing, and no lock is needed.

use super::status::{Checked, ISOJIT_ERROR_BAD_HANDLE, ISOJIT_ERROR_IN_CALLBACK, Problem};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

/// Serial numbers that a thread takes at once.
const BATCH: u64 = 1 << 20;

/// What can be lent.
///
/// # Safety
/// No other type, lifetimes apart, may have the same `KIND`.
pub(crate) unsafe trait Scoped {
    const KIND: u8;
}

struct Frame {
    handle: u64,
    value: *mut (),
    /// A call is using the value, so a callback nested in that call may not.
    busy: Cell<bool>,
    outer: *const Frame,
}

struct Thread {
    innermost: Cell<*const Frame>,
    serial: Cell<u64>,
}

thread_local! {
    static THREAD: Thread = const { Thread { innermost: Cell::new(std::ptr::null()), serial: Cell::new(0) } };
}

/// Runs `callback`, which must only call C, with a handle of `value`.
#[inline(always)]
pub(crate) fn lend<T: Scoped, R>(value: &mut T, callback: impl FnOnce(u64) -> R) -> R {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    THREAD.with(|thread| {
        let mut serial = thread.serial.get();
        if serial.is_multiple_of(BATCH) {
            // Relaxed: only uniqueness matters.
            serial = NEXT.fetch_add(BATCH, Ordering::Relaxed);
        }
        thread.serial.set(serial + 1);
        let handle =
            u64::from(T::KIND) << 56 | serial.wrapping_mul(0x9e37_79b9_7f4a_7c15) & (u64::MAX >> 8);
        let frame = Frame {
            handle,
            value: (&raw mut *value).cast(),
            busy: false.into(),
            outer: thread.innermost.get(),
        };
        thread.innermost.set(&frame);
        // C cannot unwind into this, so the frame is always taken off again.
        let result = callback(handle);
        thread.innermost.set(frame.outer);
        result
    })
}

/// Runs `call` with what `handle` names. It must not let anything that it borrows escape.
#[inline(always)]
pub(crate) fn with<T: Scoped, R>(
    handle: u64,
    call: impl FnOnce(&mut T) -> Checked<R>,
) -> Checked<R> {
    struct Release<'a>(&'a Cell<bool>);
    impl Drop for Release<'_> {
        fn drop(&mut self) {
            self.0.set(false);
        }
    }

    let mut next = THREAD.with(|thread| thread.innermost.get());
    // SAFETY: a frame is in the list only while its `lend` runs, further up this stack.
    while let Some(frame) = unsafe { next.as_ref() } {
        if frame.handle == handle && (handle >> 56) as u8 == T::KIND {
            if frame.busy.replace(true) {
                return Err(Problem::new(
                    ISOJIT_ERROR_IN_CALLBACK,
                    "the handle is in use by an outer call".into(),
                ));
            }
            let _release = Release(&frame.busy);
            // SAFETY: the kind proves the type, `lend` holds the borrow, and `busy` makes it unique.
            return call(unsafe { &mut *frame.value.cast() });
        }
        next = frame.outer;
    }
    Err(bad_handle(handle))
}

#[cold]
pub(crate) fn bad_handle(handle: u64) -> Problem {
    Problem::new(
        ISOJIT_ERROR_BAD_HANDLE,
        format!("handle {handle:#x} names nothing of that kind in this callback"),
    )
}
