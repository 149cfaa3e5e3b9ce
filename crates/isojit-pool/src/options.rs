//! A pool's settings, which do not change once it has started.

use isojit::{Error, ErrorKind, LogLevel, Sandbox};
use isojit_protocol::Settings;
use isojit_protocol::pool::SETUP_LIMIT;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

const MOST_ISOLATES: usize = 256;
/// The most that hosts can ask for as their limit on a code file.
pub const FILE_LIMIT: u64 = 16 << 30;

pub type Logger = Box<dyn Fn(LogLevel, &str) + Send + Sync>;

pub struct Options {
    pub socket: PathBuf,
    pub isolates: usize,
    pub warm: usize,
    pub setup: Vec<u8>,
    pub waiting_hosts: usize,
    pub memory_limit: Option<u64>,
    pub recycle_tasks: Option<u64>,
    pub recycle_bytes: Option<u64>,
    pub time_slice: Duration,
    pub stall_limit: Duration,
    pub cancel_grace: Duration,
    pub start_timeout: Duration,
    pub idle_timeout: Duration,
    pub sandbox: Sandbox,
    pub sandbox_paths: Vec<PathBuf>,
    pub sandbox_variables: Vec<OsString>,
    pub users: Vec<u32>,
    pub adopts_orphans: bool,
    pub logger: Option<Logger>,
}

impl Options {
    pub fn new(socket: PathBuf) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            socket,
            isolates: cores.min(MOST_ISOLATES),
            warm: 0,
            setup: Vec::new(),
            waiting_hosts: 4096,
            memory_limit: None,
            recycle_tasks: None,
            recycle_bytes: None,
            time_slice: Duration::from_millis(10),
            stall_limit: Duration::from_secs(1),
            cancel_grace: Duration::from_millis(50),
            start_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(60),
            sandbox: Sandbox::Off,
            sandbox_paths: Vec::new(),
            sandbox_variables: Vec::new(),
            users: Vec::new(),
            adopts_orphans: false,
            logger: None,
        }
    }

    /// It also makes the paths absolute, since the process may change its working directory.
    pub fn validate(&mut self) -> Result<(), Error> {
        let invalid = |message: &str| Error::new(ErrorKind::InvalidArgument, message);
        let amounts = [self.memory_limit, self.recycle_tasks, self.recycle_bytes];
        for (holds, message) in [
            (
                (1..=MOST_ISOLATES).contains(&self.isolates),
                "the number of isolates must be from 1 to 256",
            ),
            (self.warm <= self.isolates, "a pool cannot keep more isolates warm than it has"),
            (self.waiting_hosts > 0, "the number of waiting hosts must not be 0"),
            (!amounts.contains(&Some(0)), "a memory limit or a recycling threshold must not be 0"),
            (
                !self.stall_limit.is_zero() && !self.start_timeout.is_zero(),
                "the stall limit and the start time-out must not be 0",
            ),
            (
                self.setup.len() as u64 <= SETUP_LIMIT,
                "the setup for a pool can have at most 16 MiB",
            ),
            (
                self.sandbox_paths.iter().all(|path| !path.as_os_str().as_bytes().contains(&0)),
                "a path for the sandbox has a zero byte",
            ),
        ] {
            holds.then_some(()).ok_or_else(|| invalid(message))?;
        }
        for path in self.sandbox_paths.iter_mut().chain([&mut self.socket]) {
            *path = std::path::absolute(&*path)
                .map_err(|error| invalid(&format!("cannot find {path:?}: {error}")))?;
        }
        Ok(())
    }

    /// What an isolate is started with. Each host brings its own for the rest.
    pub fn settings(&self) -> Settings {
        Settings {
            sandbox: u64::from(self.sandbox != Sandbox::Off)
                + u64::from(self.sandbox == Sandbox::Required),
            // Any host may have a cache.
            watches_reads: 1,
            memory_limit: self.memory_limit.unwrap_or(0),
            recycle_tasks: self.recycle_tasks.unwrap_or(0),
            // Memory that earlier tasks leaked must not fail a later one.
            recycle_bytes: self
                .recycle_bytes
                .or(self.memory_limit.map(|limit| limit / 4 * 3))
                .unwrap_or(0),
            ..Settings::default()
        }
    }

    pub fn warn(&self, message: &str) {
        self.log(LogLevel::Warning, message);
    }

    pub fn log(&self, level: LogLevel, message: &str) {
        match (&self.logger, level) {
            // The hook has reported the panic, and the pool must go on.
            (Some(logger), _) => drop(catch_unwind(AssertUnwindSafe(|| logger(level, message)))),
            (None, LogLevel::Info) => log::info!(target: "isojit", "{message}"),
            (None, _) => log::warn!(target: "isojit", "{message}"),
        }
    }
}
