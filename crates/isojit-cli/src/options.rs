//! The command line.

use clap::{Args, Parser, Subcommand, ValueEnum};
use isojit::{Cache, ClientBuilder, DumpFormat, Fault};
use std::path::{Path, PathBuf};

const EXIT_STATUS: &str = "Exit status: 0 all well; 1 a compilation or a `; run` line failed; 2 bad usage or an unreadable file.";

/// Compile and run Cranelift IR (CLIF), with the compiler in another process.
#[derive(Parser)]
#[command(name = "isojit", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile every function, and check the files' `; run` lines.
    #[command(after_help = EXIT_STATUS)]
    Run(Options),
    /// Compile every function, and run nothing.
    #[command(after_help = EXIT_STATUS)]
    Compile(Options),
    /// Run the recording in a bundle again, with no runtime present.
    #[command(after_help = "Exit status: 0 it compiles now; 1 the same failure; 2 anything else.")]
    Replay(ReplayOptions),
    /// Find the smallest input that fails as a bundle does.
    #[command(after_help = "Exit status: 0 it was shrunk; 2 it could not be.")]
    Shrink(ShrinkOptions),
    /// Turn event logs, Salver dumps and bundles into one HTML page.
    Report(ReportOptions),
    /// Show, verify or clear a cache.
    #[command(after_help = "Exit status: 0 all well; 1 an entry is unusable; 2 the folder is.")]
    Cache(CacheOptions),
}

#[derive(Args)]
pub struct Options {
    /// CLIF files.
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Where compilers run.
    #[arg(long, value_enum, default_value_t = IsolateKind::Process)]
    pub isolate: IsolateKind,
    /// Borrow compilers from the pool at this socket: see `isojitd pool`.
    #[arg(long, value_name = "PATH", conflicts_with = "isolate")]
    pub pool: Option<PathBuf>,
    #[command(flatten)]
    pub remote: crate::remote::Remote,
    /// How many compilers run at once.
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub isolates: usize,
    /// How hard to optimise.
    #[arg(long, value_enum, default_value_t = Tier::Two)]
    pub tier: Tier,
    /// With --tier auto: the entries after which a function is hot. The default is 1000.
    #[arg(long, value_name = "N")]
    pub tier_up_after: Option<u64>,
    /// With --tier auto: print what tier 1 counted in each function.
    #[arg(long)]
    pub print_profile: bool,
    /// With --tier auto: then bring every function to tier 2, and check every line again. It is for
    /// testing the tiered JIT itself, and no part of the program's interface.
    #[arg(long, hide = true)]
    pub recheck: bool,
    /// Print what each compilation inlined; with =source, also where.
    #[arg(long, value_name = "source", num_args = 0..=1, require_equals = true, value_parser = ["source"])]
    pub trace_expansion: Option<Option<String>>,
    /// A Cranelift setting, such as preserve_frame_pointers=true. It may be repeated.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
    /// How long one compilation may take, such as 2s, or `off`. The default is 60s.
    #[arg(long, value_name = "TIME", value_parser = deadline)]
    pub deadline: Option<Deadline>,
    /// How much CPU time one compilation may use, such as 500ms, or `off`, which is the default.
    #[arg(long, value_name = "TIME", value_parser = deadline)]
    pub cpu_limit: Option<Deadline>,
    /// Keep the compiler from files, sockets and other processes: off, best-effort or required.
    #[arg(long, value_name = "MODE", default_value = "off")]
    pub sandbox: isojit::Sandbox,
    /// The memory that a compiler may use, such as 256MiB.
    #[arg(long, value_name = "SIZE")]
    pub memory_limit: Option<bytesize::ByteSize>,
    /// Make the compiler misbehave on a function, or on all with `*`. KIND is bailout,
    /// permanent-bailout, panic, segv, abort, exit, hang or oom. `:once` spares retries.
    #[arg(long, value_name = "NAME:KIND[:once]", value_parser = crash)]
    pub crash_at: Vec<(String, Fault, bool)>,
    /// After a failure, leave a bundle in DIR and, unless a limit was hit, try once more with dumps on.
    /// It does neither while dumps are already on.
    #[arg(long, value_name = "DIR")]
    pub diagnostics: Option<PathBuf>,
    #[command(flatten)]
    pub caching: Caching,
    #[command(flatten)]
    pub dumps: Dumps,
    /// Write every event to FILE, as JSON Lines.
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
    /// Write an HTML report of the run to FILE.
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Print statistics at the end.
    #[arg(long)]
    pub stats: bool,
    /// Print no trace lines, and no line for a check that passes.
    #[arg(long, short)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct Caching {
    /// Keep compiled code in DIR, and take it from there instead of compiling.
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// About the most that the cache may hold. The default is 1GiB.
    #[arg(long, value_name = "SIZE", requires = "cache")]
    cache_size: Option<bytesize::ByteSize>,
    /// A name that changes whenever the compiler does. A cache needs it for a pool, a cluster or a thread.
    #[arg(long, value_name = "NAME", requires = "cache")]
    cache_build: Option<String>,
    /// Vouch that the code does not depend on files whose paths match. It may be repeated.
    #[arg(long, value_name = "GLOB", requires = "cache")]
    cache_ignore_reads: Vec<String>,
    /// Compile each hit again, and fail if it differs.
    #[arg(long, requires = "cache")]
    cache_check: bool,
}

impl Caching {
    pub fn cache(&self) -> Option<Cache> {
        let cache = Cache::new(self.cache.as_ref()?).check_hits(self.cache_check);
        let cache = self.cache_size.iter().fold(cache, |cache, size| cache.size(size.as_u64()));
        let cache = self.cache_ignore_reads.iter().fold(cache, Cache::ignore_reads);
        Some(self.cache_build.as_deref().into_iter().fold(cache, Cache::build_name))
    }
}

#[derive(Args)]
pub struct CacheOptions {
    /// The cache's folder.
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Read every entry, and list those that cannot be used.
    #[arg(long)]
    pub verify: bool,
    /// Remove every entry. Other files stay.
    #[arg(long, conflicts_with = "verify")]
    pub clear: bool,
}

#[derive(Args)]
pub struct ReplayOptions {
    /// A bundle's folder.
    pub bundle: PathBuf,
    /// Where Cranelift runs.
    #[arg(long, value_enum, default_value_t = IsolateKind::Process, conflicts_with = "command")]
    pub isolate: IsolateKind,
    #[command(flatten)]
    pub dumps: Dumps,
    /// Compile FILE instead of the recorded request. For Cranelift it may be CLIF, and for LLVM a module.
    #[arg(long, value_name = "FILE")]
    pub request: Option<PathBuf>,
    /// Write the recorded request to FILE, and run nothing.
    #[arg(long, value_name = "FILE", conflicts_with = "request")]
    pub save_request: Option<PathBuf>,
    /// If it fails, leave a new bundle in DIR.
    #[arg(long, value_name = "DIR", conflicts_with_all = ["dump", "dump_to"])]
    pub diagnostics: Option<PathBuf>,
    /// The compiler to use instead of Cranelift.
    #[arg(last = true, value_name = "COMPILER COMMAND")]
    pub command: Vec<std::ffi::OsString>,
}

#[derive(Args)]
pub struct ShrinkOptions {
    /// A bundle's folder.
    pub bundle: PathBuf,
    /// A new or empty folder, which gets the smaller bundle and its input as text.
    #[arg(long, short, value_name = "DIR")]
    pub output: PathBuf,
    /// The llvm-reduce or wasm-tools to use, instead of the one on the path.
    #[arg(long, value_name = "PROGRAM")]
    pub reducer: Option<PathBuf>,
    /// The compiler to use instead of Cranelift or isojit-llvm.
    #[arg(last = true, value_name = "COMPILER COMMAND")]
    pub command: Vec<std::ffi::OsString>,
}

#[derive(Args)]
pub struct ReportOptions {
    /// Event logs, Salver dumps, bundles, or folders of them.
    #[arg(value_name = "INPUT", required = true)]
    pub inputs: Vec<PathBuf>,
    /// The file to write.
    #[arg(
        long,
        short,
        value_name = "FILE",
        default_value = "report.html",
        default_value_if("format", "trace", "trace.json")
    )]
    pub output: PathBuf,
    /// What to write.
    #[arg(long, value_enum, default_value_t = ReportFormat::Html)]
    pub format: ReportFormat,
    /// How much of the page graphs may take. Those of failures and of the slowest compilations come first.
    #[arg(long, value_name = "SIZE", default_value_t = crate::report::GRAPH_BUDGET)]
    pub graph_budget: bytesize::ByteSize,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    /// One page that works offline.
    Html,
    /// Chrome trace JSON, which Perfetto opens.
    Trace,
}

#[derive(Args)]
pub struct Dumps {
    /// Dump the graph after each phase to files in DIR.
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// Dump to a viewer that listens there, or at the format's usual port.
    #[arg(long, value_name = "HOST:PORT", num_args = 0..=1, value_parser = address)]
    dump_to: Option<Option<String>>,
    /// The formats of dumps.
    #[arg(
        long,
        value_name = "FORMATS",
        value_enum,
        value_delimiter = ',',
        default_value = "salver"
    )]
    dump_format: Vec<Format>,
    /// Dump only functions whose names match, with * and ?.
    #[arg(long, value_name = "GLOB")]
    dump_filter: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Salver,
    Bgv,
}

impl Dumps {
    pub fn apply(&self, mut builder: ClientBuilder) -> ClientBuilder {
        for format in &self.dump_format {
            let format = match format {
                Format::Salver => DumpFormat::Salver,
                Format::Bgv => DumpFormat::Bgv,
            };
            if let Some(directory) = &self.dump {
                builder = builder.dump(directory, format);
            }
            if let Some(address) = &self.dump_to {
                builder = builder.dump_to(address.as_deref().unwrap_or_default(), format);
            }
        }
        self.dump_filter.iter().fold(builder, |builder, glob| builder.dump_filter(glob))
    }
}

/// A bare `--dump-to` before a file would otherwise swallow the file.
fn address(text: &str) -> Result<String, &'static str> {
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    has_port.then(|| text.into()).ok_or("expected HOST:PORT; put a bare --dump-to after the files")
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum IsolateKind {
    /// Another process, which may crash.
    Process,
    /// A thread, for debuggers.
    Thread,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Tier {
    /// Unoptimised.
    #[value(name = "1")]
    One,
    /// Optimised.
    #[value(name = "2")]
    Two,
    /// Tier 1 that profiles, and then tier 2 for hot functions. Only for `run`.
    Auto,
}

#[derive(Clone, Copy)]
pub struct Deadline(pub Option<std::time::Duration>);

fn deadline(text: &str) -> Result<Deadline, humantime::DurationError> {
    (text != "off").then(|| humantime::parse_duration(text)).transpose().map(Deadline)
}

/// It is read from the end, since a name such as `u0:3` has a colon of its own.
fn crash(text: &str) -> Result<(String, Fault, bool), String> {
    let (rest, once) = text.strip_suffix(":once").map_or((text, false), |rest| (rest, true));
    let known = |(name, kind): (&str, &str)| {
        Some((name.into(), *Fault::ALL.iter().find(|fault| fault.name() == kind)?, once))
    };
    let kinds: Vec<_> = Fault::ALL.iter().map(|fault| fault.name()).collect();
    rest.rsplit_once(':')
        .and_then(known)
        .ok_or(format!("expected NAME:KIND, where KIND is one of {}", kinds.join(", ")))
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

impl Options {
    /// Checks that writing `path` would not destroy an input.
    pub fn output<'a>(&self, path: &'a Path) -> Result<&'a Path, String> {
        not_an_input(path, &self.files)
    }
}

pub fn not_an_input<'a>(output: &'a Path, inputs: &[PathBuf]) -> Result<&'a Path, String> {
    let real = output.canonicalize().ok();
    match real.is_some() && inputs.iter().any(|input| input.canonicalize().ok() == real) {
        true => Err(format!("{} is an input, and will not be overwritten", output.display())),
        false => Ok(output),
    }
}
