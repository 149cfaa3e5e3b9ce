//! The waited-for event again, with C on both sides of the shared library.

use crate::Outcome;
use std::path::{Path, PathBuf};
use std::process::Command;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn run(command: &mut Command) -> Outcome<String> {
    let output = command.output()?;
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout)?),
        false => Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}

/// Installs the library beside this executable, and builds `event.c` against it.
pub fn build() -> Outcome<PathBuf> {
    let prefix = std::env::current_exe()?.with_file_name("isojit-bench-c");
    run(Command::new("ffi/install.sh").arg(&prefix).current_dir(WORKSPACE))?;
    let source = Path::new(WORKSPACE).join("benches/src/latency/event.c");
    let flags = ["-O2", "-o", "event", "-Iinclude", "-Llib", "-lisojit", "-Wl,-rpath,$ORIGIN/lib"];
    run(Command::new("cc").arg(source).args(flags).current_dir(&prefix))?;
    Ok(prefix.join("event"))
}

pub fn event(program: &Path, cpu: usize, count: u64) -> Outcome<f64> {
    Ok(run(Command::new(program).args([count.to_string(), cpu.to_string()]))?.trim().parse()?)
}
