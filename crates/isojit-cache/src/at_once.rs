//! Reading an entry on the caller's thread, where that cannot wait for the disk. Most hits are read so,
//! since handing one to another thread would cost as much again.

use crate::store::{OPEN_FLAGS, is_use_due};
use crate::{Candidate, Entry, Place, Store};
use isojit_channel::linux::descriptor::above_standard_streams;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::{Errno, ReadWriteFlags, preadv2};
use std::fs::File;
use std::io::{self, IoSliceMut};

const TMPFS: u32 = 0x0102_1994;
/// ext4, XFS, Btrfs, F2FS and overlayfs. On others, such as NFS or FUSE, even opening a file asks a server.
const LOCAL: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x794c_7630];

/// How a folder's file system is asked not to wait.
#[derive(Clone, Copy)]
pub struct AtOnce(ReadWriteFlags);

/// What the kernel had in memory.
pub struct Found {
    pub entry: Option<Candidate>,
    /// Its last use is due to be noted.
    pub is_use_due: bool,
}

impl AtOnce {
    /// `None` if the store's file system may always wait. Finding that out may wait too.
    pub fn for_store(store: &Store) -> Option<Self> {
        match rustix::fs::statfs(&store.folder).ok()?.f_type as u32 {
            TMPFS => Some(Self(ReadWriteFlags::empty())),
            kind => LOCAL.contains(&kind).then_some(Self(ReadWriteFlags::NOWAIT)),
        }
    }

    /// `None` if that would take the disk, or a kernel from 5.12 on.
    pub fn read(self, store: &Store, place: Place) -> Option<io::Result<Found>> {
        let flags = OPEN_FLAGS | OFlags::CLOEXEC;
        let file = match openat2(CWD, store.path(place), flags, Mode::empty(), ResolveFlags::CACHED)
        {
            Err(Errno::NOENT) => return Some(Ok(Found { entry: None, is_use_due: false })),
            opened => above_standard_streams(File::from(opened.ok()?)).ok()?,
        };
        let metadata = file.metadata().ok()?;
        // A longer entry takes long enough for a thread to make no difference.
        if metadata.len() > Candidate::SHORT_BYTES || !metadata.is_file() {
            return None;
        }
        let mut bytes = vec![0; metadata.len() as usize];
        if preadv2(&file, &mut [IoSliceMut::new(&mut bytes)], 0, self.0)
            != Ok(metadata.len() as usize)
        {
            return None;
        }
        let read = || {
            store.check_writers(&metadata)?;
            let entry = Candidate::read(Entry::read(&place.key, &bytes[..], metadata.len())?)?;
            Ok(Found { entry: Some(entry), is_use_due: is_use_due(&metadata) })
        };
        Some(read())
    }
}
