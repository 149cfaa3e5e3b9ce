//! The cache, as its user configures and looks after it.

use crate::{Error, ErrorKind};
use isojit_cache::{Options, Store, Usage};
use isojit_protocol::named_enum;
use std::fmt;
use std::io;
use std::path::PathBuf;

/// A folder of compiled code, which any number of clients and processes can share. Give it to
/// [`ClientBuilder::cache`](crate::ClientBuilder::cache).
///
/// With it you promise that the compiler is deterministic, and that its queries bear repeating. Of the
/// host's variables, the compiler then gets only `PATH`, `LD_LIBRARY_PATH` and those that you
/// [list](crate::ClientBuilder::sandbox_env).
#[derive(Clone, Debug)]
pub struct Cache(pub(crate) Options);

/// What a cache's folder holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheUsage {
    /// The compilations that are kept.
    pub entries: u64,
    /// What they take of the disk, in whole blocks of 4 KiB.
    pub bytes: u64,
}

/// An entry that [`Cache::verify`] has found fault with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UnusableEntry {
    /// Its file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub reason: String,
}

impl fmt::Display for UnusableEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.reason)
    }
}

named_enum! {
    /// How a task uses its client's cache: see [`Task::cache`](crate::Task::cache).
    CacheUse {
        /// Its name is a part of the key, since the compiler can read it.
        WithName = 1, "with-name";
        /// Its name does not change the code.
        WithoutName = 2, "without-name";
        /// It is neither looked up nor kept.
        Off = 3, "off";
    }
}

pub(crate) fn unusable(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot use the cache: {error}"))
}

impl Cache {
    /// A cache in `folder`. A client makes that for its owner alone, and refuses one that others can write.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(Options::new(folder.into()))
    }

    /// About the most bytes that it may take, from 64 KiB up. The default is 1 GiB.
    #[must_use]
    pub fn size(mut self, bytes: u64) -> Self {
        self.0.size = bytes;
        self
    }

    /// Names the compiler's build, such as by an image's digest. It must change whenever the compiler or
    /// a library of it does.
    ///
    /// Without it the client looks at the isolate's program and libraries. That cannot be done for
    /// a pool, a thread or a script, and the client then does not start.
    #[must_use]
    pub fn build_name(mut self, name: impl Into<Vec<u8>>) -> Self {
        self.0.build = Some(name.into());
        self
    }

    /// Adds a file to the build, such as a plug-in that the compiler loads. It may be repeated.
    #[must_use]
    pub fn depends_on(mut self, file: impl Into<PathBuf>) -> Self {
        self.0.files.push(file.into());
        self
    }

    /// Vouches that the code does not depend on files whose absolute paths match `glob`, in which `*` is any
    /// text and `?` any character. It may be repeated.
    ///
    /// Otherwise an entry depends on each file that its compiler has read. With `*` the compiler is not
    /// watched at all, and may also run other programs.
    #[must_use]
    pub fn ignore_reads(mut self, glob: impl Into<String>) -> Self {
        self.0.ignored.push(glob.into());
        self
    }

    /// Adds to every key. It stands for whatever else the code depends on.
    #[must_use]
    pub fn salt(mut self, salt: impl Into<Vec<u8>>) -> Self {
        self.0.salt = salt.into();
        self
    }

    /// Compiles every hit again, and logs and [counts](crate::ClientStats::cache_differences) each that
    /// ends differently. The task gets the new outcome.
    #[must_use]
    pub fn check_hits(mut self, checks: bool) -> Self {
        self.0.checks = checks;
        self
    }

    /// Counts what the folder holds.
    pub fn usage(&self) -> Result<CacheUsage, Error> {
        self.with_store(Store::usage).map(public)
    }

    /// Reads every entry, and gives those that cannot be used.
    pub fn verify(&self) -> Result<Vec<UnusableEntry>, Error> {
        let unusable = self.with_store(Store::verify)?;
        let public =
            |(path, error): (_, io::Error)| UnusableEntry { path, reason: error.to_string() };
        Ok(unusable.into_iter().map(public).collect())
    }

    /// Removes every entry, and says what that was. Other files stay. Clients may be running.
    pub fn clear(&self) -> Result<CacheUsage, Error> {
        self.with_store(|store| store.shrink_to(0)).map(public)
    }

    fn with_store<T>(&self, work: impl FnOnce(&Store) -> io::Result<T>) -> Result<T, Error> {
        Store::open(&self.0.folder).and_then(|store| work(&store)).map_err(unusable)
    }
}

fn public(Usage { entries, bytes }: Usage) -> CacheUsage {
    CacheUsage { entries, bytes }
}
