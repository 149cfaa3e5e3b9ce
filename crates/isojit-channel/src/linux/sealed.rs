//! Files that can no longer change, so that their bytes can be mapped and believed.

use super::mapping::{Access, Mapping, SealFlags, memory_file};
use rustix::fs::{fcntl_add_seals, fcntl_get_seals};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};

const FROZEN: SealFlags = SealFlags::WRITE.union(SealFlags::SHRINK).union(SealFlags::GROW);

/// An empty file in memory, which can be sealed.
pub fn create() -> io::Result<File> {
    memory_file("isojit-code", 0)
}

/// A sealed file of these bytes.
pub fn of_bytes(bytes: &[u8]) -> io::Result<File> {
    let file = memory_file("isojit-setup", bytes.len())?;
    file.write_all_at(bytes, 0)?;
    seal(file.as_fd());
    Ok(file)
}

/// Seals a file, if it can be. Whoever receives it checks.
pub fn seal(file: BorrowedFd<'_>) {
    let _ = fcntl_add_seals(file, FROZEN);
}

/// A sealed file and its mapping.
pub struct Sealed {
    file: File,
    mapping: Mapping,
}

impl Sealed {
    /// Checks the seals, and only then believes the size. A hole costs the file's maker nothing and
    /// costs memory to whoever reads it, so all holes together may have `hole_limit` bytes.
    pub fn open(fd: OwnedFd, limit: u64, hole_limit: usize) -> io::Result<Self> {
        if !fcntl_get_seals(&fd).is_ok_and(|seals| seals.contains(FROZEN)) {
            return Err(io::Error::other("it is not a sealed memfd"));
        }
        let file = File::from(fd);
        let metadata = file.metadata()?;
        if metadata.len() > limit {
            return Err(io::Error::other(format!("it is over the limit of {limit} bytes")));
        }
        let length = metadata.len() as usize;
        let holes = length.saturating_sub(metadata.blocks() as usize * 512);
        if holes > hole_limit {
            return Err(io::Error::other("its holes are over the message limit"));
        }
        if !crate::can_touch(holes) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(Self { mapping: Mapping::new(&file, length, Access::ReadSealed)?, file })
    }

    /// The file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lasts as long as `self`, and the seals keep anyone from changing or shortening it.
        unsafe { std::slice::from_raw_parts(self.mapping.start(), self.mapping.bytes()) }
    }
}
