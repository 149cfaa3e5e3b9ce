//! The cache in a client. `../../cache` has what concerns a compiler's files, and many processes.

mod equal_tasks;
mod hits;
mod keys;
mod store;

use crate::suite::process;
use isojit::{Cache, ClientBuilder, Task};
use isojit_tests::{PATIENCE, Rig};
use std::path::PathBuf;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("cache")
    }

    fn cache(&self) -> Cache {
        // These are a gate, and what stands for a compiler that is not deterministic.
        Cache::new(self.path()).build_name("1").ignore_reads("*/open").ignore_reads("*/switch")
    }

    fn builder(&self) -> ClientBuilder {
        process().cache(self.cache())
    }

    fn rig(&self) -> Rig {
        Rig::start(self.builder())
    }

    fn files(&self) -> Vec<PathBuf> {
        std::fs::read_dir(self.path()).unwrap().map(|file| file.unwrap().path()).collect()
    }
}

/// Runs a task, however it ends.
fn is_cached(rig: &Rig, task: Task) -> bool {
    let ticket = rig.submit(task).unwrap();
    let _ = ticket.wait_timeout(PATIENCE);
    ticket.summary().unwrap().is_cached()
}

fn task(script: &str) -> Task {
    Task::new("t", script)
}
