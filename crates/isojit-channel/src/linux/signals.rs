//! Keeping out of the host's signals.

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

/// Faults go to the thread that causes them. Blocked, they would bypass the host's handlers.
const FAULTS: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// As much as a main thread has: these threads run compilers and the host's callbacks.
const STACK_BYTES: usize = 8 << 20;

/// The set of just `signals`, or of all but them.
pub(crate) fn set_of(signals: &[i32], invert: bool) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: all zeros is the empty set, and each call writes only to the set.
    unsafe {
        if invert {
            libc::sigfillset(set.as_mut_ptr());
        }
        let change = if invert { libc::sigdelset } else { libc::sigaddset };
        for &signal in signals {
            change(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Blocks signals on this thread until it is dropped.
pub(crate) struct Blocked(libc::sigset_t);

impl Blocked {
    pub fn new(set: &libc::sigset_t) -> Self {
        let mut before = set_of(&[], false);
        // SAFETY: both pointers are to initialised sets.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, set, &mut before) };
        Self(before)
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the pointer is to an initialised set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// Starts a thread that takes none of the host's signals, from its first instruction on.
pub fn spawn_thread(
    name: String,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let _blocked = Blocked::new(&set_of(&FAULTS, true));
    Builder::new().name(name).stack_size(STACK_BYTES).spawn(body)
}

/// Runs `write` so that a closed pipe or a file size limit is an error and not a signal.
pub fn without_write_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let _blocked = Blocked::new(&set_of(&[libc::SIGPIPE, libc::SIGXFSZ], false));
    let result = write();
    let raised = match result.as_ref().map_err(io::Error::kind) {
        Err(io::ErrorKind::BrokenPipe) => libc::SIGPIPE,
        Err(io::ErrorKind::FileTooLarge) => libc::SIGXFSZ,
        _ => return result,
    };
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the set and the time are initialised, and the signal's details may be null.
    unsafe { libc::sigtimedwait(&set_of(&[raised], false), std::ptr::null_mut(), &at_once) };
    result
}
