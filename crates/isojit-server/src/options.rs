//! The command line.

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use humantime::Duration;
use isojit::Sandbox;
use std::ffi::OsString;
use std::path::PathBuf;

/// Lend a few warm JIT compilers to all the processes of a machine.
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
}

#[derive(Args)]
pub struct PoolOptions {
    /// Where hosts connect.
    #[arg(long, value_name = "PATH")]
    pub socket: PathBuf,
    /// The most isolates at once. The default is the number of cores.
    #[arg(long, value_name = "N")]
    pub isolates: Option<usize>,
    /// How many isolates are started at once, and stay however idle the pool is.
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub warm: usize,
    /// The setup bytes of the first warm isolates. Later ones have those of the latest host.
    #[arg(long, value_name = "FILE")]
    pub setup: Option<PathBuf>,
    /// An isolate exits after this long without a host. The default is 60s.
    #[arg(long, value_name = "TIME")]
    pub idle_timeout: Option<Duration>,
    /// The most hosts that may wait for an isolate. The default is 4096.
    #[arg(long, value_name = "N")]
    pub waiting_hosts: Option<usize>,
    /// The memory that each isolate may use, such as 1GiB, whatever hosts allow.
    #[arg(long, value_name = "SIZE")]
    pub memory_limit: Option<ByteSize>,
    /// Replace an isolate after this many tasks.
    #[arg(long, value_name = "N")]
    pub recycle_after_tasks: Option<u64>,
    /// Replace an isolate that holds more between tasks. The default is 3/4 of the memory limit.
    #[arg(long, value_name = "SIZE")]
    pub recycle_above_memory: Option<ByteSize>,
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
    /// Let hosts of this user connect too, by name or number. It may be repeated.
    #[arg(long, value_name = "USER", value_parser = user)]
    pub allow_user: Vec<u32>,
    /// Print only warnings and errors. A failure of which its host is told is neither.
    #[arg(long)]
    pub quiet: bool,
    /// The compiler's program and its arguments.
    #[arg(last = true, required = true, value_name = "COMPILER")]
    pub command: Vec<OsString>,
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
