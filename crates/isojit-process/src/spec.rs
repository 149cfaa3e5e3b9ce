//! The one description of an isolate. Builders and command lines fill it in.

use isojit_protocol::{Sandbox, Settings};
use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// What one task may use. `None` is no limit.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the builders document them")]
pub struct Limits {
    pub deadline: Option<Duration>,
    pub cpu: Option<Duration>,
    pub memory: Option<u64>,
}

/// What a task asks for in place of its owner's limits. `None` leaves the owner's.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs, reason = "the builders document them")]
pub struct OwnLimits {
    pub deadline: Option<Option<Duration>>,
    pub cpu: Option<Option<Duration>>,
    pub memory: Option<Option<u64>>,
}

/// How an isolate starts, and what limits it.
#[derive(Clone)]
#[allow(missing_docs, reason = "the builders document those that users set")]
pub struct IsolateSpec {
    /// Otherwise it is a thread, which can be neither measured nor killed.
    pub is_process: bool,
    pub setup: Arc<[u8]>,
    pub sandbox: Sandbox,
    pub sandbox_paths: Vec<PathBuf>,
    /// The owner's variables that it gets where it does not get all.
    pub listed_variables: Vec<OsString>,
    /// If set, even without the sandbox it gets only these and the listed ones.
    pub only_variables: Option<&'static [&'static str]>,
    /// It notes which files it reads.
    pub watches_reads: bool,
    /// It tells what each task has cost.
    pub measures_costs: bool,
    pub spin: Duration,
    pub message_limit: usize,
    pub code_file_limit: u64,
    pub limits: Limits,
    /// What a failure calls the memory limit.
    pub limit_name: &'static str,
    pub recycle_tasks: Option<u64>,
    pub recycle_bytes: Option<u64>,
    pub start_timeout: Duration,
    /// The time to exit.
    pub grace: Duration,
    /// The time to heed a cancel, if that is not the grace.
    pub cancel_grace: Option<Duration>,
}

/// A setting that cannot work.
#[derive(Debug)]
pub enum BadSpec {
    /// With the setting's name.
    Zero(&'static str),
    /// With what a thread cannot do.
    NeedsProcess(&'static str),
    /// A path for the sandbox has a zero byte.
    ZeroByte,
    /// A path for the sandbox cannot be made absolute.
    Path(PathBuf, std::io::Error),
}

impl fmt::Display for BadSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Zero(what) => write!(f, "{what} must not be 0"),
            Self::NeedsProcess(what) => write!(f, "a thread isolate cannot {what}"),
            Self::ZeroByte => f.write_str("a path for the sandbox has a zero byte"),
            Self::Path(path, error) => write!(f, "cannot find {path:?}: {error}"),
        }
    }
}

impl std::error::Error for BadSpec {}

const CODE_FILE_LIMIT: u64 = 16 << 30;

impl Default for IsolateSpec {
    fn default() -> Self {
        Self {
            is_process: true,
            setup: Arc::default(),
            sandbox: Sandbox::Off,
            sandbox_paths: Vec::new(),
            listed_variables: Vec::new(),
            only_variables: None,
            watches_reads: false,
            measures_costs: false,
            spin: Duration::from_micros(20),
            message_limit: 256 << 20,
            code_file_limit: CODE_FILE_LIMIT,
            limits: Limits::default(),
            limit_name: "the limit",
            recycle_tasks: None,
            recycle_bytes: None,
            start_timeout: Duration::from_secs(30),
            grace: Duration::from_secs(1),
            cancel_grace: None,
        }
    }
}

/// The first name whose condition holds.
fn first_of<const N: usize>(cases: [(bool, &'static str); N]) -> Option<&'static str> {
    cases.into_iter().find(|&(holds, _)| holds).map(|(_, name)| name)
}

impl IsolateSpec {
    /// Checks it. It also makes its paths absolute, since the owner may change its working directory.
    pub fn settle(&mut self) -> Result<(), BadSpec> {
        if self.recycle_tasks == Some(0) || self.recycle_bytes == Some(0) {
            return Err(BadSpec::Zero("a recycling threshold"));
        }
        self.limits_for(OwnLimits::default())?;
        let beyond_a_thread = first_of([
            (self.code_file_limit != CODE_FILE_LIMIT, "enforce a limit on the code file"),
            (self.sandbox != Sandbox::Off, "be confined"),
            (self.recycle_bytes.is_some(), "be recycled by memory"),
        ]);
        if let (Some(what), false) = (beyond_a_thread, self.is_process) {
            return Err(BadSpec::NeedsProcess(what));
        }
        for path in &mut self.sandbox_paths {
            if path.as_os_str().as_bytes().contains(&0) {
                return Err(BadSpec::ZeroByte);
            }
            *path = std::path::absolute(PathBuf::from(".").join(&*path))
                .map_err(|error| BadSpec::Path(path.clone(), error))?;
        }
        Ok(())
    }

    /// The limits of a task that asks for these.
    pub fn limits_for(&self, own: OwnLimits) -> Result<Limits, BadSpec> {
        let limits = Limits {
            deadline: own.deadline.unwrap_or(self.limits.deadline),
            cpu: own.cpu.unwrap_or(self.limits.cpu),
            memory: own.memory.unwrap_or(self.limits.memory),
        };
        let beyond_a_thread = first_of([
            (limits.cpu.is_some(), "enforce a limit on CPU time"),
            (limits.deadline.is_some(), "enforce a deadline"),
            (limits.memory.is_some(), "enforce a memory limit"),
        ]);
        if let (Some(what), false) = (beyond_a_thread, self.is_process) {
            return Err(BadSpec::NeedsProcess(what));
        }
        let zero = first_of([
            (limits.cpu == Some(Duration::ZERO), "a limit on CPU time"),
            (limits.deadline == Some(Duration::ZERO), "a deadline"),
            (limits.memory == Some(0), "a memory limit"),
        ]);
        zero.map_or(Ok(limits), |what| Err(BadSpec::Zero(what)))
    }

    /// The time to heed a cancel.
    pub fn cancel_grace(&self) -> Duration {
        self.cancel_grace.unwrap_or(self.grace)
    }

    /// Whether an isolate that is not wholly confined is refused.
    pub fn needs_sandbox(&self) -> bool {
        self.sandbox == Sandbox::Required
    }

    /// The memory above which it is replaced between tasks. What earlier tasks have leaked must not fail
    /// a later one.
    pub fn recycles_above(&self) -> Option<u64> {
        self.recycle_bytes.or(self.limits.memory.map(|limit| limit / 4 * 3))
    }

    /// The owner's variables that it gets, or `None` for all.
    pub(crate) fn inherited_variables(&self) -> Option<Vec<OsString>> {
        let mut names = self.listed_variables.clone();
        if self.sandbox == Sandbox::Off {
            names.extend(self.only_variables?.iter().map(OsString::from));
        }
        Some(names)
    }

    /// What the isolate is told.
    pub fn settings(&self) -> Settings {
        Settings {
            setup_start: 0,
            message_limit: self.message_limit as u64,
            spin_ns: self.spin.as_nanos().try_into().unwrap_or(u64::MAX),
            recycle_tasks: self.recycle_tasks.unwrap_or(0),
            recycle_bytes: self.recycles_above().unwrap_or(0),
            sandbox: u64::from(self.sandbox != Sandbox::Off) + u64::from(self.needs_sandbox()),
            costs: self.measures_costs.into(),
            file_limit: self.code_file_limit,
            watches_reads: self.watches_reads.into(),
            memory_limit: 0,
        }
    }
}
