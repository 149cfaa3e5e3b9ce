//! How an isolate has ended, or is to end.

use isojit_channel::linux::process::{Exit, Output};
use isojit_protocol::{FailureKind, Violation};
use std::sync::OnceLock;

/// Why an isolate ends, which is also how its task fails.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Verdict {
    pub kind: FailureKind,
    pub reason: String,
}

impl Verdict {
    /// One of any kind.
    pub fn new(kind: FailureKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into() }
    }

    /// It has not given up a task that was cancelled.
    pub fn cancelled() -> Self {
        Self::new(FailureKind::Cancelled, "the task was cancelled, and the isolate had to be ended")
    }

    /// The owner is short of memory, for which the compiler is not to blame.
    pub fn no_memory_for(what: &str) -> Self {
        Self::new(FailureKind::OutOfMemory, format!("the host has no memory for {what}"))
    }
}

impl From<Violation> for Verdict {
    fn from(violation: Violation) -> Self {
        match violation.is_shortage() {
            true => Self::no_memory_for("what the compiler sent"),
            false => Self::new(FailureKind::Protocol, violation.to_string()),
        }
    }
}

/// What all of an owner's threads may know of an isolate's end.
pub struct Fate {
    /// `None` for a thread.
    pub output: Option<Output>,
    /// Set once its process has ended.
    pub exit: OnceLock<Exit>,
    verdict: OnceLock<Verdict>,
    file_limit: u64,
}

impl Fate {
    /// That of an isolate which has this limit on its files.
    pub fn new(output: Option<Output>, file_limit: u64) -> Self {
        Self { output, exit: OnceLock::new(), verdict: OnceLock::new(), file_limit }
    }

    /// Has its supervisor kill it, once that is woken. The first verdict stands.
    pub fn condemn(&self, verdict: Verdict) {
        self.verdict.get_or_init(|| verdict);
    }

    /// `None` unless it is condemned.
    #[inline]
    pub fn verdict(&self) -> Option<&Verdict> {
        self.verdict.get()
    }

    /// The end of what it has printed.
    pub fn output_tail(&self) -> Option<String> {
        self.output.as_ref().map(Output::tail)
    }

    fn how_it_ended(&self) -> String {
        self.exit.get().map_or("ended".into(), Exit::to_string)
    }

    /// How the task fails that it ran when it died. `who` is what to call it.
    pub fn cause_of_death(&self, who: &str) -> Verdict {
        let exit = self.exit.get();
        if let Some(verdict) = self.verdict() {
            // Its time can run out while it prints the backtrace of a crash.
            let crashed_first =
                verdict.kind == FailureKind::TimedOut && exit.is_some_and(|it| it.is_a_fault());
            if !crashed_first {
                return verdict.clone();
            }
        }
        if exit.is_some_and(|exit| exit.is_for_file_size()) {
            let reason = format!(
                "the isolate wrote a file past the limit of {} bytes, or past the host's own",
                self.file_limit
            );
            return Verdict::new(FailureKind::OutOfMemory, reason);
        }
        let kind = match exit {
            Some(Exit::OutOfMemory) => FailureKind::OutOfMemory,
            _ => FailureKind::Crashed,
        };
        Verdict::new(kind, format!("the {who} {}", self.how_it_ended()))
    }

    /// Why a dead isolate never came up.
    pub fn why_it_failed_to_start(&self) -> String {
        let cause = match self.verdict() {
            Some(verdict) => verdict.reason.clone(),
            None => format!("it {} before the handshake", self.how_it_ended()),
        };
        match self.output_tail().unwrap_or_default().trim_end() {
            "" => cause,
            output => format!("{cause}\nits output:\n{output}"),
        }
    }
}
