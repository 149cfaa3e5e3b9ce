//! Starting isolates and holding them to limits.

mod hello;
mod launch;
mod meter;
mod supervised;
mod supervisor;

pub(super) use launch::{Command, Launch, Launcher};
pub(super) use supervisor::Supervisor;
