//! What one isolate has read. A compiler may remember a file, so each entry depends on all of it so far.

use crate::{Build, Keys, Read, Subject};
use isojit_channel::linux::reads::{Access, AccessKind};
use isojit_protocol::Violation;
use std::collections::HashMap;
use std::fmt;

/// An isolate whose paths have more bytes than this is not followed any further.
const PATH_BYTES: usize = 8 << 20;

/// Why no entry can cover an isolate's work.
#[derive(Clone, Debug)]
pub struct Uncovered(String);

impl fmt::Display for Uncovered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let advice = "If the code does not depend on that, have the cache ignore such reads";
        write!(f, "an isolate's work is not cached: {}. {advice}", self.0)
    }
}

/// The files that one isolate's code may depend on.
pub struct Inputs {
    /// The cache's user has started the compiler, and so sees the same files.
    is_own: bool,
    recorded: Vec<Read>,
    /// Indices of `recorded`.
    by_subject: HashMap<Subject, usize>,
    uncovered: Option<Uncovered>,
    bytes: usize,
}

impl Inputs {
    /// `is_own` says that the caller has started the compiler.
    pub fn new(is_own: bool) -> Self {
        Self { is_own, recorded: Vec::new(), by_subject: HashMap::new(), uncovered: None, bytes: 0 }
    }

    /// Takes a `READ` message, and gives its access. In the end that is one which says that there have been
    /// too many, and then none. Without `keys` it only counts.
    pub fn hear(
        &mut self,
        mut message: &[u8],
        keys: Option<&Keys>,
    ) -> Result<Option<Access>, Violation> {
        let mut access =
            Access::decode(&mut message).ok_or_else(|| Violation::new("a read is malformed"))?;
        if self.bytes > PATH_BYTES {
            return Ok(None);
        }
        self.bytes += access.path.as_os_str().len() + size_of::<Access>();
        if self.bytes > PATH_BYTES {
            access = Access::unknown("the compiler has read too many files");
        }
        if let Some(Keys { build, .. }) = keys
            && self.uncovered.is_none()
            && build.lacks(&access)
        {
            self.uncovered = self.record(&access, build).err();
        }
        Ok(Some(access))
    }

    fn record(&mut self, access: &Access, build: &Build) -> Result<(), Uncovered> {
        if !self.is_own {
            return cover_elsewhere(access);
        }
        let read = build.record(access).map_err(|error| Uncovered(error.to_string()))?;
        let location = matches!(read.subject, Subject::File(_) | Subject::Listing(_))
            .then(|| build.record_location());
        for read in location.into_iter().chain([read]) {
            match self.by_subject.get(&read.subject) {
                Some(&index) if self.recorded[index] == read => {}
                Some(_) => {
                    return Err(Uncovered(format!(
                        "the compiler has seen {:?} change",
                        access.path
                    )));
                }
                None => {
                    self.by_subject.insert(read.subject.clone(), self.recorded.len());
                    self.recorded.push(read);
                }
            }
        }
        Ok(())
    }

    /// What an entry must record.
    pub fn for_entry(&self, Keys { build, .. }: &Keys) -> Result<Vec<Read>, Uncovered> {
        if let Some(uncovered) = &self.uncovered {
            return Err(uncovered.clone());
        }
        // The compiler may have kept a file open, and have read what it says now.
        if !build.finds(&self.recorded) {
            return Err(Uncovered("a file that the compiler has read has changed since".into()));
        }
        let mut reads = self.recorded.clone();
        if self.is_own {
            reads.extend(build.record_command());
        }
        Ok(reads)
    }
}

/// The files of somebody else's compiler cannot be looked at.
fn cover_elsewhere(access: &Access) -> Result<(), Uncovered> {
    // What it read earlier is the build, which has a name.
    if !access.is_in_job {
        return Ok(());
    }
    Err(Uncovered(match access.kind {
        AccessKind::Unknown => access.path.to_string_lossy().into(),
        AccessKind::Directory => {
            "a pool's or a worker's compiler has used its working directory".into()
        }
        _ => format!("a pool's or a worker's compiler has read {:?}", access.path),
    }))
}
