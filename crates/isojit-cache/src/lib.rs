//! isojit's cache, as clients and workers share it: keys, entries and their folder. It is no part of
//! isojit's stable interface.
#![forbid(unsafe_code)]

mod at_once;
mod build;
mod contents;
mod draft;
mod entry;
mod folder;
mod inputs;
mod kept;
mod key;
mod keys;
mod libraries;
mod options;
mod patience;
mod reader;
mod reads;
mod store;
mod upkeep;
mod writer;

use build::Build;
pub use build::SEARCH_PATHS;
pub use draft::{Draft, hash_answer, hash_reply};
pub use entry::{Entry, Outcome, Query, Read, Record, Subject};
pub use folder::{Folder, Search};
pub use inputs::{Inputs, Uncovered};
pub use kept::{Candidate, Kept};
pub use key::{Digest, Hasher};
pub use keys::{Keys, KeysError, Named};
pub use options::Options;
pub use store::{Place, Store};
pub use upkeep::Usage;

use std::io;
use std::path::Path;

/// Adds the path to an error's text.
fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{path:?}: {error}"))
}
