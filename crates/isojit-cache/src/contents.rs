//! Identifying a file by what is in it, so that a copy counts as the same and a change never does.

use crate::{Digest, Hasher, at};
use isojit_channel::linux::descriptor::above_standard_streams;
use isojit_channel::linux::reads::Stamp;
use isojit_channel::lock;
use object::Endianness;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// Of a larger ELF file with a build id only this much is read, which keeps a start cheap.
const HEAD_BYTES: u64 = 1 << 20;
const MOST_BYTES: u64 = 512 << 20;

/// The digests that this client has worked out.
#[derive(Default)]
pub struct Contents(Mutex<HashMap<PathBuf, (Stamp, Digest)>>);

impl Contents {
    /// The digest of a regular file, which must have had this stamp all along.
    pub fn digest(&self, path: &Path, stamp: Stamp) -> io::Result<Digest> {
        if let Some(&(then, digest)) = lock(&self.0).get(path)
            && then == stamp
        {
            return Ok(digest);
        }
        let is_settled = stamp.unsettled_for().is_zero();
        let digest = read(path).map_err(at(path))?;
        if Stamp::of(path) != stamp {
            return Err(changed(path));
        }
        if is_settled {
            lock(&self.0).insert(path.into(), (stamp, digest));
        }
        Ok(digest)
    }
}

pub fn changed(path: &Path) -> io::Error {
    io::Error::other(format!("{path:?} has changed while it was in use"))
}

fn read(path: &Path) -> io::Result<Digest> {
    let mut file = above_standard_streams(File::open(path)?)?;
    let length = file.metadata()?.len();
    let id = if length > HEAD_BYTES { build_id(&file) } else { None };
    file.rewind()?;
    if id.is_none() && length > MOST_BYTES {
        return Err(io::Error::other("it is over 512 MiB, which would take too long to read"));
    }
    let part = file.take(if id.is_some() { HEAD_BYTES } else { length });
    let hash = blake3::Hasher::new().update_reader(part)?.finalize();
    let mut hasher = Hasher::default();
    Ok(hasher.add(length.to_le_bytes()).add(id.unwrap_or_default()).add(hash.as_bytes()).finish())
}

/// The linker's hash of all that it has put into the file.
fn build_id(file: &File) -> Option<Vec<u8>> {
    let data = &ReadCache::new(file);
    let header = FileHeader64::<Endianness>::parse(data).ok()?;
    let order = header.endian().ok()?;
    let segments = header.program_headers(order, data).ok()?;
    let mut notes =
        segments.iter().filter_map(|it| it.notes(order, data).ok()?).flatten().flatten();
    let id = notes.find(|it| it.name() == ELF_NOTE_GNU && it.n_type(order) == NT_GNU_BUILD_ID)?;
    Some(id.desc().to_vec())
}
