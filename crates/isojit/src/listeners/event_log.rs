//! Every event as a line of JSON. `docs/events.md` lists the keys.

use super::lines::Lines;
use super::phase_times::PhaseTimes;
use crate::{Compilation, Error, Event, EventKind, Interest, Listener, Stage};
use isojit_channel::linux::descriptor::above_standard_streams;
use isojit_channel::linux::fork_lock::ForkLock;
use isojit_channel::linux::os::machine_name;
use serde::Serialize;
use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::time::UNIX_EPOCH;

/// The rest of a longer trace is left out.
const TRACE_BYTES: usize = 1 << 20;

/// Writes events as JSON Lines. Phases get no lines of their own: an attempt's last line has their times.
pub struct EventLog {
    lines: Lines,
    /// This machine's name.
    host: String,
    /// Of the attempts that run, by their tasks' ids.
    phases: ForkLock<HashMap<u64, PhaseTimes>>,
}

impl EventLog {
    /// Writes to `out`.
    pub fn new(out: impl Write + Send + 'static) -> Self {
        Self { lines: Lines::new(out), host: machine_name(), phases: ForkLock::default() }
    }

    /// Creates or replaces the file at `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        std::fs::File::create(path)
            .and_then(above_standard_streams)
            .map(Self::new)
            .map_err(|error| Error::io(format_args!("create {path:?}"), error))
    }

    /// Whether every line has been written. A failed write ends the log, and compilations go on
    /// regardless. Lines that would block are kept, and tried again with the next one and here.
    pub fn check(&self) -> Result<(), Error> {
        self.lines.check()
    }
}

struct Object(Vec<u8>);

impl Object {
    fn put(&mut self, key: &str, value: impl Serialize) {
        let opener = if self.0.is_empty() { "{" } else { "," };
        write!(self.0, "{opener}\"{key}\":").expect("a Vec takes any bytes");
        serde_json::to_writer(&mut self.0, &value).expect("the values are plain data");
    }

    fn put_some(&mut self, key: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.put(key, value);
        }
    }
}

impl Listener for EventLog {
    fn interest(&self) -> Interest {
        Interest::default().with(EventKind::Phase).counts_only()
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let (id, time) = (compilation.id(), compilation.compile_time());
        if let Event::Phase { name } = event {
            return self.phases.lock().entry(id).or_default().begin(name, time);
        } else if let Event::TierFinished { stage: Stage::Backend, .. } = event {
            self.phases.lock().entry(id).and_modify(|phases| phases.end(time));
        }
        let mut line = Object(Vec::with_capacity(512));
        line.put("event", event.kind().name());
        line.put("id", id);
        line.put("name", compilation.name());
        line.put("tier", compilation.tier());
        line.put("attempt", compilation.attempt());
        line.put(
            "time_ns",
            compilation.time().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64,
        );
        line.put("ecid", compilation.ecid());
        match *event {
            Event::Queued { queue_length } => {
                line.put("queue_length", queue_length);
                line.put("host", &self.host);
                line.put("host_pid", std::process::id());
            }
            Event::Started { .. } | Event::Retry {} => {
                line.put_some("isolate", compilation.isolate());
                line.put_some("pid", compilation.pid());
                line.put_some("via", compilation.isolate.and_then(|isolate| isolate.via.get()));
                if let Event::Started { waited } = event {
                    line.put("waited_ns", waited.as_nanos() as u64);
                }
            }
            Event::Dequeued { reason } => line.put("reason", reason.name()),
            Event::Phase { .. } => {}
            Event::TierFinished { stage, graph } => {
                line.put("stage", stage.name());
                line.put_some("node_count", graph.map(|graph| graph.node_count()));
            }
            Event::Success { graph, result, .. } => {
                line.put_some("node_count", graph.map(|graph| graph.node_count()));
                for (figure, value) in result.map(|result| result.data()).unwrap_or_default().iter()
                {
                    line.put(figure.name(), value);
                }
            }
            Event::Failure { failure, will_retry, trace, .. } => {
                line.put("kind", failure.kind().name());
                line.put("reason", failure.reason());
                line.put("bailout", failure.kind().is_bailout());
                line.put("permanent", failure.is_permanent());
                line.put("will_retry", will_retry);
                let trace = trace.and_then(|trace| trace.text().ok());
                line.put_some(
                    "stack_trace",
                    trace.map(|it| &it[..it.floor_char_boundary(TRACE_BYTES)]),
                );
            }
        }
        if matches!(event, Event::Success { .. } | Event::Failure { .. }) {
            line.put_some("cached", compilation.is_cached().then_some(true));
            let phases = self.phases.lock().remove(&id);
            line.put_some("phases", phases.map(|phases| phases.finish(time)));
        }
        let dump_time = compilation.dump_time().as_nanos() as u64;
        line.put_some("dump_ns", (dump_time > 0).then_some(dump_time));
        if let Event::Success { expansion: Some(tree), .. }
        | Event::Failure { expansion: Some(tree), .. } = event
        {
            line.put("expansion", tree.expansions());
        }
        line.0.extend_from_slice(b"}\n");
        self.lines.write(&line.0);
    }
}
