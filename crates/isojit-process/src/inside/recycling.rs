//! When an isolate has done enough, and makes way for a fresh one.

use super::refusal::Refusal;
use isojit_channel::linux::gauge::{MemoryGauge, own_page_faults};
use isojit_channel::linux::os::now;
use isojit_protocol::{Settings, lower_limit};

/// In less time a process gains only a few pages, and a look would add a third to the shortest tasks.
const LOOK_INTERVAL_NS: u64 = 50_000;

/// How much an isolate may have behind it. 0 is no limit.
#[derive(Clone, Copy)]
pub struct Thresholds {
    tasks: u64,
    bytes: u64,
}

impl Thresholds {
    pub(super) fn of(settings: &Settings) -> Self {
        Self { tasks: settings.recycle_tasks, bytes: settings.recycle_bytes }
    }

    pub(super) fn lower(self, other: Self) -> Self {
        Self {
            tasks: lower_limit(self.tasks, other.tasks),
            bytes: lower_limit(self.bytes, other.bytes),
        }
    }
}

/// What an isolate has behind it.
pub struct Usage {
    /// Those that it has begun, for all hosts.
    pub tasks: u64,
    gauge: Option<MemoryGauge>,
    /// The page faults at the last reading, and that reading.
    last: (Option<i64>, Option<u64>),
    looked_at: u64,
}

impl Usage {
    /// The gauge is opened now, as the sandbox would refuse that.
    pub(super) fn new(measures_memory: bool) -> Result<Self, Refusal> {
        let gauge = measures_memory.then(MemoryGauge::own).transpose();
        let gauge = gauge.map_err(Refusal::as_it_cannot("measure its memory"))?;
        Ok(Self { tasks: 0, gauge, last: (None, None), looked_at: 0 })
    }

    /// A fresh isolate never is, or none would ever work.
    pub fn is_over(&mut self, Thresholds { tasks, bytes }: Thresholds) -> bool {
        self.tasks > 0
            && (tasks != 0 && self.tasks >= tasks || bytes != 0 && self.held() > Some(bytes))
    }

    fn held(&mut self) -> Option<u64> {
        let now = now();
        if now - self.looked_at < LOOK_INTERVAL_NS {
            return self.last.1;
        }
        self.looked_at = now;
        // Far cheaper than the gauge.
        let faults = own_page_faults();
        if faults.is_none() || faults != self.last.0 {
            self.last = (faults, self.gauge.as_ref()?.held());
        }
        self.last.1
    }
}
