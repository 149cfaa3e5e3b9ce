//! A store's memory.

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::atomic::AtomicU64;

pub(crate) struct Mapping {
    pub start: *mut u8,
    pub bytes: usize,
}

// SAFETY: the mapping belongs to no thread, and is seen only as atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

pub(crate) fn create_file(bytes: usize) -> io::Result<File> {
    // Past this limit the kernel would answer with SIGXFSZ, which ends the host.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| bytes as u64 > limit) {
        return Err(io::Error::other("it is over this process's limit on file sizes"));
    }
    let file = File::from(memfd_create(
        "isojit-profiles",
        MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
    )?);
    file.set_len(bytes as u64).map(|()| file)
}

/// After this, only the mappings that exist can write.
pub(crate) fn seal(file: &File) -> io::Result<()> {
    Ok(fcntl_add_seals(
        file,
        SealFlags::FUTURE_WRITE | SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL,
    )?)
}

impl Mapping {
    pub fn new(file: &File, access: ProtFlags) -> io::Result<Self> {
        let bytes = file.metadata()?.len() as usize;
        // SAFETY: a new mapping at an address of the kernel's choice replaces nothing.
        let start =
            unsafe { mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, file, 0)? };
        Ok(Self { start: start.cast(), bytes })
    }
}

impl Deref for Mapping {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the file is sealed against shrinking, and atomics may change under a reference. A
        // reader makes only relaxed loads of words, which read-only memory allows.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.bytes / 8) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and every reference into it borrowed `self`.
        let _ = unsafe { munmap(self.start.cast(), self.bytes) };
    }
}
