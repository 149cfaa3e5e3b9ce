//! What could not be finalised.

use cranelift_module::{FuncId, FuncOrDataId, ModuleError};
use std::error::Error;
use std::fmt;

/// The most names of each kind in a message.
const SHOWN: usize = 8;

/// The error of [`TieredJit::finalize`](crate::TieredJit::finalize), which has finalised everything else, and
/// of a [pipelined](crate::IsolatedModule::pipelined) module, which has finalised nothing.
#[derive(Debug)]
#[non_exhaustive]
pub struct FailedDefinitions {
    /// Each can be defined again.
    pub failures: Vec<FailedDefinition>,
    /// In a `TieredJit`, the functions that lead, directly or not, to one that is now without
    /// code. They are callable, but trap if they get there.
    pub dependants: Vec<Dependant>,
}

/// One of [`FailedDefinitions::dependants`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Dependant {
    /// Which.
    pub id: FuncId,
    /// Its name.
    pub name: String,
}

/// A function or data object that did not compile or link, or that is used and not defined.
#[derive(Debug)]
#[non_exhaustive]
pub struct FailedDefinition {
    /// Which.
    pub id: FuncOrDataId,
    /// Its name.
    pub name: String,
    /// A [`ModuleError::Backend`] that holds an [`isojit::Error`], unless Cranelift has a variant for it.
    pub error: ModuleError,
}

impl fmt::Display for FailedDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.error.source().unwrap_or(&self.error))
    }
}

fn list(items: impl ExactSizeIterator<Item = impl ToString>, separator: &str) -> String {
    let more = (items.len() > SHOWN).then(|| format!("and {} more", items.len() - SHOWN));
    let shown: Vec<_> = items.take(SHOWN).map(|item| item.to_string()).chain(more).collect();
    shown.join(separator)
}

impl fmt::Display for FailedDefinitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot finalise {}", list(self.failures.iter(), "; "))?;
        if !self.dependants.is_empty() {
            write!(f, " (needed by {})", list(self.dependants.iter().map(|it| &it.name), ", "))?;
        }
        Ok(())
    }
}

impl Error for FailedDefinitions {}
