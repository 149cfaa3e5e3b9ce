//! The cache, as the stage before the scheduler. It looks a task up, and then delivers a hit or releases the
//! task. It keeps what a released task comes to. `isojit-cache` has the keys and the files.

mod hit;
mod keeping;
mod stage;
mod store;
mod tasks;

pub(super) use stage::CacheStage;
