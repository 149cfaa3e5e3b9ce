//! Events as short lines, for tests to compare and to wait for.

use crate::PATIENCE;
use isojit::{Compilation, Event, EventKind, Interest, Listener, Ticket};
use std::sync::{Condvar, Mutex};

struct Entry {
    id: u64,
    name: String,
    line: String,
    pid: Option<u32>,
    trace: Option<String>,
}

/// A listener that keeps every event. It never makes the compiler wait.
#[derive(Default)]
pub struct History {
    entries: Mutex<Vec<Entry>>,
    grown: Condvar,
    /// Whether it asks for failures' traces.
    traces: bool,
}

/// Such as `frontend 3` or `failure crashed`.
pub fn describe(event: &Event<'_>) -> String {
    match event {
        Event::Dequeued { reason, .. } => format!("dequeued {reason}"),
        Event::Phase { name, .. } => format!("phase {name}"),
        Event::TierFinished { stage, graph: Some(graph), .. } => {
            format!("{stage} {}", graph.node_count())
        }
        Event::TierFinished { stage, .. } => stage.to_string(),
        Event::Failure { failure, .. } => format!("failure {}", failure.kind()),
        event => event.kind().to_string(),
    }
}

impl History {
    pub(crate) fn new(traces: bool) -> Self {
        Self { traces, ..Self::default() }
    }

    fn collect<T>(&self, pick: impl Fn(&Entry) -> Option<T>) -> Vec<T> {
        self.entries.lock().unwrap().iter().filter_map(pick).collect()
    }

    /// One task's events, joined by commas.
    pub fn of(&self, ticket: &Ticket) -> String {
        self.collect(|entry| (entry.id == ticket.id()).then(|| entry.line.clone())).join(", ")
    }

    /// The trace of a task's first failure.
    pub fn trace(&self, ticket: &Ticket) -> Option<String> {
        self.collect(|entry| entry.trace.clone().filter(|_| entry.id == ticket.id()))
            .into_iter()
            .next()
    }

    /// The names of tasks, in the order in which they started.
    pub fn starts(&self) -> Vec<String> {
        self.collect(|entry| (entry.line == "started").then(|| entry.name.clone()))
    }

    /// Waits for an event of a task, and returns the process id of its isolate.
    pub fn await_event(&self, ticket: &Ticket, line: &str) -> u32 {
        let find = |entries: &[Entry]| {
            entries
                .iter()
                .rev()
                .find(|entry| entry.id == ticket.id() && entry.line == line)
                .map(|entry| entry.pid)
        };
        let entries = self.entries.lock().unwrap();
        let found = find(
            &self
                .grown
                .wait_timeout_while(entries, PATIENCE, |entries| find(entries).is_none())
                .unwrap()
                .0,
        );
        found.unwrap_or_else(|| panic!("no {line:?} in {:?}", self.of(ticket))).unwrap_or(0)
    }
}

impl Listener for History {
    fn interest(&self) -> Interest {
        Interest::default().with(EventKind::Phase).counts_only()
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let trace = match event {
            Event::Failure { trace: Some(trace), .. } if self.traces => {
                trace.text().ok().map(str::to_owned)
            }
            _ => None,
        };
        let (id, name, pid) = (compilation.id(), compilation.name().to_owned(), compilation.pid());
        self.entries.lock().unwrap().push(Entry { id, name, line: describe(event), pid, trace });
        self.grown.notify_all();
    }
}
