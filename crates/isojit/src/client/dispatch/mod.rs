//! Hearing an isolate, and running the host's code. Dispatch holds no lock that the API takes.

mod attempt;
mod callbacks;
mod calls;
mod connection;
mod details;
mod diagnostics;
mod dispatcher;
mod driver;
mod ending;
mod outcome;
mod pending;
mod services;
mod timing;
mod waiter;

pub(super) use callbacks::{Callbacks, announce, guard, log, refuse_in_callback, resolve};
pub(super) use calls::within_limit;
pub(super) use driver::Driver;
pub(super) use outcome::{Report, decide_without_isolate};
