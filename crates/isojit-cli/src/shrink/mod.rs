//! `isojit shrink`: the smallest input that fails as a bundle does.

mod clif;
mod edits;
mod outside;

pub use outside::test_if_called_by_reducer;

use crate::bundle::{Bundle, Language};
use crate::options::{IsolateKind, ShrinkOptions};
use crate::{Trouble, Verdict, console};
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// What a reducer has found.
struct Smallest {
    request: Vec<u8>,
    /// The text's file, and the text.
    text: (&'static str, Vec<u8>),
    /// The size before and after, in words.
    change: String,
}

pub fn shrink(options: &ShrinkOptions) -> Result<Verdict, Trouble> {
    let (output, command) = (&options.output, &options.command);
    let mut given = Bundle::open(&options.bundle, command)?;
    let compiler = format!("the bundle is from the compiler {:?}", given.replay.identity());
    if given.language == Language::Unknown {
        let advice = "give your own reducer `isojit replay --request FILE` as its test";
        return Err(
            format!("{compiler}, whose requests are not CLIF, LLVM IR or Wasm: {advice}").into()
        );
    } else if given.lacks_compiler() {
        return Err(format!("{compiler}: give its command after `--`").into());
    } else if given.language == Language::Clif && options.reducer.is_some() {
        return Err("--reducer is for LLVM IR and Wasm, and the bundle has CLIF".into());
    }
    given.fall_back_on_text()?;
    let in_output = |error| format!("{}: {error}", output.display());
    fs::DirBuilder::new().recursive(true).mode(0o700).create(output).map_err(in_output)?;
    if fs::read_dir(output).map_err(in_output)?.next().is_some() {
        return Err(format!(
            "{} is not empty, and nothing in it will be overwritten",
            output.display()
        )
        .into());
    }
    let scratch = tempfile::tempdir()?;
    // Recorded again, its backtrace has this build's names.
    let fresh = record(&mut given, &scratch.path().join("fresh"))?;
    let mut bundle = Bundle::open(&fresh, command)?;
    let Smallest { request, text: (name, text), change } = match bundle.language {
        Language::Clif => clif::shrink(&mut bundle)?,
        _ => outside::shrink(&bundle, &fresh, options)?,
    };
    fs::write(output.join(name), text).map_err(in_output)?;
    bundle.set_request(request);
    for file in fs::read_dir(record(&mut bundle, &scratch.path().join("smallest"))?)? {
        let file = file?;
        fs::copy(file.path(), output.join(file.file_name())).map_err(in_output)?;
    }
    console::say(&format!("{change}: {}", output.join(name).display()));
    Ok(Verdict::Well)
}

/// Runs a bundle, which must fail as before, and returns the new bundle that it leaves in `folder`.
fn record(bundle: &mut Bundle, folder: &Path) -> Result<PathBuf, Trouble> {
    bundle.replay.set_diagnostics(folder);
    let ending = bundle.run(bundle.builder(IsolateKind::Process))?;
    if !ending.is_same() {
        return Err(format!(
            "it does not fail as it did, so it cannot be shrunk; the replay gave {ending}"
        )
        .into());
    }
    Ok(fs::read_dir(folder)?.next().ok_or("the failure left no bundle")??.path())
}
