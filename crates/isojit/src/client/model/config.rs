//! A client's settings, which do not change once it has started.

use super::event::Listener;
use super::kinds::LogLevel;
use super::status::Limits;
use crate::diagnostics::{DumpOptions, FailurePolicy};
use crate::{Error, ErrorKind, FailureAction, Fault, ProfileStore};
use isojit_protocol::Settings;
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
    pub isolates: usize,
    pub spare: bool,
    pub lazy: bool,
    pub manual: bool,
    pub setup: Vec<u8>,
    pub identity: Option<String>,
    pub queue_capacity: usize,
    pub message_limit: usize,
    pub spin: Duration,
    /// `None` until the host sets it: a thread isolate has no default deadline.
    pub deadline: Option<Option<Duration>>,
    pub memory_limit: Option<u64>,
    pub recycle_tasks: Option<u64>,
    pub recycle_bytes: Option<u64>,
    pub grace: Duration,
    pub start_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub injections: Vec<Injection>,
    pub profiles: Option<ProfileStore>,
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
            isolates: 1,
            spare: false,
            lazy: false,
            manual: false,
            setup: Vec::new(),
            identity: None,
            queue_capacity: 16_384,
            message_limit: 256 << 20,
            spin: Duration::from_micros(20),
            deadline: None,
            memory_limit: None,
            recycle_tasks: None,
            recycle_bytes: None,
            grace: Duration::from_secs(1),
            start_timeout: Duration::from_secs(30),
            idle_timeout: None,
            injections: Vec::new(),
            profiles: None,
            policy: FailurePolicy::default(),
            dumps: DumpOptions::default(),
            listeners: Vec::new(),
            logger: None,
            output: None,
        }
    }
}

const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);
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
        require(self.queue_capacity > 0, "the queue's capacity must not be 0")?;
        require(
            self.recycle_tasks != Some(0) && self.recycle_bytes != Some(0),
            "a recycling threshold must not be 0",
        )?;
        self.limits(None, None)?;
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
    pub fn limits(
        &self,
        deadline: Option<Option<Duration>>,
        memory: Option<Option<u64>>,
    ) -> Result<Limits, Error> {
        let deadline =
            deadline.or(self.deadline).unwrap_or(self.is_process.then_some(DEFAULT_DEADLINE));
        let memory = memory.unwrap_or(self.memory_limit);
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
        Ok(Limits { deadline, memory })
    }

    pub fn settings(&self) -> Settings {
        Settings {
            size: size_of::<Settings>() as u64,
            message_limit: self.message_limit as u64,
            spin_ns: self.spin.as_nanos().try_into().unwrap_or(u64::MAX),
            recycle_tasks: self.recycle_tasks.unwrap_or(0),
            // Memory that earlier tasks leaked must not fail a later one.
            recycle_bytes: self
                .recycle_bytes
                .or(self.memory_limit.map(|limit| limit / 4 * 3))
                .unwrap_or(0),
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
