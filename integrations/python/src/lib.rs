//! The native half of the Python package. `python/isojit/_native.pyi` describes it.
//!
//! While the interpreter exits, CPython ends any other thread that wants the GIL, by unwinding. Rust's
//! frames cannot take that. So in a host no Python code ever runs above them: the library's threads
//! leave messages in an inbox, and threads of Python's own fetch and answer those. The one
//! exception is `lazy_function`, which is written for it.

mod bridge;
mod cache;
mod client;
mod errors;
mod events;
mod inbox;
mod job;
mod lazy_function;
mod options;
mod pool;
mod serve;
mod ticket;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use crate::{
        bridge::Call,
        cache::{cache_usage, verify_cache},
        client::{Client, replay},
        errors::NativeError,
        inbox::Inbox,
        job::Job,
        lazy_function::lazy_function,
        pool::{Pool, pool_status},
        serve::serve,
        ticket::Ticket,
    };
}
