//! Errors as they leave for Python, which gives them their public types.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(
    isojit._native,
    NativeError,
    PyException,
    "Its arguments are a kind, a reason, and whether a bailout is permanent."
);

pub fn raise(error: isojit::Error) -> PyErr {
    match error.failure() {
        Some(failure) => raise_failure(failure),
        None => NativeError::new_err((error.kind().name(), error.to_string(), false)),
    }
}

pub fn raise_failure(failure: &isojit::Failure) -> PyErr {
    let reason = failure.reason().to_owned();
    NativeError::new_err((failure.kind().name(), reason, failure.is_permanent()))
}

/// Python's objects are copies, and in a container the kernel would kill for one that does not fit.
pub fn room_to_copy(bytes: usize, what: &str) -> PyResult<()> {
    if isojit::has_room_for(bytes) {
        return Ok(());
    }
    let reason = format!("the host has no memory for a copy of {what}");
    Err(NativeError::new_err((isojit::FailureKind::OutOfMemory.name(), reason, false)))
}
