//! What a user sets.

use std::path::PathBuf;

/// A cache's settings.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "`isojit::Cache` documents them")]
pub struct Options {
    pub folder: PathBuf,
    pub size: u64,
    pub build: Option<Vec<u8>>,
    pub files: Vec<PathBuf>,
    pub ignored: Vec<String>,
    pub salt: Vec<u8>,
    pub checks: bool,
}

impl Options {
    /// The smallest size that a cache can have.
    pub const LEAST_SIZE: u64 = 64 << 10;

    /// The defaults.
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            size: 1 << 30,
            build: None,
            files: Vec::new(),
            ignored: Vec::new(),
            salt: Vec::new(),
            checks: false,
        }
    }

    /// Whether it matters which files the compiler reads.
    pub fn watches_reads(&self) -> bool {
        !self.ignored.iter().any(|glob| glob == "*")
    }
}
