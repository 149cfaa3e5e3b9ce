//! `isojit-bench`: isojit against its peers, in one run. `docs/performance.md` has the method.

mod cache;
mod cluster;
mod corpus;
mod crowd;
mod helper;
mod latency;
mod machine;
mod pool;
mod probe;
mod recovery;
mod rounds;
mod scale;
mod soak;
mod tiered;

use clap::{Parser, Subcommand};
use isojit::{CompileError, Compiler, Finished, Job};
use isojit_cranelift::Cranelift;
use std::path::PathBuf;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// Benchmarks of isojit. Run them from a release build, on an otherwise idle machine.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object instead of a table.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Events, queries and lazy values against a bare ping-pong, iceoryx2 and a Unix socket.
    Latency,
    /// A CLIF file through isolates against plain Cranelift.
    Corpus {
        /// A large CLIF file.
        file: PathBuf,
        /// Only check that an isolate gives the same bytes as plain Cranelift, with dumps off and on.
        #[arg(long)]
        check: bool,
        /// Measure only these ways, such as in_process,wall. It is for profiling.
        #[arg(long, value_name = "WAYS", value_delimiter = ',')]
        only: Vec<String>,
    },
    /// The time from a crash to the next result, and an isolate's start from a large host.
    Recovery,
    /// Tier 2 against plain Cranelift, and a profile read against a query.
    Tiered,
    /// Spinning against never spinning, with more isolates than cores and with busy neighbours.
    Crowd {
        /// A large CLIF file.
        file: PathBuf,
    },
    /// Time and memory at ten times the usual queue, graph, message and number of profiles.
    Scale,
    /// Random work under random faults. The exit status is 1 if anything is lost, wrong or leaked. It needs
    /// `isojitd` beside this program.
    Soak {
        /// How long to run.
        #[arg(long, value_name = "N", default_value_t = 60)]
        seconds: u64,
        /// It fixes the tasks, and the order of the faults.
        #[arg(long, value_name = "S", default_value_t = 1)]
        seed: u64,
    },
    /// A CLIF file through a pool against own isolates, from one host and from 64; and 1,000 idle hosts.
    Pool {
        /// A large CLIF file.
        file: PathBuf,
    },
    /// 64 hosts and a pool, which are killed and stopped at random, as are the isolates.
    PoolSoak {
        /// How long to run.
        #[arg(long, value_name = "N", default_value_t = 60)]
        seconds: u64,
        /// It fixes the tasks, and the order of the faults.
        #[arg(long, value_name = "S", default_value_t = 1)]
        seed: u64,
    },
    /// A CLIF file through a cold and a warm cache, against none and against Cranelift's own.
    Cache {
        /// A large CLIF file.
        file: PathBuf,
    },
    /// A CLIF file through HAProxy and a worker against an own isolate, and 32 workers against one. It
    /// needs `haproxy`, and `isojitd` beside this program.
    Cluster {
        /// A large CLIF file.
        file: PathBuf,
    },
    /// Another process of `pool`.
    #[command(hide = true, subcommand)]
    PoolPart(pool::Part),
    /// Another process of `pool-soak`.
    #[command(hide = true, subcommand)]
    PoolSoakPart(soak::PoolPart),
    /// The other process of a peer's measurement.
    #[command(hide = true)]
    Peer(latency::Peer),
    /// One sample of `scale`.
    #[command(hide = true)]
    Load { name: String, size: u64 },
}

/// For a host that has a core to spare: longer than most compilations of the corpus.
const LONG_SPIN: std::time::Duration = std::time::Duration::from_millis(2);

/// Latency and corpus runs have a deadline and a memory limit on, as a careful host would.
fn limited(isolate: isojit::Isolate) -> isojit::ClientBuilder {
    isojit::Client::builder(isolate)
        .deadline(std::time::Duration::from_secs(60))
        .memory_limit(2 << 30)
}

/// The setup bytes choose the compiler.
enum Chosen {
    Soaked(soak::Soaked),
    Probe(probe::Probe),
    Sleeper(cluster::Sleeper),
    Cranelift(Box<Cranelift>),
}

impl Compiler for Chosen {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        match self {
            Self::Soaked(soaked) => soaked.compile(job),
            Self::Probe(probe) => probe.compile(job),
            Self::Sleeper(sleeper) => sleeper.compile(job),
            Self::Cranelift(cranelift) => cranelift.compile(job),
        }
    }
}

fn main() -> Outcome<()> {
    isojit::serve_if_isolate(|setup| match setup {
        probe::SETUP => Ok(Chosen::Probe(probe::Probe)),
        cluster::SLEEPER => Ok(Chosen::Sleeper(cluster::Sleeper)),
        soak::CLEAN | soak::OTHER | soak::SCRIBBLING => {
            Ok(Chosen::Soaked(soak::Soaked::start(setup == soak::SCRIBBLING)))
        }
        _ => Ok(Chosen::Cranelift(Cranelift::from_setup(setup)?.into())),
    });
    let cli = Cli::parse();
    let report = match cli.command {
        Command::Latency => latency::measure()?,
        Command::Corpus { file, check: true, .. } => corpus::check(&file)?,
        Command::Corpus { file, only, .. } => corpus::measure(&file, &only)?,
        Command::Recovery => recovery::measure()?,
        Command::Tiered => tiered::measure()?,
        Command::Crowd { file } => crowd::measure(&file)?,
        Command::Scale => scale::measure()?,
        Command::Soak { seconds, seed } => soak::run(seconds, seed)?,
        Command::Pool { file } => pool::measure(&file)?,
        Command::PoolSoak { seconds, seed } => soak::run_with_pool(seconds, seed)?,
        Command::Cache { file } => cache::measure(&file)?,
        Command::Cluster { file } => cluster::measure(&file)?,
        Command::PoolPart(part) => return part.run(),
        Command::PoolSoakPart(part) => return part.run(),
        Command::Load { name, size } => return scale::sample(&name, size),
        Command::Peer(peer) => return peer.serve(),
    };
    report.print(cli.json);
    if report.failed { Err("the run has faults".into()) } else { Ok(()) }
}
