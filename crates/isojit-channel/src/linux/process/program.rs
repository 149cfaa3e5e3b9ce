//! What to execute, pinned so that replacing its file does not change it.

use rustix::fs::{Access, Mode, OFlags};
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A command, with the environment as it was when this was made.
pub struct Program {
    /// Where the file may be, in order.
    candidates: Vec<PathBuf>,
    pub(super) arguments: Vec<CString>,
    pub(super) environment: Vec<CString>,
    pub(super) directory: Option<CString>,
    pub(super) pinned: Option<(OwnedFd, CString)>,
}

impl Program {
    /// Describes a command. A `file` without a slash is looked up in `PATH`. `arguments` starts
    /// with the program's name.
    pub fn new(
        file: &OsStr,
        arguments: &[OsString],
        variables: &[(OsString, OsString)],
        directory: Option<&Path>,
    ) -> io::Result<Self> {
        let mut environment: BTreeMap<_, _> =
            std::env::vars_os().chain(variables.iter().cloned()).collect();
        environment.remove(OsStr::new(super::MARKER));
        let candidates = match environment.get(OsStr::new("PATH")) {
            Some(path) if !file.as_bytes().contains(&b'/') => {
                std::env::split_paths(path).map(|folder| folder.join(file)).collect()
            }
            _ => vec![PathBuf::from(file)],
        };
        let pair = |(name, value): (&OsString, &OsString)| {
            CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())
        };
        Ok(Self {
            candidates: candidates.iter().map(std::path::absolute).collect::<Result<_, _>>()?,
            arguments: arguments
                .iter()
                .map(|word| CString::new(word.as_bytes()))
                .collect::<Result<_, _>>()?,
            environment: environment.iter().map(pair).collect::<Result<_, _>>()?,
            directory: directory
                .map(|path| CString::new(path.as_os_str().as_bytes()))
                .transpose()?,
            pinned: None,
        })
    }

    /// Opens the file, unless it is open.
    pub fn pin(&mut self) -> io::Result<()> {
        if self.pinned.is_none() {
            let runnable = |path: &&PathBuf| {
                path.is_file() && rustix::fs::access(*path, Access::EXEC_OK).is_ok()
            };
            let found = self.candidates.iter().find(runnable).or(self.candidates.first());
            let path = CString::new(found.ok_or(io::ErrorKind::NotFound)?.as_os_str().as_bytes())?;
            let file = rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            self.pinned = Some((file, path));
        }
        Ok(())
    }

    /// Lets go of the file, so that the next start finds a repaired one.
    pub fn unpin(&mut self) {
        self.pinned = None;
    }
}
