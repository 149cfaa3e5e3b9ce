//! A client's settings, which do not change once it has started.

use super::event::Listener;
use super::kinds::LogLevel;
use super::status::{Limits, OwnLimits};
use crate::diagnostics::{DumpOptions, FailurePolicy};
use crate::{Cache, Error, ErrorKind, FailureAction, Fault, ProfileStore, Sandbox};
use isojit_cache::SEARCH_PATHS;
use isojit_dump::Destination;
use isojit_protocol::Settings;
use isojit_protocol::handshake::IDENTITY_LIMIT;
use isojit_protocol::pool::SETUP_LIMIT;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) type Logger = Box<dyn Fn(LogLevel, &str) + Send + Sync>;
pub(crate) type OutputSink = Box<dyn Fn(&[u8]) + Send + Sync>;

pub(crate) struct Injection {
    pub name: String,
    pub fault: Fault,
    pub once: bool,
}

pub(crate) struct Config {
    pub is_process: bool,
    pub has_pool: bool,
    /// It is a worker's, and its tasks are forwarded.
    pub forwards: bool,
    pub isolates: usize,
    pub spare: bool,
    pub lazy: bool,
    pub manual: bool,
    pub detailed_summaries: bool,
    pub setup: Vec<u8>,
    pub identity: Option<String>,
    pub queue_capacity: usize,
    pub message_limit: usize,
    pub spin: Duration,
    /// `None` until the host sets it: a thread isolate has no default deadline.
    pub deadline: Option<Option<Duration>>,
    pub cpu_limit: Option<Duration>,
    pub memory_limit: Option<u64>,
    pub code_file_limit: u64,
    pub recycle_tasks: Option<u64>,
    pub recycle_bytes: Option<u64>,
    pub grace: Duration,
    pub cancel_grace: Option<Duration>,
    pub sandbox: Sandbox,
    pub sandbox_paths: Vec<PathBuf>,
    pub sandbox_variables: Vec<OsString>,
    pub start_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub injections: Vec<Injection>,
    pub profiles: Option<ProfileStore>,
    pub cache: Option<Cache>,
    pub policy: FailurePolicy,
    pub dumps: DumpOptions,
    pub listeners: Vec<Box<dyn Listener>>,
    pub logger: Option<Logger>,
    pub output: Option<OutputSink>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            is_process: true,
            has_pool: false,
            forwards: false,
            isolates: 1,
            spare: false,
            lazy: false,
            manual: false,
            detailed_summaries: false,
            setup: Vec::new(),
            identity: None,
            queue_capacity: 16_384,
            message_limit: 256 << 20,
            spin: Duration::from_micros(20),
            deadline: None,
            cpu_limit: None,
            memory_limit: None,
            code_file_limit: DEFAULT_CODE_FILE_LIMIT,
            recycle_tasks: None,
            recycle_bytes: None,
            grace: Duration::from_secs(1),
            cancel_grace: None,
            sandbox: Sandbox::Off,
            sandbox_paths: Vec::new(),
            sandbox_variables: Vec::new(),
            start_timeout: Duration::from_secs(30),
            idle_timeout: None,
            injections: Vec::new(),
            profiles: None,
            cache: None,
            policy: FailurePolicy::default(),
            dumps: DumpOptions::default(),
            listeners: Vec::new(),
            logger: None,
            output: None,
        }
    }
}

const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);
const DEFAULT_CODE_FILE_LIMIT: u64 = 16 << 30;
const MOST_ISOLATES: usize = 256;

fn require(holds: bool, message: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::InvalidArgument, message)) }
}

impl Config {
    pub fn validate(&self) -> Result<(), Error> {
        require(
            (1..=MOST_ISOLATES).contains(&self.isolates),
            "the number of isolates must be from 1 to 256",
        )?;
        require(
            !self.has_pool || self.setup.len() as u64 <= SETUP_LIMIT,
            "the setup for a pool can have at most 16 MiB",
        )?;
        require(
            !self.has_pool || self.identity.as_ref().is_none_or(|it| it.len() <= IDENTITY_LIMIT),
            "no isolate has an identity of more than 1,024 bytes",
        )?;
        require(
            self.cache.as_ref().is_none_or(|cache| cache.size >= 64 << 10),
            "a cache's size must be at least 64 KiB",
        )?;
        require(self.queue_capacity > 0, "the queue's capacity must not be 0")?;
        require(
            self.recycle_tasks != Some(0) && self.recycle_bytes != Some(0),
            "a recycling threshold must not be 0",
        )?;
        self.limits(OwnLimits::default())?;
        require(
            self.is_process || self.code_file_limit == DEFAULT_CODE_FILE_LIMIT,
            "a thread isolate cannot enforce a limit on the code file",
        )?;
        require(
            self.is_process || self.sandbox == Sandbox::Off,
            "a thread isolate cannot be confined",
        )?;
        require(
            self.sandbox_paths.iter().all(|path| !path.as_os_str().as_bytes().contains(&0)),
            "a path for the sandbox has a zero byte",
        )?;
        require(
            self.is_process || self.recycle_bytes.is_none(),
            "a thread isolate cannot be recycled by memory",
        )?;
        require(
            self.is_process || self.output.is_none(),
            "a thread isolate's output cannot be captured",
        )?;
        for Injection { fault, .. } in &self.injections {
            let survivable =
                matches!(fault, Fault::Bailout | Fault::PermanentBailout | Fault::Panic);
            require(
                self.is_process || survivable,
                &format!("a thread isolate cannot survive the fault '{fault}'"),
            )?;
            require(
                *fault != Fault::Oom || self.memory_limit.is_some(),
                "the fault 'oom' needs a memory limit",
            )?;
        }
        Ok(())
    }

    /// The limits of a task that asks for these.
    pub fn limits(&self, OwnLimits { deadline, cpu, memory }: OwnLimits) -> Result<Limits, Error> {
        let deadline =
            deadline.or(self.deadline).unwrap_or(self.is_process.then_some(DEFAULT_DEADLINE));
        let (cpu, memory) = (cpu.unwrap_or(self.cpu_limit), memory.unwrap_or(self.memory_limit));
        require(
            self.is_process || cpu.is_none(),
            "a thread isolate cannot enforce a limit on CPU time",
        )?;
        require(cpu != Some(Duration::ZERO), "a limit on CPU time must not be 0")?;
        require(
            self.is_process || deadline.is_none(),
            "a thread isolate cannot enforce a deadline",
        )?;
        require(
            self.is_process || memory.is_none(),
            "a thread isolate cannot enforce a memory limit",
        )?;
        require(
            deadline != Some(Duration::ZERO) && memory != Some(0),
            "a deadline or a memory limit must not be 0",
        )?;
        Ok(Limits { deadline, cpu, memory })
    }

    /// Makes its paths absolute, since the host may change its working directory.
    pub fn pin_paths(&mut self) -> Result<(), Error> {
        let bundles =
            (self.policy.action == FailureAction::Diagnose).then_some(&mut self.policy.directory);
        let dumps = self.dumps.sinks.iter_mut().filter_map(|(destination, _)| match destination {
            Destination::Directory(path) => Some(path),
            Destination::Listener(_) => None,
        });
        for path in
            dumps.chain(bundles).chain(&mut self.sandbox_paths).filter(|it| it.is_relative())
        {
            *path = std::path::absolute(PathBuf::from(".").join(&*path))
                .map_err(|error| Error::io(format_args!("find {path:?}"), error))?;
        }
        Ok(())
    }

    pub fn cancel_grace(&self) -> Duration {
        self.cancel_grace.unwrap_or(self.grace)
    }

    /// The host's variables that an isolate gets, or `None` for all. A cache's key covers them, and so
    /// must be spared those that differ from run to run.
    pub fn inherited_variables(&self) -> Option<Vec<OsString>> {
        let listed = self.sandbox_variables.iter().cloned();
        match (self.sandbox, &self.cache) {
            (Sandbox::Off, None) => None,
            (Sandbox::Off, Some(_)) => Some(listed.chain(SEARCH_PATHS.map(Into::into)).collect()),
            _ => Some(listed.collect()),
        }
    }

    /// What an isolate finds after the shared memory.
    pub fn greeting(&self) -> Vec<u8> {
        self.settings().greeting(&self.sandbox_paths, &self.setup)
    }

    pub fn settings(&self) -> Settings {
        Settings {
            // Any host of a worker may have a cache.
            watches_reads: (self.forwards || self.cache.as_ref().is_some_and(Cache::watches_reads))
                .into(),
            sandbox: u64::from(self.sandbox != Sandbox::Off)
                + u64::from(self.sandbox == Sandbox::Required),
            file_limit: self.code_file_limit,
            costs: self.detailed_summaries.into(),
            message_limit: self.message_limit as u64,
            spin_ns: self.spin.as_nanos().try_into().unwrap_or(u64::MAX),
            recycle_tasks: self.recycle_tasks.unwrap_or(0),
            // Memory that earlier tasks leaked must not fail a later one.
            recycle_bytes: self
                .recycle_bytes
                .or(self.memory_limit.map(|limit| limit / 4 * 3))
                .unwrap_or(0),
            ..Settings::default()
        }
    }

    /// Whether first attempts are recorded, in case they fail.
    pub fn records(&self) -> bool {
        self.policy.action == FailureAction::Diagnose && self.dumps.sinks.is_empty()
    }

    pub fn fault_for(&self, name: &str, attempt: u32) -> Option<Fault> {
        let fits = |rule: &&Injection| {
            (rule.name == "*" || rule.name == name) && (attempt == 1 || !rule.once)
        };
        self.injections.iter().find(fits).map(|rule| rule.fault)
    }
}
