//! The folder: one immutable file an entry, renamed into place. There is no index and no lock.

use crate::patience::{Progress, Stepping};
use crate::{Digest, Entry, Record, at};
use isojit_channel::linux::descriptor::above_standard_streams;
use isojit_channel::linux::os::random;
use rustix::fs::{AtFlags, CWD, OFlags, Timespec, Timestamps, UTIME_NOW};
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How many entries a key can have. They differ in their queries' answers.
pub const SLOTS: u8 = 4;
/// An entry's time of change is its last use. Setting it is a write, so it is only this exact.
const USE_PRECISION: Duration = Duration::from_secs(60);
const READ_BYTES: u64 = 256 << 10;
/// Opening a pipe under an entry's name would otherwise wait for ever.
pub(crate) const OPEN_FLAGS: OFlags =
    OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

pub(crate) fn is_use_due(entry: &Metadata) -> bool {
    !entry.modified().is_ok_and(|used| used.elapsed().is_ok_and(|age| age < USE_PRECISION))
}

/// Where an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Place {
    pub key: Digest,
    pub slot: u8,
}

impl Place {
    fn name(self) -> String {
        format!("{}.{}", blake3::Hash::from(self.key).to_hex(), self.slot)
    }

    /// From the name of an entry, or of one that is being written. It says whether it is the former.
    pub(crate) fn from_name(name: &str) -> Option<(Self, bool)> {
        let (key, rest) = name.split_once('.')?;
        let (slot, suffix) = rest.split_at_checked(1)?;
        let place =
            Self { key: blake3::Hash::from_hex(key).ok()?.into(), slot: slot.parse().ok()? };
        let is_ours = suffix.is_empty() || suffix.len() == 22 && suffix.ends_with(".part");
        (is_ours && name.starts_with(&place.name())).then_some((place, suffix.is_empty()))
    }
}

/// A cache's folder.
pub struct Store {
    pub(crate) folder: PathBuf,
    user: u32,
    /// Of the thread that uses it.
    pub(crate) progress: Progress,
}

impl Store {
    /// It does not look at the folder.
    pub fn new(folder: &Path) -> io::Result<Self> {
        let user = rustix::process::geteuid().as_raw();
        let folder = std::path::absolute(folder).map_err(at(folder))?;
        Ok(Self { folder, user, progress: Progress::default() })
    }

    /// Opens a folder that exists, unless others can write it.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let store = Self::new(folder)?;
        store.check_folder().map(|()| store)
    }

    /// It is an error if the folder is missing, or if others can write it.
    pub fn check_folder(&self) -> io::Result<()> {
        let check = |metadata: Metadata| match metadata.is_dir() {
            true => self.check_writers(&metadata),
            false => Err(io::ErrorKind::NotADirectory.into()),
        };
        fs::metadata(&self.folder).and_then(check).map_err(at(&self.folder))
    }

    /// Makes the folder, unless it is there.
    pub fn make_folder(&self) -> io::Result<()> {
        // Root may be filling an image for another user. Others cannot list the folder, so they can open
        // only an entry whose key they know.
        let mode = if self.user == 0 { 0o711 } else { 0o700 };
        DirBuilder::new().recursive(true).mode(mode).create(&self.folder).map_err(at(&self.folder))
    }

    /// Whoever can write an entry chooses the host's machine code.
    pub(crate) fn check_writers(&self, metadata: &Metadata) -> io::Result<()> {
        let why = if ![self.user, 0].contains(&metadata.uid()) {
            format!("it belongs to user {}, who could choose this process's code", metadata.uid())
        } else if metadata.mode() & 0o022 != 0 {
            "others can write it, and so could choose this process's code: use chmod go-w".into()
        } else {
            return Ok(());
        };
        Err(io::Error::new(io::ErrorKind::PermissionDenied, why))
    }

    /// The file that an entry has, or would have.
    pub fn path(&self, place: Place) -> PathBuf {
        self.folder.join(place.name())
    }

    /// Opens an entry, if it is there. With `is_use`, that puts off its eviction.
    pub fn read(
        &self,
        place: Place,
        is_use: bool,
    ) -> io::Result<Option<Entry<impl BufRead + use<>>>> {
        let flags = OPEN_FLAGS.bits() as i32;
        let file = match File::options().read(true).custom_flags(flags).open(self.path(place)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => above_standard_streams(opened?)?,
        };
        // The folder may have been replaced since it was checked.
        let metadata = file.metadata()?;
        self.check_writers(&metadata)?;
        if is_use && is_use_due(&metadata) {
            self.note_use(place);
        }
        let file = Stepping { file, progress: self.progress.clone() };
        let reader = BufReader::with_capacity(metadata.len().min(READ_BYTES) as usize, file);
        Entry::read(&place.key, reader, metadata.len()).map(Some)
    }

    /// Puts off an entry's eviction.
    pub(crate) fn note_use(&self, place: Place) {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        // A cache that can only be read is still of use.
        let _ = rustix::fs::utimensat(CWD, self.path(place), &times, AtFlags::SYMLINK_NOFOLLOW);
    }

    /// Adds or replaces an entry, and gives its checksum and length. It is not synced: what a power cut
    /// leaves of it fails its checksum.
    pub fn write(&self, place: Place, record: &Record, code: &[u8]) -> io::Result<(Digest, u64)> {
        let unique = u64::from_ne_bytes(random()?);
        let part = self.folder.join(format!("{}.{unique:016x}.part", place.name()));
        let mode = if self.user == 0 { 0o644 } else { 0o600 };
        let create = || File::options().write(true).create_new(true).mode(mode).open(&part);
        let file = match create() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.make_folder()?;
                self.check_folder()?;
                create()
            }
            created => created,
        };
        let written = above_standard_streams(file?).and_then(|file| {
            record.write(&place.key, code, Stepping { file, progress: self.progress.clone() })
        });
        let placed = written.and_then(|it| fs::rename(&part, self.path(place)).map(|()| it));
        placed.inspect_err(|_| _ = fs::remove_file(&part))
    }
}
