//! Every store's free space, in private memory, and what a fork does to stores.
//!
//! A forked child must count at the same addresses without touching the parent's counts, and must
//! not see the parent reuse a profile's memory. So the used part of each store is copied before the
//! fork, under the one lock, and the child maps the copy in the store's place.

use crate::mapping::{create_file, seal};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Offsets and lengths are in words.
pub(crate) struct Space {
    fd: RawFd,
    capacity: usize,
    /// Nothing from here on was ever used.
    frontier: usize,
    by_offset: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
}

/// By the store's address.
type Spaces = BTreeMap<usize, Space>;
type Forking = (MutexGuard<'static, Spaces>, Vec<Option<File>>);

thread_local! {
    static FORKING: RefCell<Option<Forking>> = const { RefCell::new(None) };
}

pub(crate) fn spaces() -> MutexGuard<'static, Spaces> {
    static SPACES: Mutex<Spaces> = Mutex::new(BTreeMap::new());
    SPACES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Space {
    pub fn new(fd: RawFd, start: usize, capacity: usize) -> Self {
        static mut ONCE: libc::pthread_once_t = libc::PTHREAD_ONCE_INIT;
        extern "C" fn register() {
            // SAFETY: the handlers are static.
            unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        }
        // SAFETY: `ONCE` is used nowhere else.
        unsafe { libc::pthread_once(&raw mut ONCE, register) };
        Self {
            fd,
            capacity,
            frontier: start,
            by_offset: BTreeMap::new(),
            by_length: BTreeSet::new(),
        }
    }

    /// The best fit among the gaps, or else fresh space, which may continue the last gap.
    pub fn take(&mut self, length: usize) -> Option<usize> {
        let fitting =
            self.by_length.range((length, 0)..).next().map(|&(gap, offset)| (offset, gap));
        let last = self.by_offset.last_key_value().map(|(&offset, &gap)| (offset, gap));
        let (offset, gap) = fitting
            .or(last.filter(|(offset, gap)| offset + gap == self.frontier))
            .unwrap_or((self.frontier, 0));
        if offset + length > self.capacity {
            return None;
        }
        self.remove(offset, gap);
        self.frontier = self.frontier.max(offset + length);
        if gap > length {
            self.give_back(offset + length, gap - length);
        }
        Some(offset)
    }

    pub fn give_back(&mut self, mut offset: usize, mut length: usize) {
        if let Some(&after) = self.by_offset.get(&(offset + length)) {
            self.remove(offset + length, after);
            length += after;
        }
        if let Some((&before, &gap)) = self
            .by_offset
            .range(..offset)
            .next_back()
            .filter(|(before, gap)| *before + *gap == offset)
        {
            self.remove(before, gap);
            (offset, length) = (before, gap + length);
        }
        self.by_offset.insert(offset, length);
        self.by_length.insert((length, offset));
    }

    fn remove(&mut self, offset: usize, length: usize) {
        self.by_offset.remove(&offset);
        self.by_length.remove(&(length, offset));
    }

    fn copy(&self, address: usize) -> Option<File> {
        let (file, mut done) = (create_file(self.capacity * 8).ok()?, 0);
        while done < self.frontier * 8 {
            // SAFETY: the kernel reads the store's mapping, which lasts while its space is listed.
            let written = unsafe {
                libc::write(
                    file.as_raw_fd(),
                    (address + done) as *const _,
                    self.frontier * 8 - done,
                )
            };
            done += usize::try_from(written).ok().filter(|&written| written > 0)?;
        }
        Some(file)
    }
}

extern "C" fn before_fork() {
    let spaces = spaces();
    let copies = spaces.iter().map(|(&address, space)| space.copy(address)).collect();
    FORKING.set(Some((spaces, copies)));
}

extern "C" fn in_parent() {
    FORKING.take();
}

extern "C" fn in_child() {
    let Some((spaces, copies)) = FORKING.take() else { return };
    for ((&address, space), copy) in spaces.iter().zip(copies) {
        // SAFETY: this replaces the store's own mapping and descriptor with equal ones, in a process
        // that has one thread. Without a copy, a private mapping still keeps the parent's counts safe.
        unsafe {
            let map = |flags, fd| {
                mmap(
                    address as *mut _,
                    space.capacity * 8,
                    ProtFlags::READ | ProtFlags::WRITE,
                    flags | MapFlags::FIXED,
                    BorrowedFd::borrow_raw(fd),
                    0,
                )
            };
            match copy.filter(|copy| {
                map(MapFlags::SHARED, copy.as_raw_fd()).is_ok() && seal(copy).is_ok()
            }) {
                Some(copy) => _ = libc::dup3(copy.as_raw_fd(), space.fd, libc::O_CLOEXEC),
                None => _ = map(MapFlags::PRIVATE, space.fd),
            }
        }
    }
}
