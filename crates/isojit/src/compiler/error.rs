//! How a compiler says that it has no code.

use super::Supply;
use crate::{Failure, FailureKind};
use std::fmt;

pub(super) type TraceSupplier = Box<dyn FnOnce(&mut Supply<'_>) -> Result<(), CompileError>>;

/// A bailout or an error of the compiler. Any [`std::error::Error`] converts to one, so `?` works.
pub struct CompileError(pub(super) Box<(Failure, Option<TraceSupplier>)>);

impl CompileError {
    /// An error: something that should have worked did not.
    pub fn new(reason: impl Into<String>) -> Self {
        Self::of(Failure::new(FailureKind::Error, reason))
    }

    /// A temporary bailout: the task may compile another time.
    pub fn bailout(reason: impl Into<String>) -> Self {
        Self::of(Failure::bailout(reason, false))
    }

    /// A permanent bailout: this compiler will never compile the task.
    pub fn permanent_bailout(reason: impl Into<String>) -> Self {
        Self::of(Failure::bailout(reason, true))
    }

    #[cold]
    pub(super) fn of(failure: Failure) -> Self {
        Self(Box::new((failure, None)))
    }

    /// Gives an error a stack trace: all that `supplier` pushes, end to end. It runs only if
    /// someone asks. Bailouts have no trace.
    #[must_use]
    pub fn with_trace(
        mut self,
        supplier: impl FnOnce(&mut Supply<'_>) -> Result<(), CompileError> + 'static,
    ) -> Self {
        self.0.1 = Some(Box::new(supplier));
        self
    }

    /// The failure that listeners would hear of. For a refused query it is a bailout.
    pub fn failure(&self) -> &Failure {
        &self.0.0
    }
}

impl<E: std::error::Error> From<E> for CompileError {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure().fmt(f)
    }
}

impl fmt::Debug for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure().fmt(f)
    }
}
