//! What one isolate has read. A compiler may remember a file, so each entry depends on all of it so far.

use isojit_cache::{Build, Read, Subject};
use isojit_channel::linux::reads::{Access, AccessKind};
use std::collections::HashMap;

/// An isolate whose paths have more bytes than this is not followed any further.
const PATH_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct IsolateReads {
    recorded: Vec<Read>,
    /// Indices of `recorded`.
    by_subject: HashMap<Subject, usize>,
    /// Why no entry can cover this isolate's work.
    uncovered: Option<String>,
    /// In a worker: what its hosts must hear of.
    pub in_jobs: Vec<Access>,
    bytes: usize,
}

impl IsolateReads {
    /// Gives the access back, or else one that says that there have been too many.
    pub fn count(&mut self, access: Access) -> Option<Access> {
        if self.bytes > PATH_BYTES {
            return None;
        }
        self.bytes += access.path.as_os_str().len() + size_of::<Access>();
        let is_over = self.bytes > PATH_BYTES;
        Some(if is_over { Access::unknown("the compiler has read too many files") } else { access })
    }

    /// `is_own` says that the client has started the compiler, and so sees the same files.
    pub fn add(&mut self, access: &Access, build: &Build, is_own: bool) {
        if self.uncovered.is_some() || !build.lacks(access) {
            return;
        }
        if is_own {
            self.uncovered = self.record(access, build).err();
        } else if access.is_in_job {
            // What it read earlier is the build, which has a name.
            self.uncovered = Some(match access.kind {
                AccessKind::Unknown => access.path.to_string_lossy().into(),
                AccessKind::Directory => {
                    "a pool's or a worker's compiler has used its working directory".into()
                }
                _ => format!("a pool's or a worker's compiler has read {:?}", access.path),
            });
        }
    }

    fn record(&mut self, access: &Access, build: &Build) -> Result<(), String> {
        let read = build.record(access).map_err(|error| error.to_string())?;
        let location = matches!(read.subject, Subject::File(_) | Subject::Listing(_))
            .then(|| build.record_location());
        for read in location.into_iter().chain([read]) {
            match self.by_subject.get(&read.subject) {
                Some(&index) if self.recorded[index] == read => {}
                Some(_) => return Err(format!("the compiler has seen {:?} change", access.path)),
                None => {
                    self.by_subject.insert(read.subject.clone(), self.recorded.len());
                    self.recorded.push(read);
                }
            }
        }
        Ok(())
    }

    /// A relay says all again for each task, which may go to another worker.
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    /// What an entry must record, or why there can be none.
    pub fn for_entry(&self) -> Result<Vec<Read>, String> {
        self.uncovered.clone().map_or_else(|| Ok(self.recorded.clone()), Err)
    }
}
