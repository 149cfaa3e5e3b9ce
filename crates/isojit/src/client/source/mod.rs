//! Where isolates come from. Each kind has a [`Source`](crate::client::state::Source), which answers for one
//! isolate, and a [`Supplier`](crate::client::supervise::Supplier), which gets them. A relay has only the
//! former, since it is started or borrowed like any compiler, and shows what it is in its handshake.

mod own;
mod pool;
mod relay;
mod thread;

pub(super) use own::Processes;
pub(super) use pool::{Leases, PoolAddress};
pub(super) use thread::{ThreadBody, Threads};
