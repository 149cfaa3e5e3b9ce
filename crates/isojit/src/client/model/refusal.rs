//! How the runtime says no.

use crate::Error;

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

    pub(crate) fn unanswered(kind: u32) -> Self {
        Self::permanent(format!("the runtime does not answer queries of kind {kind}"))
    }
}

impl From<Error> for Refusal {
    /// A permanent refusal, so that `?` works on [`Compilation::resolve`](crate::Compilation::resolve).
    fn from(error: Error) -> Self {
        Self::permanent(error.to_string())
    }
}
