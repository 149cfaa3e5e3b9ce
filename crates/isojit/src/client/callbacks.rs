//! Running the host's code. Only dispatch comes here, and it holds no lock that the API takes.

use super::compilation::Run;
use super::config::Config;
use super::remote::Lazy;
use super::work::Work;
use super::{Code, Compilation, Event, Refusal};
use crate::terms::named_enum;
use crate::{Error, ErrorKind, panic_message};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

named_enum! {
    /// How much a message of the library matters.
    LogLevel {
        /// Something of the host's own went wrong, such as a listener.
        Error = 1, "error";
        /// Something was contained, such as a crash or a failed start.
        Warning = 2, "warning";
    }
}

thread_local! {
    static DISPATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `dispatch` with this thread marked, so that callbacks cannot wait for themselves.
pub(super) fn dispatching<T>(dispatch: impl FnOnce() -> T) -> T {
    let before = DISPATCHING.replace(true);
    let result = dispatch();
    DISPATCHING.set(before);
    result
}

pub(super) fn refuse_in_callback(call: &str) -> Result<(), Error> {
    match DISPATCHING.get() {
        true => Err(Error::new(
            ErrorKind::InCallback,
            format!("{call} cannot be called inside a callback"),
        )),
        false => Ok(()),
    }
}

impl Config {
    #[inline]
    pub fn guard<T>(&self, who: &str, call: impl FnOnce() -> T) -> Option<T> {
        let panicked = |payload: Box<_>| {
            self.log(LogLevel::Error, &format!("{who} panicked: {}", panic_message(&*payload)))
        };
        catch_unwind(AssertUnwindSafe(call)).map_err(panicked).ok()
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        warnings.into_iter().for_each(|warning| self.log(LogLevel::Warning, &warning));
    }

    pub fn log(&self, level: LogLevel, message: &str) {
        // A logger that panics has nowhere to be logged.
        let _ = catch_unwind(AssertUnwindSafe(|| match (&self.logger, level) {
            (Some(logger), _) => logger(level, message),
            (None, LogLevel::Error) => log::error!(target: "isojit", "{message}"),
            (None, LogLevel::Warning) => log::warn!(target: "isojit", "{message}"),
        }));
    }
}

impl Work {
    /// Delivers `queued`, unless that is done. If another thread is at it, waits for that.
    pub fn announce(&self, config: &Config) {
        self.announced.call_once(|| {
            let run = Run::unrecorded(1, self.queued_at);
            let compilation =
                Compilation { config, work: self, run: &run, place: None, time: self.queued_at };
            compilation.deliver(&Event::Queued { queue_length: self.queue_length }, None);
        });
    }
}

impl Compilation<'_> {
    #[inline(always)]
    pub(super) fn deliver(&self, event: &Event<'_>, lazy: Option<&dyn Lazy>) {
        let kind = event.kind();
        let listeners = self.config.listeners.iter().chain(&self.work.listeners);
        for (listener, interest) in listeners.zip(&self.work.interests) {
            if interest.covers(kind) {
                if let Some(lazy) = lazy {
                    lazy.allow(interest.details);
                }
                self.config.guard("a listener", || listener.on_event(self, event));
            }
        }
    }

    pub(super) fn ask_compilable(&self, kind: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        let Some(compilable) = &self.work.compilable else { return Err(Refusal::unanswered(kind)) };
        let answer =
            self.config.guard("a compilable's query", || compilable.query(self, kind, question));
        answer.unwrap_or_else(|| Err(Refusal::permanent("the runtime panicked in a query")))
    }

    pub(super) fn install(&self, code: &Code) -> Result<(), Refusal> {
        let Some(compilable) = &self.work.compilable else { return Ok(()) };
        let installed =
            self.config.guard("a compilable's install", || compilable.install(self, code));
        installed.unwrap_or_else(|| Err(Refusal::permanent("the runtime panicked in install")))
    }
}
