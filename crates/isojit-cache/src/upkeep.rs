//! What takes a look at the whole folder: counting, verifying, evicting and clearing. It touches only
//! files whose names an entry could have.

use crate::{Place, Store, at};
use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

/// What a file takes on most disks is a multiple of this.
const BLOCK: u64 = 4096;

/// What a folder holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

struct Listed {
    name: String,
    /// `None` for a file that is being written, or whose writer was killed.
    place: Option<Place>,
    bytes: u64,
    used: SystemTime,
}

pub(crate) fn on_disk(length: u64) -> u64 {
    length.max(1).next_multiple_of(BLOCK)
}

/// Other processes remove files at any time.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn usage_of(files: &[Listed]) -> Usage {
    let entries = files.iter().filter(|it| it.place.is_some()).count() as u64;
    Usage { entries, bytes: files.iter().map(|it| it.bytes).sum() }
}

impl Store {
    fn list(&self) -> io::Result<Vec<Listed>> {
        let describe = |file: io::Result<fs::DirEntry>| {
            self.progress.step();
            let file = file?;
            let name = file.file_name().into_string().unwrap_or_default();
            let Some((place, is_whole)) = Place::from_name(&name) else { return Ok(None) };
            let Some(metadata) = unless_gone(file.metadata())?.filter(|it| it.is_file()) else {
                return Ok(None);
            };
            let (bytes, used) = (on_disk(metadata.len()), metadata.modified()?);
            Ok(Some(Listed { name, place: is_whole.then_some(place), bytes, used }))
        };
        let files = fs::read_dir(&self.folder).map_err(at(&self.folder))?;
        files
            .filter_map(|file| describe(file).transpose())
            .collect::<io::Result<_>>()
            .map_err(at(&self.folder))
    }

    /// Counts the entries, and what they take of the disk.
    pub fn usage(&self) -> io::Result<Usage> {
        self.list().map(|files| usage_of(&files))
    }

    /// Reads every entry, and gives those that cannot be used.
    pub fn verify(&self) -> io::Result<Vec<(PathBuf, io::Error)>> {
        let check = |place| {
            let read = self.read(place, false);
            let copied = read.and_then(|it| it.map_or(Ok(()), |mut it| it.copy_code(io::sink())));
            Some((self.path(place), copied.err()?))
        };
        let mut unusable: Vec<_> = self.list()?.iter().filter_map(|it| check(it.place?)).collect();
        unusable.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(unusable)
    }

    /// Removes the least recently used entries until `bytes` are left, and says what it has removed.
    pub fn shrink_to(&self, bytes: u64) -> io::Result<Usage> {
        let mut files = self.list()?;
        files.sort_unstable_by_key(|it| std::cmp::Reverse(it.used));
        let mut total = 0;
        files.retain(|it| {
            total += it.bytes;
            total > bytes
        });
        for path in files.iter().map(|it| self.folder.join(&it.name)) {
            self.progress.step();
            unless_gone(fs::remove_file(&path)).map_err(at(&path))?;
        }
        Ok(usage_of(&files))
    }
}
