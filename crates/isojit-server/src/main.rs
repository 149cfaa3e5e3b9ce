//! The `isojitd` program. It links no compiler: it runs the one that it is given.
#![forbid(unsafe_code)]

mod options;
mod pool;
mod status;

use clap::Parser;
use isojit_dump::printable;
use options::{Cli, Command};
use std::io::{self, Write};
use std::process::ExitCode;

type Trouble = Box<dyn std::error::Error>;

/// A reader that has gone away must not end the pool.
fn log(message: &str) {
    let _ = io::stderr().write_all(format!("isojitd: {}\n", printable(message)).as_bytes());
}

fn main() -> ExitCode {
    let done = match Cli::parse().command {
        Command::Pool(options) => pool::run(*options),
        Command::Status(options) => status::print(&options),
    };
    done.inspect_err(|trouble| log(&trouble.to_string()))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
