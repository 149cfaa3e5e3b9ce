//! Every event as a line of JSON. `docs/events.md` lists the keys.

use super::lines::Lines;
use crate::{Compilation, Error, Event, Interest, Listener};
use isojit_channel::linux::descriptor::above_standard_streams;
use serde::Serialize;
use std::io::Write;
use std::path::Path;
use std::time::UNIX_EPOCH;

/// The rest of a longer trace is left out.
const TRACE_BYTES: usize = 1 << 20;

/// Writes every event but `phase` as JSON Lines.
pub struct EventLog(Lines);

impl EventLog {
    /// Writes to `out`.
    pub fn new(out: impl Write + Send + 'static) -> Self {
        Self(Lines::new(out))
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
        self.0.check()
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
        Interest::default().counts_only()
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let mut line = Object(Vec::with_capacity(512));
        line.put("event", event.kind().name());
        line.put("id", compilation.id());
        line.put("name", compilation.name());
        line.put("tier", compilation.tier());
        line.put("attempt", compilation.attempt());
        line.put(
            "time_ns",
            compilation.time().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64,
        );
        line.put("ecid", compilation.ecid());
        match *event {
            Event::Queued { queue_length } => line.put("queue_length", queue_length),
            Event::Started { .. } | Event::Retry {} => {
                line.put_some("isolate", compilation.isolate());
                line.put_some("pid", compilation.pid());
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
        if matches!(event, Event::Success { .. } | Event::Failure { .. }) && compilation.is_cached()
        {
            line.put("cached", true);
        }
        if let Event::Success { expansion: Some(tree), .. }
        | Event::Failure { expansion: Some(tree), .. } = event
        {
            line.put("expansion", tree.expansions());
        }
        line.0.extend_from_slice(b"}\n");
        self.0.write(&line.0);
    }
}
