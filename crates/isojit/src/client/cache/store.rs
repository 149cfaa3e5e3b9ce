//! What a client's lookups and witnesses share.

use super::tasks::Tasks;
use isojit_cache::{Folder, Keys};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

pub struct Store {
    pub keys: Keys,
    pub folder: Folder,
    pub tasks: Mutex<Tasks>,
    /// Each hit is compiled again, and compared.
    pub checks: bool,
    pub hits: Count,
    pub misses: Count,
    pub differences: Count,
}

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self) {
        // Relaxed: a statistic.
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        // Relaxed: a statistic.
        self.0.load(Ordering::Relaxed)
    }
}
