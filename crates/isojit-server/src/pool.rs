//! `isojitd pool`.

use crate::options::PoolOptions;
use crate::{Trouble, log};
use isojit::{Isolate, LogLevel, Shutdown};
use isojit_pool::{Pool, PoolBuilder};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io::Read;
use std::sync::Arc;

/// A little more than a pool takes, so that it is the one to say what is too much.
const MOST_SETUP_BYTES: u64 = 17 << 20;

pub fn run(options: PoolOptions) -> Result<(), Trouble> {
    // A pool whose thread has ended must not look alive to whatever would restart it.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::abort();
    }));
    // Each host takes a descriptor, and the usual soft limit is 1,024.
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        log(&format!("cannot raise the limit on descriptors: {error}"));
    }
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let (socket, drain) = (options.socket.clone(), Shutdown::Drain(options.drain_timeout.into()));
    let quiet = options.quiet;
    let log_at = move |level, message: &str| {
        if !(quiet && level == LogLevel::Info) {
            log(message);
        }
    };
    let pool = Arc::new(builder(options)?.log(log_at).start()?);
    log_at(LogLevel::Info, &format!("listening at {socket:?}"));
    if let Err(error) = sd_notify::notify(false, &[NotifyState::Ready]) {
        log(&format!("cannot tell systemd that the pool is ready: {error}"));
    }
    signals.forever().next();
    log_at(LogLevel::Info, "draining");
    let hurried = pool.clone();
    std::thread::Builder::new()
        .spawn(move || signals.forever().next().map(|_| hurried.shutdown(Shutdown::Cancel)))?;
    Ok(pool.shutdown(drain)?)
}

fn builder(options: PoolOptions) -> Result<PoolBuilder, Trouble> {
    let mut words = options.command.into_iter();
    let program = Isolate::command(words.next().unwrap_or_default());
    let mut builder = Pool::builder(options.socket, words.fold(program, Isolate::arg))
        .warm(options.warm)
        .memory_limit(options.memory_limit.map(|size| size.as_u64()))
        .sandbox(options.sandbox)
        .adopt_orphans(true);
    if let Some(path) = options.setup {
        let mut setup = Vec::new();
        std::fs::File::open(&path)
            .and_then(|file| file.take(MOST_SETUP_BYTES).read_to_end(&mut setup))
            .map_err(|error| format!("cannot read {path:?}: {error}"))?;
        builder = builder.setup(setup);
    }
    builder = options.isolates.into_iter().fold(builder, PoolBuilder::isolates);
    builder = options.waiting_hosts.into_iter().fold(builder, PoolBuilder::waiting_hosts);
    builder =
        options.recycle_after_tasks.into_iter().fold(builder, PoolBuilder::recycle_after_tasks);
    builder = options
        .recycle_above_memory
        .map(|size| size.as_u64())
        .into_iter()
        .fold(builder, PoolBuilder::recycle_above_memory);
    for (time, set) in [
        (options.idle_timeout, PoolBuilder::idle_timeout as fn(_, _) -> _),
        (options.time_slice, PoolBuilder::time_slice),
        (options.stall_limit, PoolBuilder::stall_limit),
        (options.cancel_grace, PoolBuilder::cancel_grace),
        (options.start_timeout, PoolBuilder::start_timeout),
    ] {
        builder = time.map(Into::into).into_iter().fold(builder, set);
    }
    builder = options.sandbox_read.into_iter().fold(builder, PoolBuilder::sandbox_read);
    builder = options.sandbox_env.into_iter().fold(builder, PoolBuilder::sandbox_env);
    Ok(options.allow_user.into_iter().fold(builder, PoolBuilder::allow_user))
}
