//! What a compiler is made of, found without starting it.

use crate::{Hasher, at, libraries};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The lines of `/proc/cpuinfo` that say what code a CPU runs, on x86-64 and on AArch64.
const CPU_FIELDS: [&str; 7] =
    ["vendor_id", "cpu family", "model", "flags", "CPU implementer", "CPU part", "Features"];

/// A file's inode, size and two times. Unlike the others, the time of the last change to the inode cannot
/// be set back.
type Stamp = [i64; 6];

fn stamp(path: &Path) -> io::Result<Stamp> {
    let it = fs::metadata(path).map_err(at(path))?;
    Ok([it.ino() as i64, it.len() as i64, it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()])
}

/// The files of a compiler.
#[derive(Default)]
pub struct Build {
    /// By the paths that lead to them, links and all.
    files: BTreeMap<PathBuf, Stamp>,
    /// Set if it has a program, whose code should then all be among the files.
    has_program: bool,
}

impl Build {
    /// Adds a file.
    pub fn add_file(&mut self, path: &Path) -> io::Result<()> {
        self.files.insert(std::path::absolute(path).map_err(at(path))?, stamp(path)?);
        Ok(())
    }

    /// Adds a program and its libraries. `prepare` gives a command the program's environment and folder.
    pub fn add_program(
        &mut self,
        path: &Path,
        prepare: impl FnOnce(&mut Command),
    ) -> io::Result<()> {
        // The loader looks for libraries beside the file, and not beside a link to it.
        let path = fs::canonicalize(path).map_err(at(path))?;
        self.has_program = true;
        self.add_file(&path)?;
        libraries::needed_by(&path, prepare)?.iter().try_for_each(|library| self.add_file(library))
    }

    /// Hashes the files' stamps, and this machine's kind of CPU, for which a compiler may tune its code.
    pub fn hash(&self, hasher: &mut Hasher) -> io::Result<()> {
        hasher.add(self.files.len().to_le_bytes());
        for (path, stamp) in &self.files {
            hasher.add(path.as_os_str().as_bytes()).add(stamp.map(i64::to_le_bytes).as_flattened());
        }
        let path = Path::new("/proc/cpuinfo");
        let lines =
            BufReader::new(File::open(path).map_err(at(path))?).lines().map_while(Result::ok);
        let matters = |line: &String| {
            line.split_once(':').is_some_and(|it| CPU_FIELDS.contains(&it.0.trim()))
        };
        match lines.take_while(|line| !line.is_empty()).filter(matters).collect::<String>() {
            cpu if cpu.is_empty() => {
                Err(io::Error::other("/proc/cpuinfo does not describe the CPU"))
            }
            cpu => Ok(_ = hasher.add(cpu)),
        }
    }

    /// Checks that an isolate which has just started is of this build. `folder` is its number in `/proc`.
    pub fn check(&self, folder: Option<u32>) -> io::Result<()> {
        let changed =
            self.files.iter().find(|(path, then)| stamp(path).ok().as_ref() != Some(then));
        if let Some((path, _)) = changed {
            return Err(io::Error::other(format!("{path:?} has changed since the client started")));
        }
        let Some(folder) = folder.filter(|_| self.has_program) else { return Ok(()) };
        let maps = PathBuf::from(format!("/proc/{folder}/maps"));
        let maps = fs::read(&maps).map_err(at(&maps))?;
        let known: Vec<_> = self.files.keys().flat_map(fs::canonicalize).collect();
        match libraries::mapped_in(&maps).find(|path| !known.iter().any(|it| it == path)) {
            Some(path) => Err(io::Error::other(format!(
                "the isolate has loaded {path:?}, whose changes the cache would miss: \
                 have the cache depend on that file, or name the compiler's build"
            ))),
            None if maps.is_empty() => {
                Err(io::Error::other("the isolate ended before it could be checked"))
            }
            None => Ok(()),
        }
    }
}
