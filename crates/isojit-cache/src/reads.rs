//! What an entry depends on beyond its key: the files that its compiler has read.

use crate::contents::changed;
use crate::{Build, Digest, Hasher, Read, Subject, at};
use isojit_channel::linux::reads::{Access, AccessKind, Stamp};
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

impl Build {
    /// Whether neither the key nor the user has an access covered.
    pub fn lacks(&self, access: &Access) -> bool {
        match access.kind {
            AccessKind::Made => false,
            AccessKind::Loaded if self.is_named => false,
            AccessKind::Unknown | AccessKind::Directory => self.depends_on_reads(),
            AccessKind::Read | AccessKind::Listed | AccessKind::Loaded => {
                (access.is_in_job || !self.has_in_key(access)) && !self.ignores(&access.path)
            }
        }
    }

    fn has_in_key(&self, access: &Access) -> bool {
        self.files.get(&access.path) == Some(&access.stamp)
    }

    /// What an entry must record of an access. The error says why no entry can cover it.
    pub fn record(&self, access: &Access) -> io::Result<Read> {
        let path = access.path.as_os_str().as_bytes().to_vec();
        let subject = match access.kind {
            AccessKind::Unknown => return Err(io::Error::other(access.path.to_string_lossy())),
            AccessKind::Directory => Subject::Directory,
            _ if self.has_in_key(access) => Subject::FilesInKey,
            AccessKind::Listed => Subject::Listing(path),
            AccessKind::Read | AccessKind::Loaded | AccessKind::Made => Subject::File(path),
        };
        let digest = self.look_at(&subject)?;
        let stamp = match subject {
            Subject::File(_) => Stamp::of(&access.path).without_listing(),
            Subject::Listing(_) => Stamp::of(&access.path),
            _ => access.stamp,
        };
        if stamp == access.stamp {
            Ok(Read { subject, digest })
        } else {
            Err(changed(&access.path))
        }
    }

    /// An entry that records any path needs this too. A copy of the compiler elsewhere might read the
    /// files beside itself, and those are not the ones that are recorded.
    pub fn record_location(&self) -> Read {
        Read { subject: Subject::Location, digest: self.location.finish() }
    }

    /// What each entry that the client's own isolate makes must record.
    pub fn record_command(&self) -> Option<Read> {
        self.commands.map(|digest| Read { subject: Subject::Command, digest })
    }

    /// Whether this compiler would find all as an entry has recorded it.
    pub fn finds(&self, reads: &[Read]) -> bool {
        reads.iter().all(|read| match read.subject {
            Subject::Command if self.commands.is_none() => true,
            _ => self.look_at(&read.subject).is_ok_and(|now| now == read.digest),
        })
    }

    fn look_at(&self, subject: &Subject) -> io::Result<Digest> {
        let mut hasher = Hasher::default();
        let path = match subject {
            Subject::Location => return Ok(self.location.finish()),
            Subject::Command => return Ok(self.commands.unwrap_or_default()),
            Subject::FilesInKey => return self.check().map(|()| Digest::default()),
            Subject::Directory => {
                // The compiler sees where it really is.
                let real = fs::canonicalize(&self.directory).map_err(at(&self.directory))?;
                return Ok(hasher.add(real.as_os_str().as_bytes()).finish());
            }
            Subject::File(path) | Subject::Listing(path) => Path::new(OsStr::from_bytes(path)),
        };
        hasher.add(fs::read_link(path).unwrap_or_default().as_os_str().as_bytes());
        let stamp = Stamp::of(path);
        if stamp.is_file() {
            hasher.add("file").add(self.contents.digest(path, stamp)?);
        } else if stamp.is_folder() {
            hasher.add("folder");
        } else if stamp.exists() {
            return Err(io::Error::other(format!("{path:?} is neither a file nor a folder")));
        }
        if let (Subject::Listing(_), true) = (subject, stamp.is_folder()) {
            let files = fs::read_dir(path).map_err(at(path))?.map(|file| Ok(file?.path()));
            let mut files = files.collect::<io::Result<Vec<_>>>().map_err(at(path))?;
            files.sort_unstable();
            for file in files.iter().filter(|file| !self.ignores(file)) {
                hasher.add(file.as_os_str().as_bytes());
            }
        }
        Ok(hasher.finish())
    }
}
