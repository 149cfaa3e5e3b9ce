//! libisojit. `include/isojit.h` is generated from this crate, and its comments are the reference.
//!
//! Every export that takes a pointer is `unsafe` for the one reason that `preamble.h` gives: a
//! pointer is null or valid as its type and its documentation say. "The caller's contract" in the
//! safety comments means that.
#![allow(non_camel_case_types, reason = "these are the C names")]
#![allow(clippy::missing_safety_doc, reason = "the header states the one contract for all exports")]

// Neither side imports the other.
mod client;
mod common;
mod compiler;
