//! The command line.

use crate::security::Security;
use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use humantime::Duration;
use isojit::{Isolate, Sandbox};
use isojit_process::IsolateSpec;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

/// Share JIT compilers between the processes of a machine, or between machines.
#[derive(Parser)]
#[command(
    name = "isojitd",
    version,
    after_help = "Exit status: 0 all well; 1 it could not be done; 2 bad usage."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a pool of isolates. SIGTERM or SIGINT drains it, and a second one ends it at once.
    Pool(Box<PoolOptions>),
    /// Show a pool's isolates, hosts, waits and failures.
    Status(StatusOptions),
    /// Compile for hosts on other machines. SIGTERM or SIGINT drains it, and a second one ends it at once.
    Worker(Box<WorkerOptions>),
    /// Be an isolate that has its tasks compiled by workers. A host or a pool starts it, as it would a compiler.
    Relay(RelayOptions),
}

#[derive(Args)]
pub struct PoolOptions {
    /// Where hosts connect.
    #[arg(long, value_name = "PATH")]
    pub socket: PathBuf,
    /// How many isolates are started at once, and stay however idle the pool is.
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub warm: usize,
    /// The setup bytes of the first warm isolates. Later ones have those of the latest host.
    #[arg(long, value_name = "FILE")]
    pub setup: Option<PathBuf>,
    /// The most hosts that may wait for an isolate. The default is 4096.
    #[arg(long, value_name = "N")]
    pub waiting_hosts: Option<usize>,
    /// While others wait, a host begins no task after this long. The default is 10ms.
    #[arg(long, value_name = "TIME")]
    pub time_slice: Option<Duration>,
    /// While others wait, a host that is stopped or does not answer loses its isolate after this long.
    /// The default is 1s.
    #[arg(long, value_name = "TIME")]
    pub stall_limit: Option<Duration>,
    /// How long a compiler gets to give up the task of a host that has gone. The default is 50ms.
    #[arg(long, value_name = "TIME")]
    pub cancel_grace: Option<Duration>,
    /// Let hosts of this user connect too, by name or number. It may be repeated.
    #[arg(long, value_name = "USER", value_parser = user)]
    pub allow_user: Vec<u32>,
    /// Print only warnings and errors. A failure of which its host is told is neither.
    #[arg(long)]
    pub quiet: bool,
    #[command(flatten)]
    pub compiler: CompilerOptions,
}

/// How a pool or a worker runs its compiler.
#[derive(Args)]
pub struct CompilerOptions {
    /// The most isolates at once. The default is the number of cores.
    #[arg(long, value_name = "N")]
    pub isolates: Option<usize>,
    /// An isolate exits after this long without a host. The default is 60s.
    #[arg(long, value_name = "TIME")]
    pub idle_timeout: Option<Duration>,
    /// The memory that each isolate may use, such as 1GiB, whatever hosts allow.
    #[arg(long, value_name = "SIZE")]
    pub memory_limit: Option<ByteSize>,
    /// Replace an isolate after this many tasks.
    #[arg(long, value_name = "N")]
    pub recycle_after_tasks: Option<u64>,
    /// Replace an isolate that holds more between tasks. The default is 3/4 of the memory limit.
    #[arg(long, value_name = "SIZE")]
    pub recycle_above_memory: Option<ByteSize>,
    /// How long an isolate gets to start. The default is 30s.
    #[arg(long, value_name = "TIME")]
    pub start_timeout: Option<Duration>,
    /// How long running tasks get to finish after SIGTERM.
    #[arg(long, value_name = "TIME", default_value = "60s")]
    pub drain_timeout: Duration,
    /// Keep the compiler from files, sockets and other processes: off, best-effort or required.
    #[arg(long, value_name = "MODE", default_value = "best-effort")]
    pub sandbox: Sandbox,
    /// Let a confined compiler read this file or folder. It may be repeated.
    #[arg(long, value_name = "PATH")]
    pub sandbox_read: Vec<PathBuf>,
    /// Pass this environment variable on to a confined compiler. It may be repeated.
    #[arg(long, value_name = "NAME")]
    pub sandbox_env: Vec<OsString>,
    /// The compiler's program and its arguments.
    #[arg(last = true, required = true, value_name = "COMPILER")]
    pub command: Vec<OsString>,
}

impl CompilerOptions {
    pub fn isolate(&self) -> Isolate {
        self.command[1..].iter().fold(Isolate::command(&self.command[0]), Isolate::arg)
    }

    pub fn spec(&self) -> IsolateSpec {
        let mut spec = IsolateSpec {
            sandbox: self.sandbox,
            sandbox_paths: self.sandbox_read.clone(),
            listed_variables: self.sandbox_env.clone(),
            recycle_tasks: self.recycle_after_tasks,
            recycle_bytes: self.recycle_above_memory.map(|size| size.as_u64()),
            ..IsolateSpec::default()
        };
        spec.limits.memory = self.memory_limit.map(|size| size.as_u64());
        spec.start_timeout = self.start_timeout.map_or(spec.start_timeout, Into::into);
        spec
    }
}

#[derive(Args)]
pub struct WorkerOptions {
    /// Where relays or a proxy connect, such as 0.0.0.0:7411.
    #[arg(long, value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// Serve /metrics and /ready here as well, in plain HTTP.
    #[arg(long, value_name = "ADDRESS")]
    pub metrics: Option<SocketAddr>,
    #[command(flatten)]
    pub security: Security,
    /// Keep compiled code in DIR, and give it to any host that asks for the same.
    #[arg(long, value_name = "DIR")]
    pub cache: Option<PathBuf>,
    /// About the most that the cache may hold. The default is 1GiB.
    #[arg(long, value_name = "SIZE", requires = "cache")]
    pub cache_size: Option<ByteSize>,
    /// A name that changes whenever the compiler does. By default the cache looks at its files.
    #[arg(long, value_name = "NAME", requires = "cache")]
    pub cache_build: Option<String>,
    /// Vouch that the code does not depend on files whose paths match. It may be repeated.
    #[arg(long, value_name = "GLOB", requires = "cache")]
    pub cache_ignore_reads: Vec<String>,
    /// How long a compilation may run, whatever hosts allow.
    #[arg(long, value_name = "TIME", value_parser = not_zero)]
    pub deadline: Option<Duration>,
    /// Refuse hosts whose message limit is higher.
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    pub message_limit: ByteSize,
    /// The most streams that may wait for an isolate.
    #[arg(long, value_name = "N", default_value_t = 4096)]
    pub waiting_streams: usize,
    /// A stream begins no further task after this long, so that others get their turn.
    #[arg(long, value_name = "TIME", default_value = "100ms")]
    pub time_slice: Duration,
    /// A host that is silent, does not answer or does not read for this long loses its isolate.
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = some_heartbeats)]
    pub stall_limit: Duration,
    /// Print only warnings and errors.
    #[arg(long)]
    pub quiet: bool,
    #[command(flatten)]
    pub compiler: CompilerOptions,
}

#[derive(Args)]
pub struct RelayOptions {
    /// A worker, or the proxy in front of some: http://HOST:PORT, or with --tls https://HOST:PORT.
    #[arg(value_name = "URL")]
    pub url: String,
    #[command(flatten)]
    pub security: Security,
    /// Without TLS, whoever listens on loopback must be this process's user or root. Trust this user too,
    /// by name or number. It may be repeated.
    #[arg(long, value_name = "USER", value_parser = user, conflicts_with = "tls")]
    pub trust_user: Vec<u32>,
    /// The cluster counts as away once tries have failed for this long.
    #[arg(long, value_name = "TIME", default_value = "2s")]
    pub patience: Duration,
    /// Keep a worker's isolate this long for the host's next task. A new stream costs several round trips.
    #[arg(long, value_name = "TIME", default_value = "2ms")]
    pub linger: Duration,
    /// A worker or a proxy counts as lost once it has been silent for this long.
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = some_heartbeats)]
    pub silence_limit: Duration,
}

fn at_least(least: std::time::Duration, text: &str) -> Result<Duration, String> {
    let time = text.parse::<Duration>().map_err(|error| error.to_string())?;
    (*time >= least).then_some(time).ok_or(format!("it must be at least {least:?}"))
}

fn not_zero(text: &str) -> Result<Duration, String> {
    at_least(std::time::Duration::from_millis(1), text)
}

fn some_heartbeats(text: &str) -> Result<Duration, String> {
    at_least(std::time::Duration::from_secs(1), text)
}

#[derive(Args)]
pub struct StatusOptions {
    /// The pool's socket.
    #[arg(long, value_name = "PATH")]
    pub socket: PathBuf,
    /// Print one JSON object.
    #[arg(long)]
    pub json: bool,
}

fn user(text: &str) -> Result<u32, &'static str> {
    uzers::get_user_by_name(text)
        .map(|user| user.uid())
        .or(text.parse().ok())
        .ok_or("there is no such user")
}
