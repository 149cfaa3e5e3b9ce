//! What a client counts and remembers, outside its lock.

use crate::diagnostics::{Dumper, FailureCounts};
use isojit_profile::ProfileId;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

pub struct Counters {
    /// Those of the tasks. Each dispatcher counts the compiler's.
    pub live_handles: Arc<AtomicUsize>,
    pub failures: FailureCounts,
    pub ir_sizes: Mutex<IrSizes>,
    /// By the isolates' indices.
    pub dispatchers: Vec<DispatcherCounters>,
}

/// Aligned, since a dispatcher writes it for every event.
#[repr(align(128))]
pub struct DispatcherCounters {
    /// The compiler handles of the event that is being delivered.
    pub live_handles: AtomicUsize,
    pub dumps_lost: AtomicU64,
    /// Only dispatch takes this lock.
    pub dumper: Mutex<Dumper>,
}

impl Counters {
    pub fn new(dumpers: impl Iterator<Item = Dumper>) -> Self {
        let dispatcher = |dumper: Dumper| DispatcherCounters {
            live_handles: 0.into(),
            dumps_lost: 0.into(),
            dumper: dumper.into(),
        };
        let (live_handles, failures, ir_sizes) = Default::default();
        Self { live_handles, failures, ir_sizes, dispatchers: dumpers.map(dispatcher).collect() }
    }
}

/// The IR sizes that compilers have noted. Only the first kind of IR is kept.
#[derive(Default)]
pub struct IrSizes {
    kind: Option<u32>,
    sizes: HashMap<ProfileId, u64>,
    /// At this many entries, those of freed profiles are dropped.
    sweep_at: usize,
}

impl IrSizes {
    pub fn get(&self, id: ProfileId, kind: u32) -> Option<u64> {
        self.sizes.get(&id).copied().filter(|_| self.kind == Some(kind))
    }

    /// False for another kind.
    pub fn set(
        &mut self,
        id: ProfileId,
        kind: u32,
        size: u64,
        is_live: impl Fn(ProfileId) -> bool,
    ) -> bool {
        if *self.kind.get_or_insert(kind) != kind {
            return false;
        }
        if self.sizes.len() >= self.sweep_at {
            self.sizes.retain(|&id, _| is_live(id));
            self.sweep_at = 2 * self.sizes.len() + 1024;
        }
        self.sizes.insert(id, size);
        true
    }
}
