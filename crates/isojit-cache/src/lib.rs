//! The files of isojit's cache. It knows nothing of clients, and is no part of isojit's stable interface.
#![forbid(unsafe_code)]

mod build;
mod contents;
mod entry;
mod key;
mod libraries;
mod reads;
mod store;
mod upkeep;
mod writer;

pub use build::{Build, SEARCH_PATHS};
pub use entry::{Entry, Outcome, Query, Read, Record, Subject};
pub use key::{Digest, Hasher};
pub use store::{Place, SLOTS, Store};
pub use upkeep::Usage;
pub use writer::{Unwritten, Writer};

use std::io;
use std::path::Path;

/// Adds the path to an error's text.
fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{path:?}: {error}"))
}
