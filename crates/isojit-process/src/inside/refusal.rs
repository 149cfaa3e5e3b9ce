//! How an isolate says no.

use std::fmt::Display;

/// Why an isolate will not serve. Its owner is told.
#[derive(Debug)]
pub struct Refusal(pub String);

impl Refusal {
    pub(super) fn as_it_cannot<E: Display>(what: &str) -> impl Fn(E) -> Self {
        move |error| Self(format!("it cannot {what}: {error}"))
    }
}
