//! What the host's threads, the dispatchers and the supervisor share, and how they wake each other.

mod cache;
mod counters;
mod equal_tasks;
mod isolate;
mod locked;
mod offer_writer;
mod pool;
mod reads;
mod shared;
mod waker;

pub(super) use cache::ClientCache;
pub(super) use isolate::{IsolateHandle, Route, Sample};
pub(super) use locked::{Demand, Outage, Phase, State};
pub(super) use pool::{Lease, PoolConnection};
pub(super) use shared::Shared;
