//! What a fork does to stores.
//!
//! A forked child must count at the same addresses without touching the parent's counts, and must
//! not see the parent reuse a profile's memory. So the used part of each store is copied before the
//! fork, under the one lock, and the child maps the copy in the store's place.

use crate::mapping::{create_file, seal};
use crate::space::{Space, Spaces, spaces};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};
use std::cell::Cell;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::ptr::with_exposed_provenance_mut;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicU64, Ordering};

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

enum Duplicate {
    File(File),
    /// With no descriptor to spare. The child can count, but its isolates see the parent's store.
    Words(Vec<u64>),
}

type Forking = (MutexGuard<'static, Spaces>, Vec<Duplicate>);

thread_local! {
    /// It has no destructor, so that a thread can still fork from an exit handler.
    static FORKING: Cell<Option<ManuallyDrop<Forking>>> = const { Cell::new(None) };
}

/// Registers the handlers, once.
pub(crate) fn watch() {
    static mut ONCE: libc::pthread_once_t = libc::PTHREAD_ONCE_INIT;
    extern "C" fn register() {
        // SAFETY: the handlers are static.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
    // SAFETY: `ONCE` is used nowhere else.
    unsafe { libc::pthread_once(&raw mut ONCE, register) };
}

fn used(address: usize, space: &Space) -> &[AtomicU64] {
    // SAFETY: a store's mapping lasts while its space is listed, and is seen only as atomics.
    unsafe { std::slice::from_raw_parts(with_exposed_provenance_mut(address), space.frontier) }
}

fn copy_to_file(words: &[AtomicU64], capacity: usize) -> Option<File> {
    let (file, mut done) = (create_file(capacity * 8).ok()?, 0);
    while done < size_of_val(words) {
        let (from, left) = (words.as_ptr().wrapping_byte_add(done), size_of_val(words) - done);
        // SAFETY: the kernel reads only the rest of `words`.
        let written = unsafe { libc::write(file.as_raw_fd(), from.cast(), left) };
        done += usize::try_from(written).ok().filter(|&written| written > 0)?;
    }
    Some(file)
}

extern "C" fn before_fork() {
    let spaces = spaces();
    let duplicate = |(&address, space): (&usize, &Space)| {
        let words = used(address, space);
        // Relaxed: counts.
        let in_memory =
            || Duplicate::Words(words.iter().map(|word| word.load(Ordering::Relaxed)).collect());
        copy_to_file(words, space.capacity).map_or_else(in_memory, Duplicate::File)
    };
    let duplicates = spaces.iter().map(duplicate).collect();
    FORKING.set(Some(ManuallyDrop::new((spaces, duplicates))));
}

fn take_forking() -> Option<Forking> {
    FORKING.take().map(ManuallyDrop::into_inner)
}

extern "C" fn in_parent() {
    take_forking();
}

extern "C" fn in_child() {
    let Some((spaces, duplicates)) = take_forking() else { return };
    for ((&address, space), duplicate) in spaces.iter().zip(duplicates) {
        let (start, bytes) = (with_exposed_provenance_mut(address), space.capacity * 8);
        // SAFETY: this replaces the store's own mapping and descriptor with equal ones, in a process
        // that has one thread.
        unsafe {
            match duplicate {
                Duplicate::File(file) => {
                    let flags = MapFlags::SHARED | MapFlags::FIXED;
                    if mmap(start, bytes, ACCESS, flags, &file, 0).is_ok() && seal(&file).is_ok() {
                        libc::dup3(file.as_raw_fd(), space.fd, libc::O_CLOEXEC);
                    }
                }
                Duplicate::Words(words) => {
                    let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
                    if mmap_anonymous(start, bytes, ACCESS, flags).is_ok() {
                        start.cast::<u64>().copy_from(words.as_ptr(), words.len());
                    }
                }
            }
        }
    }
}
