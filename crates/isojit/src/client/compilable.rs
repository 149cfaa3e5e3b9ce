//! The runtime's part in a compilation: answering queries and installing code.

use super::{Code, Compilation};
use crate::Error;
use std::any::Any;
use std::sync::Arc;

/// The runtime's object behind a task. A panic in it is logged, and counts as a permanent refusal.
pub trait Compilable: Any + Send + Sync {
    /// Answers the compiler. It may take its time: the task's deadline does not run meanwhile.
    fn query(
        &self,
        compilation: &Compilation<'_>,
        kind: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        let _ = (compilation, question);
        Err(Refusal::unanswered(kind))
    }

    /// Installs the code, before listeners hear of the success. A refusal makes a bailout instead.
    /// Cancelled code never comes here.
    fn install(&self, compilation: &Compilation<'_>, code: &Code) -> Result<(), Refusal> {
        let _ = (compilation, code);
        Ok(())
    }
}

impl<C: Compilable> Compilable for Arc<C> {
    fn query(
        &self,
        compilation: &Compilation<'_>,
        kind: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        (**self).query(compilation, kind, question)
    }

    fn install(&self, compilation: &Compilation<'_>, code: &Code) -> Result<(), Refusal> {
        (**self).install(compilation, code)
    }
}

/// The runtime's no to a query or to code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub(crate) reason: String,
    pub(crate) permanent: bool,
}

impl Refusal {
    /// No for now.
    pub fn temporary(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), permanent: false }
    }

    /// No for good.
    pub fn permanent(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), permanent: true }
    }

    pub(super) fn unanswered(kind: u32) -> Self {
        Self::permanent(format!("the runtime does not answer queries of kind {kind}"))
    }
}

impl From<Error> for Refusal {
    /// A permanent refusal, so that `?` works on [`Compilation::resolve`].
    fn from(error: Error) -> Self {
        Self::permanent(error.to_string())
    }
}
