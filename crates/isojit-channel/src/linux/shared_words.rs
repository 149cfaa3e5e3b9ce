//! Words that one process writes and others can only read: the memory of a profile store.
//!
//! A forked child must count at the same addresses without touching the parent's counts, and must
//! not see the parent reuse a part. So the used words are copied before the fork, under the one lock,
//! and the child maps the copy in their place.

use super::mapping::{Access, Mapping, SealFlags, memory_file, seal_size};
use crate::lock;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

const NAME: &str = "isojit-profiles";
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Every [`OwnedWords`] of this process, by its address.
static OWNED: Mutex<BTreeMap<usize, Entry>> = Mutex::new(BTreeMap::new());

struct Entry {
    fd: RawFd,
    capacity: usize,
    used: usize,
}

/// The words, as any process has them.
pub struct SharedWords(Mapping);

impl SharedWords {
    /// Maps another process's words. Only relaxed loads may be made of them.
    pub fn open(fd: OwnedFd) -> io::Result<Self> {
        let file = File::from(fd);
        Mapping::new(&file, file.metadata()?.len() as usize, Access::Read).map(Self)
    }
}

impl Deref for SharedWords {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the file is sealed against shrinking, and atomics may change under a reference. A
        // reader makes only relaxed loads of words, which read-only memory allows.
        unsafe { std::slice::from_raw_parts(self.0.start().cast(), self.0.bytes() / 8) }
    }
}

/// The words, as the process that writes them has them.
pub struct OwnedWords {
    words: SharedWords,
    file: File,
}

impl OwnedWords {
    /// `capacity` zeros, of which the first `used` are in use.
    pub fn new(capacity: usize, used: usize) -> io::Result<Self> {
        let file = memory_file(NAME, capacity * 8)?;
        let mapping = Mapping::new(&file, capacity * 8, Access::ReadWrite)?;
        // After this, only the mapping that exists can write.
        seal_size(&file, SealFlags::FUTURE_WRITE)?;
        watch_forks();
        let entry = Entry { fd: file.as_raw_fd(), capacity, used };
        lock(&OWNED).insert(mapping.start().expose_provenance(), entry);
        Ok(Self { words: SharedWords(mapping), file })
    }

    /// Holds off forks while `change` runs. It can raise the number of words in use.
    pub fn without_forks<T>(&self, change: impl FnOnce(&mut usize) -> T) -> T {
        let mut owned = lock(&OWNED);
        let entry =
            owned.get_mut(&self.words.0.start().addr()).expect("listed until it is dropped");
        let result = change(&mut entry.used);
        entry.used = entry.used.min(entry.capacity);
        result
    }
}

impl Deref for OwnedWords {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        &self.words
    }
}

impl AsFd for OwnedWords {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for OwnedWords {
    fn drop(&mut self) {
        lock(&OWNED).remove(&self.words.0.start().addr());
    }
}

enum Duplicate {
    File(File),
    /// With no descriptor to spare. The child can count, but its isolates see the parent's words.
    Words(Vec<u64>),
}

type Forking = (MutexGuard<'static, BTreeMap<usize, Entry>>, Vec<Duplicate>);

thread_local! {
    /// It has no destructor, so that a thread can still fork from an exit handler.
    static FORKING: Cell<Option<ManuallyDrop<Forking>>> = const { Cell::new(None) };
}

/// Registers the handlers, once.
fn watch_forks() {
    static mut ONCE: libc::pthread_once_t = libc::PTHREAD_ONCE_INIT;
    extern "C" fn register() {
        // SAFETY: the handlers are static.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
    // SAFETY: `ONCE` is used nowhere else.
    unsafe { libc::pthread_once(&raw mut ONCE, register) };
}

fn used(address: usize, entry: &Entry) -> &[AtomicU64] {
    // SAFETY: a mapping lasts while it is listed, and is seen only as atomics.
    unsafe { std::slice::from_raw_parts(with_exposed_provenance_mut(address), entry.used) }
}

fn copy_to_file(words: &[AtomicU64], capacity: usize) -> Option<File> {
    let (file, mut done) = (memory_file(NAME, capacity * 8).ok()?, 0);
    while done < size_of_val(words) {
        let (from, left) = (words.as_ptr().wrapping_byte_add(done), size_of_val(words) - done);
        // SAFETY: the kernel reads only the rest of `words`.
        let written = unsafe { libc::write(file.as_raw_fd(), from.cast(), left) };
        done += usize::try_from(written).ok().filter(|&written| written > 0)?;
    }
    Some(file)
}

extern "C" fn before_fork() {
    let owned = lock(&OWNED);
    let duplicate = |(&address, entry): (&usize, &Entry)| {
        let words = used(address, entry);
        // Relaxed: counts.
        let in_memory =
            || Duplicate::Words(words.iter().map(|word| word.load(Ordering::Relaxed)).collect());
        copy_to_file(words, entry.capacity).map_or_else(in_memory, Duplicate::File)
    };
    let duplicates = owned.iter().map(duplicate).collect();
    FORKING.set(Some(ManuallyDrop::new((owned, duplicates))));
}

fn take_forking() -> Option<Forking> {
    FORKING.take().map(ManuallyDrop::into_inner)
}

extern "C" fn in_parent() {
    take_forking();
}

extern "C" fn in_child() {
    let Some((owned, duplicates)) = take_forking() else { return };
    for ((&address, entry), duplicate) in owned.iter().zip(duplicates) {
        let (start, bytes) = (with_exposed_provenance_mut(address), entry.capacity * 8);
        // SAFETY: this replaces the words' own mapping and descriptor with equal ones, in a process
        // that has one thread.
        unsafe {
            match duplicate {
                Duplicate::File(file) => {
                    let flags = MapFlags::SHARED | MapFlags::FIXED;
                    if mmap(start, bytes, READ_WRITE, flags, &file, 0).is_ok()
                        && seal_size(&file, SealFlags::FUTURE_WRITE).is_ok()
                    {
                        libc::dup3(file.as_raw_fd(), entry.fd, libc::O_CLOEXEC);
                    }
                }
                Duplicate::Words(words) => {
                    let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
                    if mmap_anonymous(start, bytes, READ_WRITE, flags).is_ok() {
                        start.cast::<u64>().copy_from(words.as_ptr(), words.len());
                    }
                }
            }
            // As in `Mapping::new`. A fork handler has nobody to tell of a failure.
            let _ = madvise(start, bytes, Advice::LinuxDontDump);
        }
    }
}
