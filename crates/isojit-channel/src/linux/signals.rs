//! Keeping out of the host's signals.

use super::poller::{pause_after, timespec};
use rustix::io::Errno;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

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

/// Holds this thread's signals back but inside [`Deferred::wait`], so that none goes unnoticed.
pub struct Deferred(Blocked);

impl Deferred {
    /// It lasts until this is dropped.
    pub fn begin() -> Self {
        Self(Blocked::new(&set_of(&FAULTS, true)))
    }

    /// Sleeps until `fd` is readable or the time is over. It is false if a signal's handler has run.
    pub fn wait(&self, fd: Option<BorrowedFd<'_>>, timeout: Duration) -> bool {
        let poll = |fd: Option<BorrowedFd<'_>>, timeout: Duration| {
            let mut watched = libc::pollfd {
                fd: fd.map_or(-1, |fd| fd.as_raw_fd()),
                events: libc::POLLIN,
                revents: 0,
            };
            let time = timespec(timeout);
            let time = libc::timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_nsec };
            // SAFETY: each pointer is to one initialised value.
            if unsafe { libc::ppoll(&mut watched, fd.iter().len() as _, &time, &self.0.0) } >= 0 {
                return true;
            }
            let error = Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO);
            pause_after(error);
            error != Errno::INTR
        };
        // A descriptor that is ready at once would leave a signal pending.
        poll(None, Duration::ZERO) && poll(fd, timeout)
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
