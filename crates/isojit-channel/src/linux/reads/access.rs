//! One thing that a compiler has read, and its bytes in a message.

use super::Stamp;
use bytemuck::{Pod, Zeroable, bytes_of};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// What a compiler has done with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// It has opened the file, or asked about it. The file may not exist.
    Read,
    /// It has opened the folder, and so may know the names in it.
    Listed,
    /// The file was a part of the program before the compiler was made.
    Loaded,
    /// It has asked for its working directory, or used a relative path. There is no path.
    Directory,
    /// It has created the file or the folder.
    Made,
    /// It may have read anything. The path is a sentence that says why.
    Unknown,
}

const KINDS: [AccessKind; 6] = {
    use AccessKind::*;
    [Read, Listed, Loaded, Directory, Made, Unknown]
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "only what its name does not tell is documented")]
pub struct Access {
    pub kind: AccessKind,
    /// False while the compiler was made.
    pub is_in_job: bool,
    /// The file's, just before the access.
    pub stamp: Stamp,
    pub path: PathBuf,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    kind: u16,
    is_in_job: u16,
    path_length: u32,
    stamp: Stamp,
}

/// What an access takes besides its path.
pub(super) const HEADER_BYTES: usize = size_of::<Header>();

/// It allocates only if `out` has no room.
pub(super) fn encode(out: &mut Vec<u8>, kind: AccessKind, in_job: bool, stamp: Stamp, path: &[u8]) {
    let path_length = path.len() as u32;
    let header = Header { kind: kind as u16, is_in_job: in_job.into(), path_length, stamp };
    out.extend_from_slice(bytes_of(&header));
    out.extend_from_slice(path);
}

impl Access {
    pub(super) fn new(kind: AccessKind, path: impl Into<PathBuf>) -> Self {
        Self { kind, is_in_job: false, stamp: Stamp::default(), path: path.into() }
    }

    /// One that no cache can cover, wherever it runs.
    pub fn unknown(why: &str) -> Self {
        Self { is_in_job: true, ..Self::new(AccessKind::Unknown, why) }
    }

    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        encode(&mut out, self.kind, self.is_in_job, self.stamp, self.path.as_os_str().as_bytes());
        out
    }

    /// Takes one off the front of `bytes`.
    pub fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let (header, rest) = bytes.split_at_checked(HEADER_BYTES)?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        let (path, rest) = rest.split_at_checked(header.path_length as usize)?;
        if path.len() > super::watcher::PATH_BYTES {
            return None;
        }
        *bytes = rest;
        Some(Self {
            kind: *KINDS.get(usize::from(header.kind))?,
            is_in_job: header.is_in_job != 0,
            stamp: header.stamp,
            path: OsStr::from_bytes(path).into(),
        })
    }
}
