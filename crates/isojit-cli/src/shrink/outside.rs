//! Shrinking with `llvm-reduce` and `wasm-tools shrink`.
//!
//! Each takes a program that says whether a file is still of interest. That is this program again, which finds
//! the bundle and the compiler's command in its environment, so that no shell sees them.

use super::Smallest;
use crate::bundle::{Bundle, Language, llvm_parts};
use crate::options::{IsolateKind, ShrinkOptions};
use crate::{Trouble, console};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A list in JSON: the bundle, and then the command.
const TEST: &str = "ISOJIT_SHRINK_TEST";
/// How much of a failed reducer's output is shown.
const LAST_LINES: usize = 10;

/// `folder` is the bundle's own, in a scratch folder.
pub fn shrink(
    bundle: &Bundle,
    folder: &Path,
    options: &ShrinkOptions,
) -> Result<Smallest, Trouble> {
    let (own, output) = (std::env::current_exe()?, folder.with_file_name("output"));
    let (header, module) = match bundle.language {
        Language::Wasm => (&[][..], bundle.replay.request()),
        _ => llvm_parts(bundle.replay.request()),
    };
    let input = folder.with_file_name("input");
    std::fs::write(&input, module)?;
    let program = options.reducer.clone().unwrap_or_else(|| default_reducer(bundle.language));
    let mut reducer = Command::new(&program);
    match bundle.language {
        Language::Wasm => reducer.arg("shrink").arg(own),
        _ => reducer.arg("--test").arg(own),
    };
    let test: Vec<OsString> = [folder.into()].into_iter().chain(options.command.clone()).collect();
    reducer.arg(&input).arg("-o").arg(&output).env(TEST, serde_json::to_string(&test)?);
    console::complain(&format!("running {} on {} bytes", program.display(), module.len()));
    run(reducer.env("TMPDIR", folder.with_file_name("")))?;

    // A reducer that finds nothing smaller may write nothing.
    let output = if output.exists() { output } else { input };
    let smallest = std::fs::read(&output)?;
    let text = match bundle.language {
        Language::Wasm => ("smallest.wat", run(Command::new(&program).arg("print").arg(&output))?),
        _ if smallest.starts_with(b"BC\xc0\xde") => {
            let name = program.file_name().unwrap_or_default().to_string_lossy();
            let printer = program.with_file_name(name.replace("reduce", "dis"));
            ("smallest.ll", run(Command::new(printer).arg(&output).args(["-o", "-"]))?)
        }
        _ => ("smallest.ll", smallest.clone()),
    };
    let change = format!("from {} bytes to {}", module.len(), smallest.len());
    Ok(Smallest { request: [header, &smallest].concat(), text, change })
}

/// Debian and its kin put the version in the name.
fn default_reducer(language: Language) -> PathBuf {
    let Language::Llvm(major) = language else { return "wasm-tools".into() };
    let (name, path) =
        (format!("llvm-reduce-{major}"), std::env::var_os("PATH").unwrap_or_default());
    let is_there = std::env::split_paths(&path).any(|folder| folder.join(&name).is_file());
    if is_there { name.into() } else { "llvm-reduce".into() }
}

fn run(command: &mut Command) -> Result<Vec<u8>, String> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().map_err(|error| {
        format!("cannot run {name}: {error}; install it, or name the reducer with --reducer")
    })?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = said.lines().collect();
    let last = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
    Err(format!("{name} failed with {}:\n{last}", output.status))
}

/// If this process is a reducer's test, whether the file in its argument fails as the bundle does.
pub fn test_if_called_by_reducer() -> Option<Result<bool, Trouble>> {
    let (test, file) = (std::env::var(TEST).ok()?, std::env::args_os().nth(1)?);
    let run = || {
        let words: Vec<OsString> = serde_json::from_str(&test)?;
        let (folder, command) = words.split_first().ok_or("no bundle is named")?;
        let mut bundle = Bundle::open(folder.as_ref(), command)?;
        bundle.read_request(file.as_ref())?;
        Ok(bundle.run(bundle.builder(IsolateKind::Process))?.is_same())
    };
    Some(run())
}
