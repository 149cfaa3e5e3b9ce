//! Living in a host that forks.
//!
//! A forked child has none of the client's threads or mappings, and its locks may be held for
//! ever. So the child must know that it is one, and must not hold the descriptors whose closing
//! ends an isolate or a lease. A `pthread_atfork` handler sees to both.

use std::cell::UnsafeCell;
use std::collections::BTreeSet;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

static FORKS: AtomicU64 = AtomicU64::new(0);
static WATCHING: AtomicBool = AtomicBool::new(false);
static mut ONCE: libc::pthread_once_t = libc::PTHREAD_ONCE_INIT;
static GUARDED: Guarded = Guarded {
    lock: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
    fds: UnsafeCell::new(BTreeSet::new()),
};

/// A pthread mutex, since it is locked in one handler and unlocked in another.
struct Guarded {
    lock: UnsafeCell<libc::pthread_mutex_t>,
    fds: UnsafeCell<BTreeSet<RawFd>>,
}

// SAFETY: `fds` is touched only with `lock` held.
unsafe impl Sync for Guarded {}

extern "C" fn lock() {
    // SAFETY: a static, initialised mutex.
    unsafe { libc::pthread_mutex_lock(GUARDED.lock.get()) };
}

extern "C" fn unlock() {
    // SAFETY: as above; every caller has locked it.
    unsafe { libc::pthread_mutex_unlock(GUARDED.lock.get()) };
}

extern "C" fn in_child() {
    // Relaxed: the child has one thread.
    FORKS.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the handler before the fork took the lock.
    let fds = ManuallyDrop::new(std::mem::take(unsafe { &mut *GUARDED.fds.get() }));
    // The set is not freed, as this handler must be async-signal-safe.
    for &fd in fds.iter() {
        // SAFETY: its owner belongs to the parent's client or pool, which the child never drops.
        unsafe { libc::close(fd) };
    }
    unlock();
}

extern "C" fn register() {
    // SAFETY: the handlers are static, and the child's is async-signal-safe.
    let status = unsafe { libc::pthread_atfork(Some(lock), Some(unlock), Some(in_child)) };
    // Relaxed: `pthread_once` orders it.
    WATCHING.store(status == 0, Ordering::Relaxed);
}

fn with_fds<T>(change: impl FnOnce(&mut BTreeSet<RawFd>) -> T) -> T {
    lock();
    // SAFETY: the lock is held.
    let result = change(unsafe { &mut *GUARDED.fds.get() });
    unlock();
    result
}

/// Runs `work` while no thread forks, and no other runs such work.
pub(super) fn without_forks(work: impl FnOnce()) {
    with_fds(|_| work());
}

/// A number that differs in each forked child. It counts from the first [`Origin`] on.
pub fn generation() -> u64 {
    // Relaxed: it changes only in a child that has one thread.
    FORKS.load(Ordering::Relaxed)
}

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub struct Origin(u64);

impl Origin {
    /// This process.
    pub fn here() -> io::Result<Self> {
        // SAFETY: `ONCE` is used nowhere else. Unlike `std::sync::Once`, it survives a fork.
        unsafe { libc::pthread_once(&raw mut ONCE, register) };
        // Relaxed: `pthread_once` orders the first, and the second changes only in a new child.
        match WATCHING.load(Ordering::Relaxed) {
            true => Ok(Self(FORKS.load(Ordering::Relaxed))),
            false => Err(io::ErrorKind::OutOfMemory.into()),
        }
    }

    /// False in a forked child.
    #[inline]
    pub fn is_here(self) -> bool {
        // Relaxed: it changes only in a child that has one thread.
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}

/// A descriptor that a forked child does not inherit.
pub struct UnforkedFd(Option<OwnedFd>);

impl UnforkedFd {
    /// Holds off forks while `open` makes the descriptor.
    pub(crate) fn made_by(
        call: &str,
        make: impl FnOnce() -> rustix::io::Result<OwnedFd>,
    ) -> io::Result<Self> {
        Self::open(|| Ok(((), super::descriptor::made_by(call, make())?))).map(|((), fd)| fd)
    }

    /// The same, for a call that makes something else besides.
    pub(crate) fn open<T>(
        open: impl FnOnce() -> io::Result<(T, OwnedFd)>,
    ) -> io::Result<(T, Self)> {
        Origin::here()?;
        with_fds(|fds| {
            let (other, fd) = open()?;
            fds.insert(fd.as_raw_fd());
            Ok((other, Self(Some(fd))))
        })
    }
}

impl AsFd for UnforkedFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().expect("taken only when dropped").as_fd()
    }
}

impl Drop for UnforkedFd {
    fn drop(&mut self) {
        let number = self.as_fd().as_raw_fd();
        with_fds(|fds| {
            fds.remove(&number);
            self.0 = None;
        });
    }
}
