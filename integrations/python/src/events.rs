//! Events as plain data, and their lazy values.

use isojit::{Compilation, Error, ErrorKind, Event, NameForm};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

/// The fields of `isojit.Event`.
#[derive(Clone, Default, IntoPyObject)]
pub struct EventFacts {
    kind: &'static str,
    id: u64,
    name: String,
    tier: u32,
    attempt: u32,
    time: f64,
    elapsed: f64,
    pid: Option<u32>,
    cached: bool,
    phase: Option<String>,
    stage: Option<&'static str>,
    node_count: Option<u64>,
    figures: BTreeMap<&'static str, u64>,
    failure: Option<&'static str>,
    reason: Option<String>,
    will_retry: bool,
}

impl EventFacts {
    pub fn of(compilation: &Compilation<'_>, event: &Event<'_>) -> Self {
        let mut facts = Self {
            kind: event.kind().name(),
            id: compilation.id(),
            name: compilation.name().into(),
            tier: compilation.tier(),
            attempt: compilation.attempt(),
            time: compilation.time().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
            elapsed: compilation.elapsed().as_secs_f64(),
            pid: compilation.pid(),
            cached: compilation.is_cached(),
            ..Self::default()
        };
        match *event {
            Event::Dequeued { reason, .. } => facts.reason = Some(reason.name().into()),
            Event::Phase { name, .. } => facts.phase = Some(name.into()),
            Event::TierFinished { stage, graph, .. } => {
                facts.stage = Some(stage.name());
                facts.node_count = graph.map(|graph| graph.node_count());
            }
            Event::Success { graph, result, .. } => {
                facts.node_count = graph.map(|graph| graph.node_count());
                let data = result.map(|result| result.data()).unwrap_or_default();
                facts.figures = data.iter().map(|(figure, value)| (figure.name(), value)).collect();
            }
            Event::Failure { failure, will_retry, .. } => {
                facts.failure = Some(failure.kind().name());
                facts.reason = Some(failure.reason().into());
                facts.will_retry = will_retry;
            }
            _ => {}
        }
        facts
    }
}

#[derive(Clone, Copy)]
pub enum Lazy {
    NodeTypes(NameForm),
    Infopoints,
    Trace,
}

impl FromPyObject<'_, '_> for Lazy {
    type Error = PyErr;

    fn extract(name: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match name.extract()? {
            "simple" => Ok(Self::NodeTypes(NameForm::Simple)),
            "qualified" => Ok(Self::NodeTypes(NameForm::Qualified)),
            "infopoints" => Ok(Self::Infopoints),
            "trace" => Ok(Self::Trace),
            other => Err(PyValueError::new_err(format!("there is no lazy value {other:?}"))),
        }
    }
}

impl Lazy {
    pub fn fetch(self, event: Option<&Event<'_>>) -> Result<Vec<String>, Error> {
        match (self, event) {
            (
                Self::NodeTypes(form),
                Some(
                    Event::TierFinished { graph: Some(graph), .. }
                    | Event::Success { graph: Some(graph), .. },
                ),
            ) => graph.node_types(form).and_then(copy),
            (Self::Infopoints, Some(Event::Success { result: Some(result), .. })) => {
                result.infopoints().and_then(copy)
            }
            (Self::Trace, Some(Event::Failure { trace, .. })) => {
                trace.iter().map(|trace| trace.text().map(String::from)).collect()
            }
            _ => Err(Error::new(ErrorKind::BadHandle, "this event has no such value")),
        }
    }
}

fn copy(strings: &[String]) -> Result<Vec<String>, Error> {
    match isojit::has_room_for(strings.iter().map(String::len).sum()) {
        true => Ok(strings.into()),
        false => Err(Error::new(ErrorKind::SupplierFailed, "there is no memory for the value")),
    }
}
