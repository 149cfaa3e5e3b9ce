//! Runs a WASI command, which is compiled in an isolate. The command can reach the current directory.

use clap::Parser;
use isojit::{Cache, Client, Isolate};
use isojit_wasmtime::wasmtime::{self, CacheConfig, Config, Engine, Linker, Module, Store};
use isojit_wasmtime::{IsolatedEngine, Wasmtime};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder, p1};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
struct Cli {
    /// How long compiling may take, such as 2s. The default is 60s.
    #[arg(long, value_name = "T", value_parser = humantime::parse_duration)]
    deadline: Option<Duration>,
    /// The memory that compiling may take, such as 512MiB.
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<bytesize::ByteSize>,
    /// A module to run instead, if the first does not compile.
    #[arg(long, value_name = "MODULE")]
    fallback: Option<String>,
    /// Keep compiled modules in this folder. With --in-process, that is Wasmtime's own cache.
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Compile in this process, for comparison.
    #[arg(long, conflicts_with_all = ["deadline", "memory_limit", "fallback"])]
    in_process: bool,
    /// Print the time and this process's peak memory up to the loaded module.
    #[arg(long)]
    measure: bool,
    /// The module, and then its arguments.
    #[arg(value_name = "MODULE [ARGS]", required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

fn read(path: &str) -> Outcome<Vec<u8>> {
    Ok(std::fs::read(path).map_err(|error| format!("{path}: {error}"))?)
}

fn compile_in_isolate(cli: &Cli, engine: &Engine) -> Outcome<Module> {
    let client = Client::builder(Isolate::current_exe())
        .sandbox(isojit::Sandbox::BestEffort)
        .memory_limit(cli.memory_limit.map(|size| size.as_u64()));
    let client =
        cli.deadline.into_iter().fold(client, |client, deadline| client.deadline(deadline));
    let client = cli.cache.iter().fold(client, |client, folder| client.cache(Cache::new(folder)));
    // SAFETY: the isolate is this program, whose compiler is Wasmtime's.
    let engine = unsafe { IsolatedEngine::new(engine.clone(), client.start()?) };
    let compile = |path: &str| -> Outcome<Module> {
        Ok(engine.compile(path, read(path)?).map_err(|error| format!("{path}: {error}"))?)
    };
    match (compile(&cli.command[0]), &cli.fallback) {
        (Err(error), Some(fallback)) => {
            eprintln!("{error}");
            compile(fallback)
        }
        (outcome, _) => outcome,
    }
}

fn run(cli: &Cli) -> Outcome<u8> {
    let mut config = Config::new();
    if let Some(folder) = cli.cache.as_ref().filter(|_| cli.in_process) {
        let mut cache = CacheConfig::new();
        cache.with_directory(std::path::absolute(folder)?);
        config.cache(Some(wasmtime::Cache::new(cache)?));
    }
    let (engine, start) = (Engine::new(&config)?, Instant::now());
    let module = if cli.in_process {
        Module::new(&engine, read(&cli.command[0])?)?
    } else {
        compile_in_isolate(cli, &engine)?
    };
    if cli.measure {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default();
        eprintln!(
            "loaded in {:.3} s, with a peak of {}",
            start.elapsed().as_secs_f64(),
            peak.trim()
        );
    }
    let mut linker = Linker::new(&engine);
    p1::add_to_linker_sync(&mut linker, |wasi| wasi)?;
    let mut wasi = WasiCtxBuilder::new();
    wasi.inherit_stdio().args(&cli.command).allow_blocking_current_thread(true).preopened_dir(
        ".",
        "/",
        FsPerms::ReadWrite,
    )?;
    let mut store = Store::new(&engine, wasi.build_p1());
    let main =
        linker.instantiate(&mut store, &module)?.get_typed_func::<(), ()>(&mut store, "_start")?;
    match main.call(&mut store, ()) {
        Ok(()) => Ok(0),
        Err(error) => Ok(error.downcast::<I32Exit>()?.0 as u8),
    }
}

fn main() -> ExitCode {
    isojit::serve_if_isolate(|_setup| Ok(Wasmtime::new(Engine::default())));
    ExitCode::from(run(&Cli::parse()).unwrap_or_else(|error| {
        eprintln!("run-wasi: {error}");
        1
    }))
}
