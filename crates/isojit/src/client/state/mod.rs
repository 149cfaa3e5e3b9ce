//! What the host's threads, the dispatchers and the supervisor share, and how they wake each other.

mod counters;
mod isolate;
mod locked;
mod offer_writer;
mod shared;
mod waker;

pub(super) use isolate::{IsolateHandle, Sample};
pub(super) use locked::{Outage, Phase, State};
pub(super) use shared::Shared;
