//! A pool's options.

use crate::options::{Logger, Options};
use crate::pool::Pool;
use isojit::{Error, Isolate, LogLevel, Sandbox};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// Configures a [`Pool`]. Options that cannot work are an error of [`start`](Self::start).
#[must_use]
pub struct PoolBuilder {
    isolate: Isolate,
    options: Options,
    logger: Logger,
}

fn to_log_crate(level: LogLevel, message: &str) {
    match level {
        LogLevel::Info => log::info!(target: "isojit", "{message}"),
        _ => log::warn!(target: "isojit", "{message}"),
    }
}

impl Pool {
    /// Begins to configure a pool that listens at `socket`, and whose compilers run in `isolate`.
    /// That must be a process.
    pub fn builder(socket: impl Into<PathBuf>, isolate: Isolate) -> PoolBuilder {
        PoolBuilder {
            isolate,
            options: Options::new(socket.into()),
            logger: Box::new(to_log_crate),
        }
    }
}

impl PoolBuilder {
    /// The most isolates at once, from 1 to 256. The default is the number of cores.
    pub fn isolates(mut self, count: usize) -> Self {
        self.options.isolates = count;
        self
    }

    /// So many isolates are started at once, and stay however idle the pool is. The default is 0.
    pub fn warm(mut self, count: usize) -> Self {
        self.options.warm = count;
        self
    }

    /// The [setup](isojit::ClientBuilder::setup) of the first warm isolates. Later ones have that of
    /// the latest host.
    pub fn setup(mut self, setup: impl Into<Vec<u8>>) -> Self {
        self.options.spec.setup = setup.into().into();
        self
    }

    /// The most hosts that may wait for an isolate. Further ones are refused. The default is 4,096.
    pub fn waiting_hosts(mut self, count: usize) -> Self {
        self.options.waiting_hosts = count;
        self
    }

    /// The memory at which an isolate is killed, whatever its host allows. By default there is no limit.
    pub fn memory_limit(mut self, bytes: impl Into<Option<u64>>) -> Self {
        self.options.spec.limits.memory = bytes.into();
        self
    }

    /// Replaces an isolate after this many tasks, of all hosts together.
    pub fn recycle_after_tasks(mut self, tasks: u64) -> Self {
        self.options.spec.recycle_tasks = Some(tasks);
        self
    }

    /// Replaces an isolate that holds more than this between tasks. The default is three quarters of
    /// the memory limit.
    pub fn recycle_above_memory(mut self, bytes: u64) -> Self {
        self.options.spec.recycle_bytes = Some(bytes);
        self
    }

    /// While others wait, a host begins no task once it has had its isolate for this long. The default
    /// is 10 ms.
    pub fn time_slice(mut self, time: Duration) -> Self {
        self.options.time_slice = time;
        self
    }

    /// While others wait, a host loses its isolate once it has been stopped for this long, or has left
    /// the compiler waiting. Its task ends as a temporary bailout. The default is 1 s.
    pub fn stall_limit(mut self, time: Duration) -> Self {
        self.options.stall_limit = time;
        self
    }

    /// How long a compiler gets to give up the task of a host that has gone, before it is killed. The
    /// default is 50 ms.
    pub fn cancel_grace(mut self, time: Duration) -> Self {
        self.options.spec.cancel_grace = Some(time);
        self
    }

    /// How long an isolate gets to start and make its compiler. The default is 30 s.
    pub fn start_timeout(mut self, time: Duration) -> Self {
        self.options.spec.start_timeout = time;
        self
    }

    /// An isolate exits after this long without a host, unless it is kept warm. The default is 60 s.
    pub fn idle_timeout(mut self, time: Duration) -> Self {
        self.options.idle_timeout = time;
        self
    }

    /// As [for a client](isojit::ClientBuilder::sandbox). The default is [`Sandbox::Off`].
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.options.spec.sandbox = sandbox;
        self
    }

    /// Lets a confined compiler read this file, or all that is in this folder. It may be repeated.
    pub fn sandbox_read(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.spec.sandbox_paths.push(path.into());
        self
    }

    /// Passes this variable of the process's on to a confined isolate. It may be repeated.
    pub fn sandbox_env(mut self, name: impl Into<OsString>) -> Self {
        self.options.spec.listed_variables.push(name.into());
        self
    }

    /// Lets hosts of this user connect, besides those of the pool's own. It may be repeated. Hosts share
    /// compilers, so they must trust each other.
    pub fn allow_user(mut self, user: u32) -> Self {
        self.options.users.push(user);
        self
    }

    /// Has this process adopt what its isolates leave behind, so that no process further up gets it.
    /// The pool then reaps **every** child of the process, so it suits a process that has no others.
    pub fn adopt_orphans(mut self, adopts: bool) -> Self {
        self.options.adopts_orphans = adopts;
        self
    }

    /// Takes the pool's messages, which otherwise go to the `log` crate. It runs on a thread of its own. While
    /// it is 1,024 messages behind, further ones are dropped and [counted](crate::PoolStatus::log_lines_dropped).
    pub fn log(mut self, logger: impl Fn(LogLevel, &str) + Send + Sync + 'static) -> Self {
        self.logger = Box::new(logger);
        self
    }

    /// Takes the socket, and starts the pool's thread. Hosts can connect once this has returned.
    ///
    /// A socket that a dead pool has left is replaced. One at which a process listens is an error.
    pub fn start(mut self) -> Result<Pool, Error> {
        self.options.settle()?;
        Pool::start(self.isolate, self.options, self.logger)
    }
}
