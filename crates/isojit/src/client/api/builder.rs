//! A client's options.

use super::client::Client;
use super::isolate::Isolate;
use crate::client::cache::CacheStage;
use crate::client::model::{Config, Injection, Listener, LogLevel};
use crate::{Cache, Error, FailureAction, Fault, Sandbox};
use isojit_dump::{Destination, DumpFormat};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// Configures a [`Client`]. Options that cannot work together are an error of [`start`](Self::start).
#[must_use]
pub struct ClientBuilder {
    isolate: Isolate,
    config: Config,
    cache: Option<Cache>,
}

impl ClientBuilder {
    pub(super) fn new(isolate: Isolate) -> Self {
        Self { config: Config::new(isolate.is_process()), isolate, cache: None }
    }

    /// Configuration bytes, from which each fresh isolate makes its compiler.
    pub fn setup(mut self, setup: impl Into<Vec<u8>>) -> Self {
        self.config.spec.setup = setup.into().into();
        self
    }

    /// The [identity](crate::Compiler::identity) that isolates must have. By default, the first one's.
    pub fn identity(mut self, identity: impl Into<String>) -> Self {
        self.config.identity = Some(identity.into());
        self
    }

    /// How many compilations can run at once, from 1 (the default) to 256.
    pub fn isolates(mut self, count: usize) -> Self {
        self.config.isolates = count;
        self
    }

    /// Adds a listener for every task. Listeners run in the order in which they were added.
    pub fn listener(mut self, listener: impl Listener + 'static) -> Self {
        self.config.listeners.push(Box::new(listener));
        self
    }

    /// Takes the library's messages, which otherwise go to the `log` crate.
    pub fn log(mut self, logger: impl Fn(LogLevel, &str) + Send + Sync + 'static) -> Self {
        self.config.logger = Some(Box::new(logger));
        self
    }

    /// Passes on what isolates print. If `sink` falls 4 MiB behind, output is dropped and
    /// [counted](crate::ClientStats::output_dropped), so that nothing blocks.
    pub fn output(mut self, sink: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        self.config.output = Some(Box::new(sink));
        self
    }

    /// How many tasks may wait. The default is 16,384.
    pub fn queue_capacity(mut self, tasks: usize) -> Self {
        self.config.queue_capacity = tasks;
        self
    }

    /// The most bytes in a request, an answer, a lazy value or code. The default is 256 MiB.
    pub fn message_limit(mut self, bytes: usize) -> Self {
        self.config.spec.message_limit = bytes;
        self
    }

    /// How long a side spins for the other before it sleeps. The default is 20 µs; zero never spins.
    /// While cores are free, the wait for a busy peer's next task or call is 16 times as long, up to 320 µs.
    pub fn spin(mut self, time: Duration) -> Self {
        self.config.spec.spin = time;
        self
    }

    /// How long a compilation may run. The default is 60 s. Time in the queue, and time spent
    /// waiting for the runtime, do not count.
    pub fn deadline(mut self, deadline: impl Into<Option<Duration>>) -> Self {
        self.config.spec.limits.deadline = deadline.into();
        self
    }

    /// How much CPU time a compilation may use, over all of the isolate's threads. Unlike the
    /// deadline, it means the same on a busy machine. By default there is no limit.
    pub fn cpu_limit(mut self, time: impl Into<Option<Duration>>) -> Self {
        self.config.spec.limits.cpu = time.into();
        self
    }

    /// The most bytes in a [code file](crate::code_file), or in any other file that an isolate
    /// writes. One that writes more is killed. The default is 16 GiB.
    pub fn code_file_limit(mut self, bytes: u64) -> Self {
        self.config.spec.code_file_limit = bytes;
        self
    }

    /// The memory at which a compiling isolate is killed. It counts the pages that the isolate has
    /// written, and not its libraries' code. By default there is no limit.
    pub fn memory_limit(mut self, bytes: impl Into<Option<u64>>) -> Self {
        self.config.spec.limits.memory = bytes.into();
        self
    }

    /// Replaces an isolate after this many tasks.
    pub fn recycle_after_tasks(mut self, tasks: u64) -> Self {
        self.config.spec.recycle_tasks = Some(tasks);
        self
    }

    /// Replaces an isolate that holds more than this between tasks. The default is three
    /// quarters of the memory limit.
    pub fn recycle_above_memory(mut self, bytes: u64) -> Self {
        self.config.spec.recycle_bytes = Some(bytes);
        self
    }

    /// How long an isolate gets to heed a cancel, or to exit, before it is killed. The default is 1 s.
    pub fn grace(mut self, time: Duration) -> Self {
        self.config.spec.grace = time;
        self
    }

    /// Sets the time to heed a cancel apart from the [time to exit](Self::grace). With zero, every
    /// cancel is [`Ticket::cancel_now`](crate::Ticket::cancel_now).
    pub fn cancel_grace(mut self, time: Duration) -> Self {
        self.config.spec.cancel_grace = Some(time);
        self
    }

    /// Has each isolate confine itself once its compiler is made. It then cannot open or change
    /// files, reach a socket, run a program or touch another process, and such a call returns an
    /// error. It does not get the host's environment. The default is [`Sandbox::Off`].
    ///
    /// A subverted compiler can still return bad code.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.config.spec.sandbox = sandbox;
        self
    }

    /// Lets a confined compiler read this file, or all that is in this folder. It may be repeated.
    pub fn sandbox_read(mut self, path: impl Into<PathBuf>) -> Self {
        self.config.spec.sandbox_paths.push(path.into());
        self
    }

    /// Passes this variable of the host's on to an isolate that is confined or has a cache. It may be repeated.
    pub fn sandbox_env(mut self, name: impl Into<OsString>) -> Self {
        self.config.spec.listed_variables.push(name.into());
        self
    }

    /// How long an isolate gets to start and make its compiler. The default is 30 s.
    pub fn start_timeout(mut self, time: Duration) -> Self {
        self.config.spec.start_timeout = time;
        self
    }

    /// Keeps one more isolate ready, so that a crash costs no start-up.
    pub fn spare(mut self, spare: bool) -> Self {
        self.config.spare = spare;
        self
    }

    /// Starts isolates only at the first task.
    pub fn lazy_start(mut self, lazy: bool) -> Self {
        self.config.lazy = lazy;
        self
    }

    /// Lets isolates exit after this long without a task. The next task starts them again.
    pub fn idle_timeout(mut self, time: Duration) -> Self {
        self.config.idle_timeout = Some(time);
        self
    }

    /// Runs callbacks only inside the host's own calls of [`Client::poll`], [`Client::shutdown`]
    /// and [`Ticket::wait`](crate::Ticket::wait). [`Client::descriptor`] tells an event loop when.
    pub fn manual_dispatch(mut self, manual: bool) -> Self {
        self.config.manual = manual;
        self
    }

    /// Adds to each ticket's [`Summary`](crate::Summary) what takes time to find out: CPU time, peak
    /// memory, time by phase, and the backtrace of an error. It is off by default.
    pub fn detailed_summaries(mut self, detailed: bool) -> Self {
        self.config.spec.measures_costs = detailed;
        self
    }

    /// Has the isolate really commit `fault` just after the front-end tier event of tasks called
    /// `name`, or of all if that is `*`. With `once`, second attempts are spared.
    pub fn crash_at(mut self, name: impl Into<String>, fault: Fault, once: bool) -> Self {
        self.config.injections.push(Injection { name: name.into(), fault, once });
        self
    }

    /// Keeps outcomes in `cache`, and takes them from there instead of compiling. Isolates then start
    /// [lazily](Self::lazy_start), at the first miss.
    pub fn cache(mut self, cache: Cache) -> Self {
        self.cache = Some(cache);
        self
    }

    /// Lets compilers read the profiles in `store`.
    pub fn profiles(mut self, store: &crate::ProfileStore) -> Self {
        self.config.profiles = Some(store.clone());
        self
    }

    /// What to do about a failure that is not a bailout. The default is [`FailureAction::Print`].
    pub fn on_failure(mut self, action: FailureAction) -> Self {
        self.config.policy.action = action;
        self
    }

    /// Selects [`FailureAction::Diagnose`], with bundles in `directory` instead of `isojit-diagnostics`.
    pub fn diagnostics(mut self, directory: impl Into<PathBuf>) -> Self {
        self.config.policy.directory = directory.into();
        self.on_failure(FailureAction::Diagnose)
    }

    /// After this many failures the action steps down: diagnose to print, and print to silent. The default is 8.
    pub fn problem_limit(mut self, problems: u64) -> Self {
        self.config.policy.problem_limit = problems;
        self
    }

    /// The most bytes in one bundle. The default is 256 MiB.
    pub fn bundle_limit(mut self, bytes: u64) -> Self {
        self.config.policy.bundle_limit = bytes;
        self
    }

    /// Dumps graphs to new files in `directory`, one an isolate. It may be repeated.
    pub fn dump(mut self, directory: impl Into<PathBuf>, format: DumpFormat) -> Self {
        self.config.dumps.sinks.push((Destination::Directory(directory.into()), format));
        self
    }

    /// Dumps graphs to a TCP listener at `HOST:PORT`, with a connection an isolate. An empty address is
    /// the viewer's usual one on this machine: port 2343 for Salver, and 4445 for BGV. It may be repeated.
    pub fn dump_to(mut self, address: impl Into<String>, format: DumpFormat) -> Self {
        self.config.dumps.sinks.push((Destination::Listener(address.into()), format));
        self
    }

    /// Dumps only tasks whose names match `glob`, in which `*` is any text and `?` any character.
    pub fn dump_filter(mut self, glob: &str) -> Self {
        self.config.dumps.filter = Some(wildmatch::WildMatch::new(glob));
        self
    }

    pub(super) fn is_process(&self) -> bool {
        self.config.spec.is_process
    }

    /// Starts the client and, unless they start lazily, waits until its isolates are ready.
    pub fn start(self) -> Result<Client, Error> {
        let Self { isolate, mut config, cache } = self;
        let places = isolate.0?;
        if let Some(cache) = &cache {
            CacheStage::prepare(cache, &mut config)?;
        }
        config.settle()?;
        Client::start(places, config, cache)
    }
}
