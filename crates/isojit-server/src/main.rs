//! The `isojitd` program. It links no compiler: it runs the one that it is given.
#![forbid(unsafe_code)]

mod log;
mod manuals;
mod options;
mod pool;
mod relay;
mod security;
mod status;
mod streams;
mod worker;

use clap::Parser;
use options::{Cli, Command};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use std::process::ExitCode;

type Trouble = Box<dyn std::error::Error>;

/// For a pool or a worker.
fn prepare_to_serve() {
    // One whose thread has ended must not look alive to whatever would restart it.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::abort();
    }));
    // Each host takes a descriptor, and the usual soft limit is 1,024.
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        log::say(&format!("cannot raise the limit on descriptors: {error}"));
    }
}

fn tell_systemd() {
    if let Err(error) = sd_notify::notify(false, &[NotifyState::Ready]) {
        log::say(&format!("cannot tell systemd that it is ready: {error}"));
    }
}

fn run() -> Result<(), Trouble> {
    if let Some(written) = manuals::write_if_asked::<Cli>() {
        return Ok(written?);
    }
    match Cli::parse().command {
        Command::Pool(options) => pool::run(*options),
        Command::Worker(options) => worker::run(*options),
        Command::Relay(options) => relay::run(&options),
        Command::Status(options) => status::print(&options),
    }
}

fn main() -> ExitCode {
    let done = run();
    if let Err(trouble) = &done {
        log::say(&trouble.to_string());
    }
    log::close();
    if done.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
