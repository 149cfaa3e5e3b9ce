//! What the host's threads, the dispatchers and the supervisor share, and how they wake each other.

mod counters;
mod front_stage;
mod isolate;
mod locked;
mod offer_writer;
mod shared;
mod source;
mod waker;

pub(super) use front_stage::{FrontStage, Witness};
pub(super) use isolate::IsolateHandle;
pub(super) use locked::{Demand, Outage, Phase, State};
pub(super) use shared::Shared;
pub(super) use source::Source;
