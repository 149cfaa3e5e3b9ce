//! A client, and a replay.

use crate::bridge::Bridge;
use crate::errors::raise;
use crate::inbox::{Inbox, Notice, Post};
use crate::options::{self, Source, duration, one_of, time_limit};
use crate::ticket::Ticket;
use isojit::{CacheUse, ClientBuilder, EventKind, Interest, Replay, Replayed, Shutdown, Task};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// `isojit._dispatch.Callbacks`.
#[derive(FromPyObject)]
pub struct Callbacks<'py> {
    token: u64,
    kinds: Vec<Bound<'py, PyAny>>,
    answers: bool,
}

impl Callbacks<'_> {
    fn bridge(&self, post: &Post) -> PyResult<Bridge> {
        let kinds = self.kinds.iter().map(|kind| one_of(kind, EventKind::ALL, EventKind::name));
        let interest = Interest::only(&kinds.collect::<PyResult<Vec<_>>>()?);
        Ok(Bridge { post: post.clone(), token: self.token, interest })
    }
}

fn builder(
    post: &Post,
    source: Source,
    options: &Bound<'_, PyDict>,
    output: Option<u64>,
) -> PyResult<ClientBuilder> {
    let mut builder =
        isojit::Client::builder(source.isolate()?).log(post.logger()).detailed_summaries(true);
    if let Some(token) = output {
        let post = post.clone();
        builder = builder.output(move |bytes| post.notify(Notice::Output((token, bytes.into()))));
    }
    options::apply(builder, options, options::of_client)
}

fn with_input(task: Task, input: &Bound<'_, PyAny>) -> PyResult<Task> {
    Ok(match input.cast::<Ticket>() {
        Ok(ticket) => task.after(&ticket.get().ticket),
        Err(_) => task.input(input.extract::<&[u8]>()?),
    })
}

#[pyclass(frozen, module = "isojit._native")]
pub struct Client {
    /// It is there until the drop.
    client: Option<isojit::Client>,
    post: Post,
}

impl Client {
    fn get(&self) -> &isojit::Client {
        self.client.as_ref().expect("not dropped")
    }
}

#[pymethods]
impl Client {
    #[new]
    fn new(
        inbox: &Inbox,
        source: Source,
        options: &Bound<'_, PyDict>,
        output: Option<u64>,
    ) -> PyResult<Self> {
        let builder = builder(&inbox.post, source, options, output)?;
        let client = options.py().detach(|| builder.start()).map_err(raise)?;
        Ok(Self { client: Some(client), post: inbox.post.clone() })
    }

    fn submit(
        &self,
        name: String,
        request: &[u8],
        options: &Bound<'_, PyDict>,
        callbacks: Callbacks<'_>,
    ) -> PyResult<Ticket> {
        let mut task = options::apply(Task::new(name, request), options, |task, name, value| {
            Ok(Some(match name {
                "inputs" => {
                    value.try_iter()?.try_fold(task, |task, input| with_input(task, &input?))?
                }
                "tier" => task.tier(value.extract()?),
                "cache" => task.cache(one_of(value, CacheUse::ALL, CacheUse::name)?),
                "cache_salt" => task.cache_salt(value.extract::<&[u8]>()?),
                "priority" => task.priority(value.extract()?),
                "deadline" => task.deadline(time_limit(value)?),
                "cpu_limit" => task.cpu_limit(time_limit(value)?),
                "memory_limit" => task.memory_limit(value.extract::<Option<u64>>()?),
                _ => return Ok(None),
            }))
        })?;
        let bridge = callbacks.bridge(&self.post)?;
        if callbacks.answers {
            task = task.compilable(bridge.clone());
        }
        if !callbacks.kinds.is_empty() {
            task = task.listener(bridge);
        }
        let ticket = self.get().submit(task).map_err(|rejected| raise(rejected.into()))?;
        Ok(Ticket { ticket, post: self.post.clone() })
    }

    fn stats(&self) -> BTreeMap<&'static str, u64> {
        let stats = self.get().stats();
        BTreeMap::from([
            ("queued", stats.queued as u64),
            ("running", stats.running as u64),
            ("isolates", stats.isolates as u64),
            ("isolates_started", stats.isolates_started),
            ("isolates_confined", stats.isolates_confined),
            ("cache_hits", stats.cache_hits),
            ("cache_misses", stats.cache_misses),
            ("cache_errors", stats.cache_errors),
            ("cache_differences", stats.cache_differences),
        ])
    }

    fn flush_cache(&self, py: Python<'_>) {
        py.detach(|| self.get().flush_cache());
    }

    fn shutdown(&self, py: Python<'_>, drain: f64) -> PyResult<()> {
        let how = Shutdown::Drain(duration(drain)?);
        py.detach(|| self.get().shutdown(how)).map_err(raise)
    }
}

/// Shutting down waits for isolates and for callbacks, which the collector's thread must not.
pub fn drop_elsewhere(object: impl Send + 'static) {
    // If no thread can be had, it is dropped here after all.
    let _ = std::thread::Builder::new().name("isojit-drop".into()).spawn(move || drop(object));
}

impl Drop for Client {
    fn drop(&mut self) {
        drop_elsewhere(self.client.take());
    }
}

#[pyfunction]
pub fn replay(
    inbox: &Inbox,
    bundle: PathBuf,
    source: Source,
    options: &Bound<'_, PyDict>,
    callbacks: Callbacks<'_>,
) -> PyResult<(&'static str, String)> {
    let builder =
        builder(&inbox.post, source, options, None)?.listener(callbacks.bridge(&inbox.post)?);
    let replayed = options.py().detach(|| Replay::open(bundle)?.run(builder)).map_err(raise)?;
    let outcome = match replayed {
        Replayed::SameFailure(_) => "same_failure",
        Replayed::Success { .. } => "success",
        Replayed::UnrecordedQuery { .. } => "unrecorded_query",
        _ => "other_failure",
    };
    Ok((outcome, replayed.to_string()))
}
