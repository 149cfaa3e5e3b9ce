//! The cache where it concerns a compiler's files, or many processes. `../suite/cache` has the rest.

mod builds;
mod crowd;
mod disk;
mod inputs;
mod room;

use std::path::Path;
use std::process::Command;

const SCRIPTED: &str = env!("CARGO_BIN_EXE_scripted");

/// In another process, so that no child of this one inherits the file while it is open for writing.
fn shell(folder: &Path, script: &str) {
    assert!(
        Command::new("sh")
            .args(["-ec", script, SCRIPTED])
            .current_dir(folder)
            .status()
            .unwrap()
            .success()
    );
}
