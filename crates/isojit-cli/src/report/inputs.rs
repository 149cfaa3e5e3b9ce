//! Finding a report's inputs, and reading their lines.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub const BUNDLE_LOG: &str = "retry.log";

#[derive(Default)]
pub struct Inputs {
    /// Logs and dumps.
    pub files: Vec<Input>,
    pub bundles: Vec<PathBuf>,
    seen: HashSet<PathBuf>,
}

pub struct Input {
    pub path: PathBuf,
    /// What came from a pipe, which can be read only once.
    copy: Option<NamedTempFile>,
}

pub fn named(path: &Path, error: impl std::fmt::Display) -> String {
    format!("{}: {error}", path.display())
}

impl Inputs {
    pub fn find(paths: &[PathBuf]) -> Result<Self, String> {
        let mut inputs = Self::default();
        paths.iter().try_for_each(|path| inputs.gather(path, true))?;
        Ok(inputs)
    }

    /// A folder is a bundle, or holds logs, dumps and bundles.
    fn gather(&mut self, path: &Path, is_named: bool) -> Result<(), String> {
        let has_extension = |wanted: &[&str]| {
            path.extension().is_some_and(|its| wanted.iter().any(|wanted| its == *wanted))
        };
        let is_bundle = path.join(BUNDLE_LOG).is_file();
        let is_wanted =
            is_named || is_bundle || path.is_file() && has_extension(&["json", "jsonl"]);
        if !is_wanted || !self.seen.insert(path.canonicalize().unwrap_or(path.into())) {
            return Ok(());
        } else if has_extension(&["bgv"]) && !is_bundle {
            return Err(named(
                path,
                "a report reads Salver dumps, not BGV: use --dump-format salver",
            ));
        } else if !path.is_dir() {
            let copy = (!path.is_file()).then(|| copy_of(path)).transpose();
            self.files.push(Input { path: path.into(), copy: copy.map_err(|it| named(path, it))? });
            return Ok(());
        }
        self.bundles.extend(is_bundle.then(|| path.to_owned()));
        let entries = std::fs::read_dir(path).and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<Result<BTreeSet<_>, _>>()
        });
        let is_ours = |entry: &&PathBuf| {
            !entry
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"attachment-"))
        };
        let entries = entries.map_err(|error| named(path, error))?;
        entries.iter().filter(is_ours).try_for_each(|entry| self.gather(entry, false))
    }
}

fn copy_of(path: &Path) -> io::Result<NamedTempFile> {
    let (mut pipe, mut copy) = (File::open(path)?, NamedTempFile::new()?);
    io::copy(&mut pipe, &mut copy).map(|_| copy)
}

impl Input {
    /// Gives each line to `take` for as long as that is true. Returns a warning if the last is cut off.
    pub fn each_line(
        &self,
        mut take: impl FnMut(&[u8]) -> serde_json::Result<bool>,
    ) -> Result<Option<String>, String> {
        let file = File::open(self.copy.as_ref().map_or(&*self.path, NamedTempFile::path));
        let unreadable = |error| named(&self.path, error);
        let (mut input, mut line) =
            (BufReader::with_capacity(1 << 16, file.map_err(unreadable)?), Vec::new());
        for number in 1.. {
            line.clear();
            if input.read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
                break;
            }
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            let at =
                |what: &dyn std::fmt::Display| format!("{}:{number}: {what}", self.path.display());
            match if text.is_empty() { Ok(true) } else { take(text) } {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) if error.is_eof() && !line.ends_with(b"\n") => {
                    return Ok(Some(at(&"the file is cut off, and is read up to the line before")));
                }
                Err(error) if error.is_data() => return Err(at(&error)),
                Err(error) => {
                    return Err(at(&format_args!("not a JSON object on one line ({error})")));
                }
            }
        }
        Ok(None)
    }
}
