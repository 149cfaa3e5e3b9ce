//! Getting isolates, and holding them to limits.

mod isolates;
mod launch;
mod leases;
mod meter;
mod starts;
mod supervised;
mod supervisor;
mod tick;

pub use launch::Command;
pub(super) use launch::{Launch, Launcher, PoolAddress};
pub(super) use supervisor::Supervisor;
