//! What to execute, pinned so that nothing the host does later changes it.

use super::{ANCESTRY, MARKER};
use crate::linux::descriptor::{above_standard_streams, named};
use rustix::fs::{Access, Mode, OFlags};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A command, as the host gives it.
pub struct Description<'a> {
    /// Without a slash, it is looked up in `PATH`.
    pub file: &'a OsStr,
    /// They start with the program's name.
    pub arguments: &'a [OsString],
    /// Variables to set.
    pub variables: &'a [(OsString, OsString)],
    /// The only variables of the host's to pass on, or `None` for all.
    pub inherited: Option<&'a [OsString]>,
    /// `None` for the host's.
    pub directory: Option<&'a Path>,
    /// The most bytes in any file that it writes.
    pub file_limit: u64,
}

/// A command, with the environment and working directory as they were when this was made.
pub struct Program {
    /// Where the file may be, in order.
    candidates: Vec<PathBuf>,
    pub(super) arguments: Vec<CString>,
    pub(super) environment: Vec<CString>,
    pub(super) directory: CString,
    /// The host has named it, so failing to enter it is an error.
    pub(super) needs_directory: bool,
    pub(super) file_limit: u64,
    pub(super) pinned: Option<(OwnedFd, CString)>,
    /// This process descends from the same command.
    is_in_ancestry: bool,
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

impl Program {
    /// It opens nothing yet.
    pub fn new(command: &Description<'_>) -> io::Result<Self> {
        let set = || command.variables.iter().cloned();
        let mut environment: BTreeMap<_, _> = std::env::vars_os().chain(set()).collect();
        let candidates = match environment.get(OsStr::new("PATH")) {
            Some(path) if !command.file.as_bytes().contains(&b'/') => {
                std::env::split_paths(path).map(|folder| folder.join(command.file)).collect()
            }
            _ => vec![PathBuf::from(command.file)],
        };
        if let Some(names) = command.inherited {
            environment.retain(|name, _| names.contains(name) || set().any(|it| it.0 == *name));
        }
        environment.remove(OsStr::new(MARKER));

        let mut hasher = DefaultHasher::new();
        (command.file, command.arguments).hash(&mut hasher);
        let (digest, ancestry) =
            (format!("{:x}", hasher.finish()), std::env::var(ANCESTRY).unwrap_or_default());
        environment.insert(ANCESTRY.into(), format!("{digest},{ancestry}").into());

        let pair = |(name, value): (&OsString, &OsString)| {
            CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())
        };
        let directory = match command.directory {
            Some(path) => std::path::absolute(path)?,
            None => std::env::current_dir().unwrap_or_default(),
        };
        Ok(Self {
            // Under a working directory that was deleted, a relative path leads nowhere.
            candidates: candidates.iter().flat_map(std::path::absolute).collect(),
            arguments: command.arguments.iter().map(c_string).collect::<Result<_, _>>()?,
            environment: environment.iter().map(pair).collect::<Result<_, _>>()?,
            directory: c_string(directory)?,
            needs_directory: command.directory.is_some(),
            file_limit: command.file_limit,
            pinned: None,
            is_in_ancestry: ancestry.split(',').any(|earlier| earlier == digest),
        })
    }

    /// Opens the file, unless it is open.
    pub fn pin(&mut self) -> io::Result<()> {
        if self.pinned.is_none() {
            let runnable = |path: &&PathBuf| {
                path.is_file() && rustix::fs::access(*path, Access::EXEC_OK).is_ok()
            };
            let found = self.candidates.iter().find(runnable).or(self.candidates.first());
            let path = c_string(found.ok_or(io::ErrorKind::NotFound)?)?;
            let file = rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            self.pinned = Some((above_standard_streams(file)?, path));
        }
        Ok(())
    }

    /// Lets go of the file, so that the next start finds a repaired one.
    pub fn unpin(&mut self) {
        self.pinned = None;
    }

    /// Where the pinned file is now.
    pub fn path(&self) -> io::Result<PathBuf> {
        let missing = || io::Error::other(format!("there is no program {:?}", self.arguments[0]));
        let (file, _) = self.pinned.as_ref().ok_or_else(missing)?;
        std::fs::read_link(format!("/proc/thread-self/fd/{}", file.as_raw_fd()))
    }

    /// Its name, and then its arguments.
    pub fn arguments(&self) -> impl Iterator<Item = &OsStr> {
        self.arguments.iter().map(|it| OsStr::from_bytes(it.as_bytes()))
    }

    /// The names and values of its variables, but for isojit's own.
    pub fn variables(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        let pairs = self.environment.iter().filter_map(|pair| {
            let mut parts = pair.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            parts.next().zip(parts.next())
        });
        pairs.filter(|&(name, _)| name != ANCESTRY)
    }

    /// Its working directory.
    pub fn directory(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.directory.as_bytes()))
    }

    /// Gives another command its environment and working directory.
    pub fn surround(&self, command: &mut std::process::Command) {
        command.env_clear().envs(self.variables());
        if self.needs_directory {
            command.current_dir(self.directory());
        }
    }

    /// Whether this is a command that led to this process.
    pub fn is_in_ancestry(&self) -> bool {
        self.is_in_ancestry
    }
}

/// Changes the most bytes in any file that the isolate `pid` writes, within this process's own limit.
pub fn limit_files(pid: u32, bytes: u64) -> io::Result<()> {
    let (own, pid) =
        (getrlimit(Resource::Fsize), Pid::from_raw(pid as i32).ok_or(io::ErrorKind::NotFound)?);
    let limit = Rlimit { current: Some(own.current.map_or(bytes, |own| own.min(bytes))), ..own };
    named("prlimit", prlimit(Some(pid), Resource::Fsize, limit)).map(drop)
}

/// The arguments with which `/proc/self/exe` runs this program again, from its name on. If it was
/// started through the dynamic loader, that is the file, and it needs its options and the program's path.
pub fn own_arguments() -> io::Result<Vec<OsString>> {
    let mut arguments = std::env::args_os();
    let file = std::env::current_exe().unwrap_or_default();
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if !(name.starts_with("ld-") || name.starts_with("ld.")) || !name.contains(".so") {
        return Ok(vec![arguments.next().unwrap_or_default()]);
    }
    let line = std::fs::read("/proc/self/cmdline")?;
    let words: Vec<_> = line.split(|&byte| byte == 0).map(OsStr::from_bytes).collect();
    // The last word ends with a zero too, which stands in here for the program's own name.
    match words.len().checked_sub(arguments.len()) {
        Some(count @ 2..) => Ok(words[..count].iter().map(Into::into).collect()),
        _ => {
            Err(io::Error::other("it was started through ld.so, and its command line has changed"))
        }
    }
}
