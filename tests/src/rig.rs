//! A client that every test's end holds to the grammar and to releasing its handles.

use crate::{Grammar, History};
use isojit::{Client, ClientBuilder, Error, Failure, Shutdown, Task, Ticket};
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How long a test waits for what must happen before it calls that a hang.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A client with its history and its log.
pub struct Rig {
    /// The client.
    pub client: Arc<Client>,
    /// All that listeners heard.
    pub history: Arc<History>,
    grammar: Arc<Grammar>,
    log: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    /// Starts a client.
    pub fn start(builder: ClientBuilder) -> Self {
        Self::start_with(builder, false)
    }

    /// Starts a client whose history has failures' traces.
    pub fn tracing(builder: ClientBuilder) -> Self {
        Self::start_with(builder, true)
    }

    fn start_with(builder: ClientBuilder, traces: bool) -> Self {
        let (history, grammar) = (Arc::new(History::new(traces)), Arc::<Grammar>::default());
        let log = Arc::<Mutex<Vec<String>>>::default();
        let sink = log.clone();
        let builder = builder.log(move |_, message| sink.lock().unwrap().push(message.into()));
        let client = builder.listener(grammar.clone()).listener(history.clone()).start().unwrap();
        Self { client: client.into(), history, grammar, log }
    }

    /// Submits a script, named after itself.
    pub fn go(&self, script: &str) -> Ticket {
        self.client.submit(Task::new(script, script)).unwrap()
    }

    /// Runs a script that must succeed, and returns its code.
    pub fn run(&self, script: &str) -> String {
        text(&self.go(script))
    }

    /// The library's messages so far.
    pub fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }
}

impl Deref for Rig {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.client.shutdown(Shutdown::Cancel).unwrap();
            assert_eq!(self.grammar.violations(), [""; 0]);
            assert_eq!(self.grammar.unfinished(), 0, "tasks without a last event");
            assert_eq!(self.client.stats().live_handles, 0, "handles outlived their tasks");
        }
    }
}

/// Waits for a task that must succeed, and returns its code.
#[track_caller]
pub fn text(ticket: &Ticket) -> String {
    String::from_utf8(ticket.wait_timeout(PATIENCE).unwrap().to_vec()).unwrap()
}

/// Waits for a task that must start and fail.
#[track_caller]
pub fn failure(ticket: &Ticket) -> Failure {
    let error: Error = ticket.wait_timeout(PATIENCE).unwrap_err();
    error.failure().unwrap_or_else(|| panic!("{error:?} is no failure")).clone()
}

/// Waits for a condition that nothing signals.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never held");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Whether a process has ended, even if nobody has reaped it.
pub fn is_gone(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

/// Holds a script in its isolate, without holding a dispatcher, until it is opened.
pub struct Gate(tempfile::TempDir);

impl Default for Gate {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Gate {
    /// A script's step that waits here.
    pub fn step(&self) -> String {
        format!("await {}", self.0.path().join("open").display())
    }

    /// Submits a task that waits here, and returns once it has started.
    pub fn hold(&self, rig: &Rig) -> Ticket {
        let ticket = rig.submit(Task::new("gate", self.step())).unwrap();
        rig.history.await_event(&ticket, "started");
        ticket
    }

    /// Lets scripts pass from now on.
    pub fn open(&self) {
        std::fs::write(self.0.path().join("open"), "").unwrap();
    }
}
