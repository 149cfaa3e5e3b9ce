//! What a compiler is made of and started with, found without starting it.

use crate::contents::Contents;
use crate::{Digest, Hasher, at, libraries};
use isojit_channel::linux::process::Program;
use isojit_channel::linux::reads::Stamp;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use wildmatch::WildMatch;

/// The lines of `/proc/cpuinfo` that say what code a CPU runs, on x86-64 and on AArch64.
const CPU_FIELDS: [&str; 7] =
    ["vendor_id", "cpu family", "model", "flags", "CPU implementer", "CPU part", "Features"];

/// The variables that a caching isolate inherits. They count by what is found through them.
pub const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// A compiler, as far as it is known before it runs.
#[derive(Default)]
pub struct Build {
    /// All that counts, with files by their contents.
    key: Hasher,
    /// The paths that the key leaves out. They decide which further files the compiler finds.
    pub(crate) location: Hasher,
    /// For a named build: the hash of the client's own commands, if it has any.
    pub(crate) commands: Option<Digest>,
    pub(crate) directory: PathBuf,
    /// By the paths that lead to them, links and all.
    pub(crate) files: HashMap<PathBuf, Stamp>,
    /// The user has named it, and so vouches for its program and libraries.
    pub(crate) is_named: bool,
    /// The user vouches that paths like these do not matter.
    ignored: Vec<WildMatch>,
    pub(crate) contents: Contents,
}

impl Build {
    /// `ignored` are globs.
    pub fn new(name: Option<&[u8]>, ignored: &[String]) -> Self {
        let ignored = ignored.iter().map(|glob| WildMatch::new(glob)).collect();
        let mut build = Self { is_named: name.is_some(), ignored, ..Self::default() };
        build.key.add([u8::from(name.is_some())]).add(name.unwrap_or_default());
        build
    }

    pub(crate) fn ignores(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        self.ignored.iter().any(|glob| glob.matches(&path))
    }

    /// Whether it matters which files the compiler reads.
    pub fn depends_on_reads(&self) -> bool {
        !self.ignored.iter().any(|glob| glob.pattern() == "*")
    }

    /// Adds a file by its name and contents.
    pub fn add_file(&mut self, path: &Path) -> io::Result<()> {
        self.key.add(path.file_name().unwrap_or_default().as_bytes());
        self.add_contents(path)
    }

    fn add_contents(&mut self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path).map_err(at(path))?;
        let real = fs::canonicalize(&path).map_err(at(&path))?;
        let stamp = Stamp::of(&path);
        if !stamp.is_file() {
            return Err(at(&path)(io::Error::other("it is not a file")));
        }
        self.key.add(self.contents.digest(&path, stamp)?);
        self.location.add(real.as_os_str().as_bytes());
        self.files.extend([(path, stamp), (real, stamp)]);
        Ok(())
    }

    /// Adds a program's file and its libraries.
    pub fn add_program(&mut self, program: &Program) -> io::Result<()> {
        // The loader looks for libraries beside the file, and not beside a link to it.
        let path = program.path()?;
        self.add_contents(&path)?;
        // A program with several names may act on the one that it is called by.
        let called = program.arguments().next().map(Path::new).and_then(Path::file_name);
        let alias = called.filter(|&name| Some(name) != path.file_name());
        self.key.add(alias.unwrap_or_default().as_bytes());
        for library in libraries::needed_by(&path, |command| program.surround(command))? {
            self.add_contents(&library)?;
        }
        Ok(())
    }

    /// Adds the programs' arguments and variables, and the files that they name.
    ///
    /// A named build's entries are shared with pools and clusters, whose commands the client cannot see.
    /// So there they stay out of the key, and an entry that the client's own isolate has made records them.
    pub fn add_commands(&mut self, programs: &[&Program]) -> io::Result<()> {
        let without = self.key.clone();
        for program in programs {
            self.add_command(program)?;
        }
        if self.is_named && !programs.is_empty() {
            self.commands = Some(std::mem::replace(&mut self.key, without).finish());
        }
        Ok(())
    }

    fn add_command(&mut self, program: &Program) -> io::Result<()> {
        self.directory = program.directory().into();
        self.location.add(program.path().unwrap_or_default().as_os_str().as_bytes());
        self.key.add("arguments");
        for argument in program.arguments().skip(1) {
            self.add_word(argument)?;
        }
        for (name, value) in program.variables() {
            if SEARCH_PATHS.iter().any(|it| name == *it) {
                self.location.add(name.as_bytes()).add(value.as_bytes());
            } else {
                self.key.add("variable").add(name.as_bytes());
                self.add_word(value)?;
            }
        }
        Ok(())
    }

    /// Adds text that may name files: as a whole, in a list, after `=` or `@`, or after a short option.
    pub fn add_word(&mut self, word: &OsStr) -> io::Result<()> {
        self.location.add(word.as_bytes());
        let is_path = Path::new(word).is_absolute();
        if is_path && self.depends_on_reads() && self.ignores(Path::new(word)) {
            return Ok(());
        }
        self.key.add("word");
        let mut rest = word.as_bytes();
        while !rest.is_empty() {
            let separator = rest.iter().position(|byte| b"=@,:".contains(byte));
            let (part, after) = rest.split_at(separator.unwrap_or(rest.len()));
            if self.add_if_file(rest)? {
                break;
            }
            let (option, value) =
                part.split_at(if part.starts_with(b"-") { part.len().min(2) } else { 0 });
            self.key.add(option);
            if !self.add_if_file(value)? {
                self.key.add(value);
            }
            let (separator, after) = after.split_at(after.len().min(1));
            self.key.add(separator);
            rest = after;
        }
        Ok(())
    }

    fn add_if_file(&mut self, text: &[u8]) -> io::Result<bool> {
        let path = self.directory.join(OsStr::from_bytes(text));
        if !path.is_file() || self.ignores(&path) {
            return Ok(false);
        }
        self.key.add("file");
        self.add_file(&path).map(|()| true)
    }

    /// Its hash, with this machine's kind of CPU, for which a compiler may tune its code.
    pub fn digest(&self) -> io::Result<Digest> {
        let path = Path::new("/proc/cpuinfo");
        let lines =
            BufReader::new(File::open(path).map_err(at(path))?).lines().map_while(Result::ok);
        let matters = |line: &String| {
            line.split_once(':').is_some_and(|it| CPU_FIELDS.contains(&it.0.trim()))
        };
        let cpu: String = lines.take_while(|line| !line.is_empty()).filter(matters).collect();
        if cpu.is_empty() {
            return Err(io::Error::other("/proc/cpuinfo does not describe the CPU"));
        }
        Ok(self.key.clone().add(cpu).finish())
    }

    /// Checks that an isolate which has just started is of this build.
    pub fn check(&self) -> io::Result<()> {
        match self.files.iter().find(|&(path, &then)| Stamp::of(path) != then) {
            Some((path, _)) => {
                Err(io::Error::other(format!("{path:?} has changed since the client started")))
            }
            None => Ok(()),
        }
    }
}
