//! The compiler's side.

// The header follows this order, and the blank lines keep rustfmt from sorting it.
mod serve;

mod suppliers;

mod job;

mod dump;

mod diagnostics;

mod profiles;
