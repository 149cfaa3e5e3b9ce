//! The runtime's side.

// The header follows this order, and the blank lines keep rustfmt from sorting it.
mod isolate;

mod builder;

#[expect(clippy::module_inception, reason = "each file is named after its C type")]
mod client;

mod task;

mod compilable;

mod code;

mod ticket;

mod summary;

mod events;

mod context;

mod compilation;

mod listeners;

mod diagnostics;

mod replay;

mod sandbox;

mod cache;

mod profile;

mod expansion;

mod pool;
