//! What a ticket can tell of its task, beyond the outcome.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// Further phases share the row `(others)`, and further warnings are dropped.
const MOST_ROWS: usize = 256;
const NAME_BYTES: usize = 256;
const WARNING_BYTES: usize = 4096;
const TRACE_BYTES: usize = 1 << 20;

/// What a task cost, and what it left behind. Times are summed over its attempts.
///
/// Some of it is there only with [`detailed_summaries`](crate::ClientBuilder::detailed_summaries).
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub(crate) queue_time: Duration,
    pub(crate) wall_time: Duration,
    pub(crate) is_cached: bool,
    /// Boxed, since most tasks have none of it.
    rest: Option<Box<Rest>>,
}

#[derive(Clone, Debug, Default)]
struct Rest {
    cpu_time: Option<Duration>,
    peak_memory: Option<u64>,
    phases: Vec<(String, Duration)>,
    warnings: Vec<String>,
    trace: Option<String>,
    failed_phase: Option<String>,
    bundle: Option<PathBuf>,
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

impl Summary {
    /// From the submit until the compiler began, or until the task left the queue.
    pub fn queue_time(&self) -> Duration {
        self.queue_time
    }

    /// From then until the compiler gave its outcome, or died.
    pub fn wall_time(&self) -> Duration {
        self.wall_time
    }

    /// Whether the outcome came from the [cache](crate::ClientBuilder::cache).
    pub fn is_cached(&self) -> bool {
        self.is_cached
    }

    /// The CPU time of all of the isolate's threads. It needs detailed summaries. For an isolate
    /// that died, it is that of the last sample, if there was one.
    pub fn cpu_time(&self) -> Option<Duration> {
        self.rest.as_ref()?.cpu_time
    }

    /// The most bytes that the isolate held, counted as for the memory limit. It is known like
    /// [`cpu_time`](Self::cpu_time), but never for a thread isolate.
    pub fn peak_memory(&self) -> Option<u64> {
        self.rest.as_ref()?.peak_memory
    }

    /// The wall time in each [phase](crate::Job::phase), in the order of their first runs. It needs
    /// detailed summaries.
    pub fn phases(&self) -> impl ExactSizeIterator<Item = (&str, Duration)> {
        let phases = self.rest.as_ref().map_or(&[][..], |rest| &rest.phases);
        phases.iter().map(|(name, time)| (name.as_str(), *time))
    }

    /// What the compiler [warned of](crate::Job::warn) in the last attempt.
    pub fn warnings(&self) -> impl ExactSizeIterator<Item = &str> {
        self.rest.as_ref().map_or(&[][..], |rest| &rest.warnings).iter().map(String::as_str)
    }

    /// The trace of the first failure, even if a retry then succeeded. For an isolate that died it
    /// is its last output, such as an assertion's text. The backtrace of an error or a panic is
    /// costly, and is there only with detailed summaries or a bundle.
    pub fn trace(&self) -> Option<&str> {
        self.rest.as_ref()?.trace.as_deref()
    }

    /// The [phase](crate::Job::phase) in which the first failure happened, unless that was a bailout.
    pub fn failed_phase(&self) -> Option<&str> {
        self.rest.as_ref()?.failed_phase.as_deref()
    }

    /// The folder of the bundle that the failure left.
    pub fn bundle(&self) -> Option<&Path> {
        self.rest.as_ref()?.bundle.as_deref()
    }

    fn rest(&mut self) -> &mut Rest {
        self.rest.get_or_insert_default()
    }

    pub(crate) fn add_cost(&mut self, cpu: Option<Duration>, peak: Option<u64>) {
        let rest = self.rest();
        rest.cpu_time = rest.cpu_time.into_iter().chain(cpu).reduce(Duration::saturating_add);
        rest.peak_memory = rest.peak_memory.max(peak);
    }

    /// Gives its row, for [`Summary::add_to_phase`].
    pub(crate) fn phase_named(&mut self, name: &str) -> usize {
        let (phases, name) = (&mut self.rest().phases, cut(name, NAME_BYTES));
        phases.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            if phases.len() <= MOST_ROWS {
                let name = if phases.len() < MOST_ROWS { name } else { "(others)" };
                phases.push((name.into(), Duration::ZERO));
            }
            phases.len() - 1
        })
    }

    pub(crate) fn add_to_phase(&mut self, row: usize, time: Duration) {
        let total = &mut self.rest().phases[row].1;
        *total = total.saturating_add(time);
    }

    pub(crate) fn add_warning(&mut self, text: &str) {
        let warnings = &mut self.rest().warnings;
        if warnings.len() < MOST_ROWS {
            warnings.push(cut(text, WARNING_BYTES).into());
        }
    }

    pub(crate) fn forget_warnings(&mut self) {
        self.rest().warnings.clear();
    }

    pub(crate) fn set_evidence(
        &mut self,
        phase: String,
        trace: Option<&str>,
        bundle: Option<&Path>,
    ) {
        let rest = self.rest();
        rest.trace =
            trace.filter(|text| !text.is_empty()).map(|text| cut(text, TRACE_BYTES).into());
        rest.failed_phase = Some(phase).filter(|name| !name.is_empty());
        rest.bundle = bundle.map(Into::into);
    }
}
