//! Files in memory, and mappings of them.

use super::descriptor::{made_by, named};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io;

pub use rustix::fs::SealFlags;

/// A file of `bytes` zeros that has no path, and can be sealed. The name shows in `/proc`.
pub fn memory_file(name: &str, bytes: usize) -> io::Result<File> {
    // Past this limit the kernel would answer with SIGXFSZ, which ends the host.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| bytes as u64 > limit) {
        return Err(io::Error::other("it is over this process's limit on file sizes"));
    }
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(made_by("memfd_create", memfd_create(name, flags))?);
    named("ftruncate", file.set_len(bytes as u64)).map(|()| file)
}

/// Keeps anyone from changing the file's size, and from what `more` adds. A peer that could shrink
/// the file could make our next access a SIGBUS.
pub fn seal_size(file: &File, more: SealFlags) -> io::Result<()> {
    let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL | more;
    named("fcntl", rustix::fs::fcntl_add_seals(file, seals))
}

/// The size of another process's file, if no access to a mapping of it can fault or wait for a device.
pub fn size_if_safe_to_map(file: &File) -> io::Result<usize> {
    let cannot_shrink =
        rustix::fs::fcntl_get_seals(file).is_ok_and(|it| it.contains(SealFlags::SHRINK));
    // Huge pages can run out.
    if !cannot_shrink || rustix::fs::fstatfs(file)?.f_type != libc::TMPFS_MAGIC {
        return Err(io::Error::other("the shared memory is not a sealed memfd"));
    }
    Ok(file.metadata()?.len() as usize)
}

#[derive(Clone, Copy)]
pub enum Access {
    ReadWrite,
    Read,
    /// For a file that is sealed against writing, which older kernels do not map as shared.
    ReadSealed,
}

/// The start of a file, mapped until this is dropped.
pub struct Mapping {
    start: *mut u8,
    bytes: usize,
}

// SAFETY: a mapping belongs to no thread, and this type only gives out its address.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(file: &File, bytes: usize, access: Access) -> io::Result<Self> {
        let (protection, flags) = match access {
            Access::ReadWrite => (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED),
            Access::Read => (ProtFlags::READ, MapFlags::SHARED),
            Access::ReadSealed => (ProtFlags::READ, MapFlags::PRIVATE),
        };
        // SAFETY: a new mapping at an address of the kernel's choice replaces nothing.
        let start = unsafe { mmap(std::ptr::null_mut(), bytes.max(1), protection, flags, file, 0) };
        let mapping = Self { start: named("mmap", start)?.cast(), bytes };
        // SAFETY: the range is ours, and the advice changes no byte. A core dump would fill every
        // hole of the file, for all who share it.
        let advised = unsafe { madvise(mapping.start.cast(), bytes.max(1), Advice::LinuxDontDump) };
        named("madvise", advised).map(|()| mapping)
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// # Safety
    /// A forked child must neither touch nor drop it.
    pub unsafe fn keep_from_forks(&self) -> io::Result<()> {
        // SAFETY: the range is ours, and the caller's promise covers the rest.
        named("madvise", unsafe {
            madvise(self.start.cast(), self.bytes.max(1), Advice::LinuxDontFork)
        })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and every reference into it borrowed its owner. Unmapping the
        // whole of it cannot fail.
        let _ = unsafe { munmap(self.start.cast(), self.bytes.max(1)) };
    }
}
