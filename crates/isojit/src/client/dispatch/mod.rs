//! Hearing an isolate, and running the host's code. Dispatch holds no lock that the API takes.

mod attempt;
mod callbacks;
mod calls;
mod code_file;
mod connection;
mod diagnostics;
mod dispatcher;
mod driver;
mod ending;
mod forwarded_hit;
mod forwarding;
mod keeping;
mod lookup;
mod pending;
mod relayed;
mod services;
mod timing;
mod waiter;

pub(super) use callbacks::refuse_in_callback;
pub(super) use driver::Driver;
pub use keeping::hash_reply;
pub(super) use keeping::run_cache_writer;
