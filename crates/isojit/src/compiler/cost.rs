//! Measuring what each job uses, for a client that asks.

use isojit_channel::linux::gauge::{CpuClock, PeakGauge};
use isojit_protocol::Cost;
use std::time::Duration;

pub(super) struct CostMeter {
    clock: CpuClock,
    /// `None` in a thread, and where the kernel does not offer it. The summary then has no peak.
    memory: Option<PeakGauge>,
    cpu_before: Option<Duration>,
}

impl CostMeter {
    pub fn new(is_process: bool) -> Self {
        let clock = if is_process { CpuClock::PROCESS } else { CpuClock::THREAD };
        Self {
            clock,
            memory: is_process.then(PeakGauge::own).and_then(Result::ok),
            cpu_before: None,
        }
    }

    pub fn begin_job(&mut self) {
        self.memory.take_if(|gauge| gauge.reset().is_err());
        self.cpu_before = self.clock.read();
    }

    pub fn so_far(&self) -> Cost {
        let cpu =
            self.clock.read().zip(self.cpu_before).map(|(now, then)| now.saturating_sub(then));
        Cost {
            cpu_ns: cpu.map_or(0, |time| time.as_nanos().max(1) as u64),
            peak_bytes: self.memory.as_ref().and_then(PeakGauge::peak).unwrap_or(0),
        }
    }
}
