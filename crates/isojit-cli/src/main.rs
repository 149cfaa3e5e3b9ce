//! The `isojit` program: compile and run Cranelift IR in an isolate.

mod bundle;
mod cache;
mod compile;
mod console;
mod manuals;
mod options;
mod remote;
mod replay;
mod report;
mod run;
mod session;
mod shrink;
mod source;
mod targets;

use clap::Parser;
use options::{Cli, Command};
use std::path::PathBuf;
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

/// The program of this name beside this one, or else the one on the path.
fn program_beside(name: &str) -> PathBuf {
    let beside = std::env::current_exe().map(|own| own.with_file_name(name));
    beside.ok().filter(|path| path.is_file()).unwrap_or(name.into())
}

fn run() -> Result<Verdict, Trouble> {
    if let Some(is_same) = shrink::test_if_called_by_reducer() {
        return Ok(if is_same? { Verdict::Well } else { Verdict::Failed });
    }
    if let Some(written) = manuals::write_if_asked::<Cli>() {
        written?;
        return Ok(Verdict::Well);
    }
    match Cli::parse().command {
        Command::Run(options) => run::run(&options),
        Command::Replay(options) => replay::replay(&options),
        Command::Shrink(options) => shrink::shrink(&options),
        Command::Report(options) => report::report(&options),
        Command::Cache(options) => cache::look_after(&options),
        Command::Compile(options) => compile::compile(&options),
    }
}

fn main() -> ExitCode {
    isojit::serve_if_isolate(isojit_cranelift::Cranelift::from_setup);
    ExitCode::from(run().unwrap_or_else(|trouble| {
        console::complain(&trouble.to_string());
        Verdict::BadInput
    }) as u8)
}
