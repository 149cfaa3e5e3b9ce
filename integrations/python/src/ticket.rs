//! A ticket.

use crate::errors::{raise, room_to_copy};
use crate::inbox::{Notice, Post};
use crate::options::duration;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::path::PathBuf;

/// The fields of `isojit.Summary`.
#[derive(IntoPyObject)]
struct Summary {
    queue_time: f64,
    wall_time: f64,
    cached: bool,
    cpu_time: Option<f64>,
    peak_memory: Option<u64>,
    phases: Vec<(String, f64)>,
    warnings: Vec<String>,
    failed_phase: Option<String>,
    trace: Option<String>,
    bundle: Option<PathBuf>,
}

#[pyclass(frozen, module = "isojit._native")]
pub struct Ticket {
    pub ticket: isojit::Ticket,
    pub post: Post,
}

#[pymethods]
impl Ticket {
    #[getter]
    fn id(&self) -> u64 {
        self.ticket.id()
    }

    fn notify_when_resolved(&self, token: u64) {
        let post = self.post.clone();
        self.ticket.on_resolved(move |_| post.notify(Notice::Resolved(token)));
    }

    /// A signal ends it early.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<()> {
        let time = duration(seconds)?;
        py.detach(|| drop(self.ticket.wait_interruptible(time)));
        Ok(())
    }

    fn code<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let code = self.ticket.check().transpose().map_err(raise)?;
        let Some(code) = code else { return Ok(None) };
        room_to_copy(code.len(), "the code")?;
        Ok(Some(PyBytes::new(py, &code)))
    }

    fn summary(&self) -> Option<Summary> {
        let summary = self.ticket.summary()?;
        Some(Summary {
            queue_time: summary.queue_time().as_secs_f64(),
            wall_time: summary.wall_time().as_secs_f64(),
            cached: summary.is_cached(),
            cpu_time: summary.cpu_time().map(|time| time.as_secs_f64()),
            peak_memory: summary.peak_memory(),
            phases: summary
                .phases()
                .map(|(name, time)| (name.into(), time.as_secs_f64()))
                .collect(),
            warnings: summary.warnings().map(Into::into).collect(),
            failed_phase: summary.failed_phase().map(Into::into),
            trace: summary.trace().map(Into::into),
            bundle: summary.bundle().map(Into::into),
        })
    }

    fn cancel(&self, kill: bool) -> bool {
        if kill { self.ticket.cancel_now() } else { self.ticket.cancel() }
    }

    fn set_priority(&self, priority: i32) -> bool {
        self.ticket.set_priority(priority)
    }
}
