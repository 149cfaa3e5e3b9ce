//! `isojitd pool`.

use crate::options::PoolOptions;
use crate::{Trouble, log};
use isojit::{LogLevel, Shutdown};
use isojit_pool::{Pool, PoolBuilder};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io::Read;
use std::sync::Arc;

/// A little more than a pool takes, so that it is the one to say what is too much.
const MOST_SETUP_BYTES: u64 = 17 << 20;

pub fn run(options: PoolOptions) -> Result<(), Trouble> {
    crate::prepare_to_serve();
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let (socket, drain) =
        (options.socket.clone(), Shutdown::Drain(options.compiler.drain_timeout.into()));
    let quiet = options.quiet;
    let log_at = move |level, message: &str| {
        if !(quiet && level == LogLevel::Info) {
            log::say_and_wait(message);
        }
    };
    let inform = |message: &str| {
        if !quiet {
            log::say(message);
        }
    };
    let pool = Arc::new(builder(options)?.log(log_at).start()?);
    inform(&format!("listening at {socket:?}"));
    crate::tell_systemd();
    signals.forever().next();
    inform("draining");
    let hurried = pool.clone();
    std::thread::Builder::new()
        .spawn(move || signals.forever().next().map(|_| hurried.shutdown(Shutdown::Cancel)))?;
    Ok(pool.shutdown(drain)?)
}

fn builder(options: PoolOptions) -> Result<PoolBuilder, Trouble> {
    let compiler = options.compiler;
    let mut builder = Pool::builder(options.socket, compiler.isolate())
        .warm(options.warm)
        .memory_limit(compiler.memory_limit.map(|size| size.as_u64()))
        .sandbox(compiler.sandbox)
        .adopt_orphans(true);
    if let Some(path) = options.setup {
        let mut setup = Vec::new();
        std::fs::File::open(&path)
            .and_then(|file| file.take(MOST_SETUP_BYTES).read_to_end(&mut setup))
            .map_err(|error| format!("cannot read {path:?}: {error}"))?;
        builder = builder.setup(setup);
    }
    builder = compiler.isolates.into_iter().fold(builder, PoolBuilder::isolates);
    builder = options.waiting_hosts.into_iter().fold(builder, PoolBuilder::waiting_hosts);
    builder =
        compiler.recycle_after_tasks.into_iter().fold(builder, PoolBuilder::recycle_after_tasks);
    builder = compiler
        .recycle_above_memory
        .map(|size| size.as_u64())
        .into_iter()
        .fold(builder, PoolBuilder::recycle_above_memory);
    for (time, set) in [
        (compiler.idle_timeout, PoolBuilder::idle_timeout as fn(_, _) -> _),
        (options.time_slice, PoolBuilder::time_slice),
        (options.stall_limit, PoolBuilder::stall_limit),
        (options.cancel_grace, PoolBuilder::cancel_grace),
        (compiler.start_timeout, PoolBuilder::start_timeout),
    ] {
        builder = time.map(Into::into).into_iter().fold(builder, set);
    }
    builder = compiler.sandbox_read.into_iter().fold(builder, PoolBuilder::sandbox_read);
    builder = compiler.sandbox_env.into_iter().fold(builder, PoolBuilder::sandbox_env);
    Ok(options.allow_user.into_iter().fold(builder, PoolBuilder::allow_user))
}
