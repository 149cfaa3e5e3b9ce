//! Statuses, their messages, and the one panic guard.

use isojit::{CompileError, Error, ErrorKind, FailureKind};
use std::cell::RefCell;
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What a call returns: `ISOJIT_OK` or an `ISOJIT_ERROR_` number.
pub type isojit_status = u32;
/// Success.
pub const ISOJIT_OK: isojit_status = 0;
/// The compilation failed: see `isojit_ticket_failure`.
pub const ISOJIT_ERROR_FAILED: isojit_status = 1;
/// The task was cancelled, by its ticket or by shutdown.
pub const ISOJIT_ERROR_CANCELLED: isojit_status = 2;
/// The task has not ended yet.
pub const ISOJIT_ERROR_PENDING: isojit_status = 3;
/// No isolate could be started.
pub const ISOJIT_ERROR_UNAVAILABLE: isojit_status = 4;
/// The queue is full.
pub const ISOJIT_ERROR_QUEUE_FULL: isojit_status = 5;
/// Something is over a stated limit of size.
pub const ISOJIT_ERROR_TOO_LARGE: isojit_status = 6;
/// The client has shut down.
pub const ISOJIT_ERROR_SHUTDOWN: isojit_status = 7;
/// The call is not allowed inside this callback.
pub const ISOJIT_ERROR_IN_CALLBACK: isojit_status = 8;
/// The client belongs to the process from which this one was forked.
pub const ISOJIT_ERROR_FORKED: isojit_status = 9;
/// A handle is stale, made up, of another kind or from another task.
pub const ISOJIT_ERROR_BAD_HANDLE: isojit_status = 10;
/// The listener's interest does not cover this lazy value.
pub const ISOJIT_ERROR_NOT_REQUESTED: isojit_status = 11;
/// A lazy value's supplier failed, or its isolate died.
pub const ISOJIT_ERROR_SUPPLIER_FAILED: isojit_status = 12;
/// An argument or an option cannot be used.
pub const ISOJIT_ERROR_INVALID_ARGUMENT: isojit_status = 13;
/// The operating system refused something.
pub const ISOJIT_ERROR_IO: isojit_status = 14;
/// A bundle is missing, cut short, edited or of a later format.
pub const ISOJIT_ERROR_DAMAGED: isojit_status = 15;
/// A signal ended the wait. The task goes on.
pub const ISOJIT_ERROR_INTERRUPTED: isojit_status = 16;
/// The runtime refused a query for now.
pub const ISOJIT_ERROR_REFUSED: isojit_status = 100;
/// The runtime refused a query for good.
pub const ISOJIT_ERROR_REFUSED_PERMANENTLY: isojit_status = 101;
/// The library panicked. Unless a fault was injected, please report it.
pub const ISOJIT_ERROR_INTERNAL: isojit_status = 102;

/// Proves at compile time that constants have the numbers of the Rust enum's variants.
macro_rules! same_numbers {
    ($enum:ident: bits $($constant:ident = $variant:ident),* $(,)?) => {
        $(const _: () = assert!($constant == 1 << $enum::$variant as u32);)*
        const _: () = assert!([$($constant),*].len() == $enum::ALL.len(), "a variant has no constant");
    };
    ($enum:ident: $($constant:ident = $variant:ident),* $(,)?) => {
        $(const _: () = assert!($constant == $enum::$variant as u32);)*
        const _: () = assert!([$($constant),*].len() == $enum::ALL.len(), "a variant has no constant");
    };
}
pub(crate) use same_numbers;

same_numbers!(ErrorKind:
    ISOJIT_ERROR_FAILED = Failed, ISOJIT_ERROR_CANCELLED = Cancelled, ISOJIT_ERROR_PENDING = Pending,
    ISOJIT_ERROR_UNAVAILABLE = Unavailable, ISOJIT_ERROR_QUEUE_FULL = QueueFull,
    ISOJIT_ERROR_TOO_LARGE = TooLarge, ISOJIT_ERROR_SHUTDOWN = Shutdown,
    ISOJIT_ERROR_IN_CALLBACK = InCallback, ISOJIT_ERROR_FORKED = Forked,
    ISOJIT_ERROR_BAD_HANDLE = BadHandle, ISOJIT_ERROR_NOT_REQUESTED = NotRequested,
    ISOJIT_ERROR_SUPPLIER_FAILED = SupplierFailed, ISOJIT_ERROR_INVALID_ARGUMENT = InvalidArgument,
    ISOJIT_ERROR_IO = Io, ISOJIT_ERROR_DAMAGED = Damaged, ISOJIT_ERROR_INTERRUPTED = Interrupted,
);

/// Boxed, so that a call that succeeds passes its result in a register.
pub(crate) struct Problem(Box<(isojit_status, String)>);

impl Problem {
    #[cold]
    pub fn new(status: isojit_status, message: String) -> Self {
        Self(Box::new((status, message)))
    }
}

pub(crate) type Checked<T> = Result<T, Problem>;

#[cold]
pub(crate) fn invalid(message: impl Into<String>) -> Problem {
    Problem::new(ISOJIT_ERROR_INVALID_ARGUMENT, message.into())
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(error.kind() as u32, error.to_string())
    }
}

impl From<&CompileError> for Problem {
    fn from(error: &CompileError) -> Self {
        let failure = error.failure();
        let status = match failure.kind() {
            FailureKind::Bailout if failure.is_permanent() => ISOJIT_ERROR_REFUSED_PERMANENTLY,
            FailureKind::Bailout => ISOJIT_ERROR_REFUSED,
            FailureKind::Cancelled => ISOJIT_ERROR_CANCELLED,
            _ => ISOJIT_ERROR_FAILED,
        };
        Self::new(status, failure.reason().to_owned())
    }
}

thread_local! {
    /// Ends with a NUL, unless it is empty.
    static MESSAGE: RefCell<String> = const { RefCell::new(String::new()) };
}

/// The body of every export.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Checked<()>) -> isojit_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => ISOJIT_OK,
        Ok(Err(problem)) => report(problem),
        Err(_) => report(Problem::new(ISOJIT_ERROR_INTERNAL, "isojit panicked".into())),
    }
}

#[cold]
fn report(problem: Problem) -> isojit_status {
    let (status, message) = *problem.0;
    let _ = MESSAGE.try_with(|last| last.replace(message + "\0"));
    status
}

/// The library's version, such as "0.3.0", ending with a NUL.
#[unsafe(no_mangle)]
pub extern "C" fn isojit_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The message of this thread's last error, valid until its next one. It ends with a NUL. Its
/// length without that goes to `length`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_error_message(length: *mut usize) -> *const c_char {
    let last = MESSAGE.try_with(|last| {
        last.borrow().strip_suffix('\0').map(|text| (text.as_ptr().cast(), text.len()))
    });
    let (text, count) = last.ok().flatten().unwrap_or((c"".as_ptr(), 0));
    // SAFETY: the caller's contract.
    if let Some(length) = unsafe { length.cast::<std::mem::MaybeUninit<usize>>().as_mut() } {
        length.write(count);
    }
    text
}
