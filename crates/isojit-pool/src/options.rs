//! A pool's settings, which do not change once it has started.

use isojit::{Error, ErrorKind, LogLevel};
use isojit_process::IsolateSpec;
use isojit_protocol::pool::SETUP_LIMIT;
use std::path::PathBuf;
use std::time::Duration;

const MOST_ISOLATES: usize = 256;

pub type Logger = Box<dyn Fn(LogLevel, &str) + Send + Sync>;

pub struct Options {
    pub socket: PathBuf,
    /// With the setup of the first warm isolates. Each host brings its own, and its own limits besides.
    pub spec: IsolateSpec,
    pub isolates: usize,
    pub warm: usize,
    pub waiting_hosts: usize,
    pub time_slice: Duration,
    pub stall_limit: Duration,
    pub idle_timeout: Duration,
    pub users: Vec<u32>,
    pub adopts_orphans: bool,
}

impl Options {
    pub fn new(socket: PathBuf) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let spec = IsolateSpec {
            // Any host may have a cache.
            watches_reads: true,
            limit_name: "the pool's limit",
            cancel_grace: Some(Duration::from_millis(50)),
            ..IsolateSpec::default()
        };
        Self {
            socket,
            spec,
            isolates: cores.min(MOST_ISOLATES),
            warm: 0,
            waiting_hosts: 4096,
            time_slice: Duration::from_millis(10),
            stall_limit: Duration::from_secs(1),
            idle_timeout: Duration::from_secs(60),
            users: Vec::new(),
            adopts_orphans: false,
        }
    }

    /// Checks them. It also makes the paths absolute, since the process may change its working directory.
    pub fn settle(&mut self) -> Result<(), Error> {
        let invalid = |message: &str| Error::new(ErrorKind::InvalidArgument, message);
        for (holds, message) in [
            (
                (1..=MOST_ISOLATES).contains(&self.isolates),
                "the number of isolates must be from 1 to 256",
            ),
            (self.warm <= self.isolates, "a pool cannot keep more isolates warm than it has"),
            (self.waiting_hosts > 0, "the number of waiting hosts must not be 0"),
            (
                !self.stall_limit.is_zero() && !self.spec.start_timeout.is_zero(),
                "the stall limit and the start time-out must not be 0",
            ),
            (
                self.spec.setup.len() as u64 <= SETUP_LIMIT,
                "the setup for a pool can have at most 16 MiB",
            ),
        ] {
            if !holds {
                return Err(invalid(message));
            }
        }
        self.spec.settle().map_err(|why| invalid(&why.to_string()))?;
        self.socket = std::path::absolute(&self.socket)
            .map_err(|error| invalid(&format!("cannot find {:?}: {error}", self.socket)))?;
        Ok(())
    }
}
