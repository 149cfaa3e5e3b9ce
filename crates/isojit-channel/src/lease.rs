//! What a pool sees and does in the memory that a host shares with a borrowed isolate.

use crate::linux::mapping::size_if_safe_to_map;
use crate::region::{Region, SIZE};
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering;

/// A lease's greeting has settings, and no setup.
const GREETING_LIMIT: usize = 4096;

/// A sample of what the two sides show of themselves. Either may have scribbled on it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    /// Twice the serial of its latest job, plus one once the compiler has returned.
    pub job: u64,
    /// How often the isolate has gone to sleep.
    pub sleeps: u64,
    /// It changes while the host watches the isolate.
    pub heartbeat: u64,
    /// The isolate waits for the host.
    pub is_asleep: bool,
}

impl Progress {
    /// Whether the compiler is running.
    pub fn is_in_job(self) -> bool {
        self.job != 0 && self.job & 1 == 0
    }

    /// Whether the isolate has neither begun nor ended a job since `earlier`.
    pub fn has_job_of(self, earlier: Self) -> bool {
        self.job == earlier.job
    }

    /// Whether the isolate has slept ever since `earlier`.
    pub fn has_slept_since(self, earlier: Self) -> bool {
        self.is_asleep && earlier.is_asleep && self.sleeps == earlier.sleeps
    }
}

/// A host's channel, as the pool has it.
pub struct LeaseControl(Region);

impl LeaseControl {
    /// Checks that the host's file can hurt neither this process nor an isolate.
    pub fn open(memory: &File) -> io::Result<Self> {
        if !(SIZE..=SIZE + GREETING_LIMIT).contains(&size_if_safe_to_map(memory)?) {
            return Err(io::Error::other("the shared memory has the wrong size"));
        }
        Region::map(memory).map(Self)
    }

    /// Has the isolate leave once it has no offer, or between tasks from `time` on the monotonic clock.
    /// `None` takes that back.
    pub fn want_from(&self, time: Option<u64>) {
        let word = time.map_or(0, |time| time.max(1));
        // Relaxed: the fence in `wake_isolate` orders it.
        if self.0.wanted_from.swap(word, Ordering::Relaxed) == 0 && word != 0 {
            self.0.wake_isolate();
        }
    }

    /// Cancels the isolate's task, and has it leave.
    pub fn stop(&self) {
        self.0.stop_isolate();
    }

    /// What they show now.
    pub fn progress(&self) -> Progress {
        let Self(region) = self;
        // Relaxed: samples, which order nothing.
        let [job, sleeps, heartbeat] =
            [&region.isolate.job, &region.isolate.sleeps, &region.heartbeat]
                .map(|word| word.load(Ordering::Relaxed));
        Progress { job, sleeps, heartbeat, is_asleep: region.isolate.sleep.is_set() }
    }
}
