//! What a task cost, and what it left behind.

use crate::common::arguments::{growable, isojit_string, parts};
use isojit::Summary;
use std::ffi::c_char;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

/// What a task cost, and what it left behind. Times are summed over its attempts. A figure that is not
/// known is -1, and a text that there is not is null.
#[repr(C)]
pub struct isojit_summary {
    pub struct_size: u32,
    /// 1 if the outcome came from the cache.
    pub cached: u32,
    /// From the submit until the compiler began, or until the task left the queue.
    pub queue_ns: u64,
    /// From then until the compiler gave its outcome, or died.
    pub wall_ns: u64,
    /// Of all of the isolate's threads. It needs `ISOJIT_OPTION_DETAILED_SUMMARIES`.
    pub cpu_ns: i64,
    /// Counted as for the memory limit. It needs that option too, and a process isolate.
    pub peak_memory: i64,
    /// The first failure's. For an isolate that died it is its last output. The backtrace of an error is
    /// there only with that option or a bundle.
    pub trace: *const c_char,
    pub trace_length: usize,
    /// The folder of the bundle that the failure left.
    pub bundle: *const c_char,
    pub bundle_length: usize,
    /// What the compiler gave to `isojit_job_warn` in the last attempt.
    pub warnings: *const isojit_string,
    pub warning_count: usize,
    /// Each phase's name and its wall time, in the order of their first runs. They need that option.
    pub phase_names: *const isojit_string,
    pub phase_ns: *const u64,
    pub phase_count: usize,
    /// The phase in which the first failure happened, unless that was a bailout.
    pub failed_phase: *const c_char,
    pub failed_phase_length: usize,
}
growable!(isojit_summary = 128);

/// A summary, and the arrays that C is given of it.
pub(crate) struct KeptSummary {
    summary: Summary,
    warnings: Vec<isojit_string>,
    phase_names: Vec<isojit_string>,
    phase_ns: Vec<u64>,
}

// SAFETY: its pointers are to the summary's strings on the heap, which it owns and never changes.
unsafe impl Send for KeptSummary {}
// SAFETY: as above.
unsafe impl Sync for KeptSummary {}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().min(i64::MAX as u128) as u64
}

impl KeptSummary {
    pub fn new(summary: Summary) -> Self {
        let string = |text| {
            let (text, length) = parts(Some(text));
            isojit_string { text, length }
        };
        let (phase_names, phase_ns) =
            summary.phases().map(|(name, time)| (string(name), nanoseconds(time))).unzip();
        Self { warnings: summary.warnings().map(string).collect(), phase_names, phase_ns, summary }
    }

    pub fn for_c(&self) -> isojit_summary {
        let summary = &self.summary;
        let (trace, trace_length) = parts(summary.trace());
        let (failed_phase, failed_phase_length) = parts(summary.failed_phase());
        let bundle = summary.bundle().map(|path| path.as_os_str().as_bytes());
        let figure = |value: Option<u64>| value.map_or(-1, |it| it.try_into().unwrap_or(i64::MAX));
        isojit_summary {
            struct_size: 0,
            cached: summary.is_cached().into(),
            queue_ns: nanoseconds(summary.queue_time()),
            wall_ns: nanoseconds(summary.wall_time()),
            cpu_ns: figure(summary.cpu_time().map(nanoseconds)),
            peak_memory: figure(summary.peak_memory()),
            trace,
            trace_length,
            bundle: bundle.map_or(std::ptr::null(), |path| path.as_ptr().cast()),
            bundle_length: bundle.map_or(0, <[u8]>::len),
            warnings: self.warnings.as_ptr(),
            warning_count: self.warnings.len(),
            phase_names: self.phase_names.as_ptr(),
            phase_ns: self.phase_ns.as_ptr(),
            phase_count: self.phase_ns.len(),
            failed_phase,
            failed_phase_length,
        }
    }
}
