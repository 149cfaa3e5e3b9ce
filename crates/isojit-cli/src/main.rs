//! The `isojit` program: compile and run Cranelift IR in an isolate.

mod cache;
mod compile;
mod console;
mod options;
mod remote;
mod replay;
mod report;
mod run;
mod session;
mod source;
mod targets;

use clap::Parser;
use options::{Cli, Command};
use std::process::ExitCode;

/// Why the program could not do what was asked. Its exit status is 2.
type Trouble = Box<dyn std::error::Error>;

/// How the work went. A later value overrules an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Well = 0,
    Failed = 1,
    BadInput = 2,
}

fn main() -> ExitCode {
    isojit::serve_if_isolate(isojit_cranelift::Cranelift::from_setup);
    let verdict = match Cli::parse().command {
        Command::Run(options) => run::run(&options),
        Command::Replay(options) => replay::replay(&options),
        Command::Report(options) => {
            report::write(&options.inputs, &options.output, options.format, false)
                .map(|()| Verdict::Well)
        }
        Command::Cache(options) => cache::look_after(&options),
        Command::Compile(options) => compile::compile(&options),
    };
    ExitCode::from(verdict.unwrap_or_else(|trouble| {
        console::complain(&trouble.to_string());
        Verdict::BadInput
    }) as u8)
}
