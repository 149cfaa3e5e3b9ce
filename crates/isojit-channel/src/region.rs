//! The memory that a client shares with one isolate, and its layout.

use crate::baton::Baton;
use crate::offers::Board;
use crate::ring::{Line, Ring};
use crate::sleep::SleepFlag;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};

const RING_LINES: usize = 4096;
pub(crate) const NOTE_WORDS: usize = 16;

/// Two cache lines, since CPUs fetch them in pairs.
#[repr(C, align(128))]
pub(crate) struct Apart<T>(pub T);

/// What one side writes: its ring, and how it waits.
#[repr(C, align(128))]
pub struct Half {
    pub(crate) sleep: SleepFlag,
    /// The CPU on which it last waited, plus one.
    pub(crate) cpu: AtomicU32,
    released: Apart<AtomicU64>,
    lines: [Line; RING_LINES],
}

impl Half {
    #[inline]
    pub(crate) fn ring(&self) -> Ring<'_> {
        Ring { lines: &self.lines, released: &self.released.0 }
    }
}

/// Part of the protocol: a change here needs a new protocol version.
#[repr(C)]
pub struct Layout {
    /// Not zero once the isolate is to leave.
    pub(crate) stop: AtomicU64,
    /// The serial of the latest offer that the client has cancelled.
    pub(crate) cancelled: AtomicU64,
    /// A short text that the isolate keeps current, to be read after its death.
    pub(crate) note: Apart<[AtomicU64; NOTE_WORDS]>,
    /// When the isolate made the call that it waits in, or 0 if it is yet to say.
    pub(crate) called_at: Apart<AtomicU64>,
    pub(crate) baton: Baton,
    pub(crate) client: Half,
    pub(crate) isolate: Half,
    pub(crate) board: Board,
}

const SIZE: usize = size_of::<Layout>();

/// A mapping of the layout. In the file, the client's greeting follows it.
pub(crate) struct Region(NonNull<Layout>);

// SAFETY: the mapping belongs to no thread, and `Layout` is all atomics.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    pub fn create(greeting: &[u8]) -> io::Result<(Self, File)> {
        let file =
            File::from(memfd_create("isojit", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.set_len(SIZE as u64)?;
        file.write_all_at(greeting, SIZE as u64)?;
        // A peer that could shrink the file could make our next access a SIGBUS.
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::map(&file)?, file))
    }

    pub fn open(file: &File) -> io::Result<(Self, Vec<u8>)> {
        let length = (file.metadata()?.len() as usize)
            .checked_sub(SIZE)
            .ok_or_else(|| io::Error::other("the shared memory is too small"))?;
        let mut greeting = vec![0; length];
        file.read_exact_at(&mut greeting, SIZE as u64)?;
        Ok((Self::map(file)?, greeting))
    }

    fn map(file: &File) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice replaces nothing.
        let start = unsafe { mmap(std::ptr::null_mut(), SIZE, access, MapFlags::SHARED, file, 0)? };
        let region = Self(NonNull::new(start.cast()).expect("mmap gives no null pointer"));
        // SAFETY: the range is ours, and a forked child never touches it (see `fork`).
        unsafe { madvise(start, SIZE, Advice::LinuxDontFork)? };
        Ok(region)
    }
}

impl Deref for Region {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        // SAFETY: the mapping is page-aligned, cannot shrink and lasts as long as `self`. Any
        // bytes are a valid `Layout`, and atomics may change under a shared reference.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and every reference into it borrowed `self`.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), SIZE) };
    }
}
