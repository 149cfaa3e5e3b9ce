//! A client's settings, which do not change once it has started.

use super::event::Listener;
use super::kinds::LogLevel;
use crate::diagnostics::{DumpOptions, FailurePolicy};
use crate::{Error, FailureAction, Fault, ProfileStore};
use isojit_dump::Destination;
use isojit_process::IsolateSpec;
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
    pub spec: IsolateSpec,
    pub isolates: usize,
    pub spare: bool,
    pub lazy: bool,
    pub manual: bool,
    pub identity: Option<String>,
    pub queue_capacity: usize,
    pub idle_timeout: Option<Duration>,
    pub injections: Vec<Injection>,
    pub profiles: Option<ProfileStore>,
    pub policy: FailurePolicy,
    pub dumps: DumpOptions,
    pub listeners: Vec<Box<dyn Listener>>,
    pub logger: Option<Logger>,
    pub output: Option<OutputSink>,
}

const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);
const MOST_ISOLATES: usize = 256;

fn require(holds: bool, message: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::invalid(message)) }
}

impl Config {
    /// The defaults. A thread isolate has no deadline, as it could not be held to one.
    pub fn new(is_process: bool) -> Self {
        let mut spec = IsolateSpec { is_process, ..IsolateSpec::default() };
        spec.limits.deadline = is_process.then_some(DEFAULT_DEADLINE);
        Self {
            spec,
            isolates: 1,
            spare: false,
            lazy: false,
            manual: false,
            identity: None,
            queue_capacity: 16_384,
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

    /// Checks it. It also makes its paths absolute, since the host may change its working directory.
    pub fn settle(&mut self) -> Result<(), Error> {
        require(
            (1..=MOST_ISOLATES).contains(&self.isolates),
            "the number of isolates must be from 1 to 256",
        )?;
        require(self.queue_capacity > 0, "the queue's capacity must not be 0")?;
        self.spec.settle().map_err(Error::invalid)?;
        let IsolateSpec { is_process, limits, .. } = self.spec;
        require(
            is_process || self.output.is_none(),
            "a thread isolate's output cannot be captured",
        )?;
        for Injection { fault, .. } in &self.injections {
            let survivable =
                matches!(fault, Fault::Bailout | Fault::PermanentBailout | Fault::Panic);
            require(
                is_process || survivable,
                &format!("a thread isolate cannot survive the fault '{fault}'"),
            )?;
            require(
                *fault != Fault::Oom || limits.memory.is_some(),
                "the fault 'oom' needs a memory limit",
            )?;
        }
        self.pin_paths()
    }

    fn pin_paths(&mut self) -> Result<(), Error> {
        let bundles =
            (self.policy.action == FailureAction::Diagnose).then_some(&mut self.policy.directory);
        let dumps = self.dumps.sinks.iter_mut().filter_map(|(destination, _)| match destination {
            Destination::Directory(path) => Some(path),
            Destination::Listener(_) => None,
        });
        for path in dumps.chain(bundles).filter(|it| it.is_relative()) {
            *path = std::path::absolute(PathBuf::from(".").join(&*path))
                .map_err(|error| Error::io(format_args!("find {path:?}"), error))?;
        }
        Ok(())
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
