//! A lock for what a host may carry into a forked child, and use there.
//!
//! The thread that held a mutex at a fork does not exist in the child, so the mutex stays locked and its value
//! half changed. The first to come in a child looks for that, and then puts a new pair in its place.

use super::fork::{Origin, generation, without_forks};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, TryLockError};

/// A mutex that cannot be found locked for ever in a forked child.
pub struct ForkLock<T> {
    /// From a `Box`. One that is replaced is never freed.
    mutex: AtomicPtr<Mutex<T>>,
    /// The generation in which that is known to be sound.
    checked_in: AtomicU64,
    owns: PhantomData<Mutex<T>>,
}

fn boxed<T>(value: T) -> *mut Mutex<T> {
    Box::into_raw(Box::new(Mutex::new(value)))
}

impl<T> ForkLock<T> {
    /// Guards `value`.
    pub fn new(value: T) -> Self {
        // It fails only for want of memory, and then no client starts either.
        let _ = Origin::here();
        Self { mutex: boxed(value).into(), checked_in: generation().into(), owns: PhantomData }
    }

    fn mutex(&self) -> &Mutex<T> {
        // SAFETY: it points to a box that lives as long as `self`. Relaxed: `checked_in` publishes it.
        unsafe { &*self.mutex.load(Ordering::Relaxed) }
    }

    /// Whether a thread that this process lacks holds it. Nobody here may have locked it yet.
    fn was_held_at_fork(&self) -> bool {
        // Relaxed: the caller excludes all who change it.
        self.checked_in.load(Ordering::Relaxed) != generation()
            && matches!(self.mutex().try_lock(), Err(TryLockError::WouldBlock))
    }

    /// Locks it. If it was held at the fork that made this process, `renew` gives the value from now on.
    pub fn lock_or(&self, renew: impl FnOnce() -> T) -> MutexGuard<'_, T> {
        // Acquire pairs with the Release below.
        if self.checked_in.load(Ordering::Acquire) != generation() {
            let fresh = renew();
            without_forks(|| {
                if self.was_held_at_fork() {
                    // Relaxed: the next store publishes it.
                    self.mutex.store(boxed(fresh), Ordering::Relaxed);
                }
                // Release pairs with the Acquire above.
                self.checked_in.store(generation(), Ordering::Release);
            });
        }
        crate::lock(self.mutex())
    }
}

impl<T: Default> ForkLock<T> {
    /// The same, with the default.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.lock_or(T::default)
    }
}

impl<T: Default> Default for ForkLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Drop for ForkLock<T> {
    fn drop(&mut self) {
        if !self.was_held_at_fork() {
            // SAFETY: it came from a box, and no guard outlives `self`.
            drop(unsafe { Box::from_raw(*self.mutex.get_mut()) });
        }
    }
}
