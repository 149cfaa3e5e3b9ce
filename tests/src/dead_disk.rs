//! A disk that stops answering: a FUSE file system whose server never speaks, in a namespace of the test's own.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

const MOUNT: &str = "exec 9<>/dev/fuse && \
    mount -inc -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 dead \"$0/disk\"";

/// Dropping it aborts whatever waits for it.
pub struct DeadDisk(tempfile::TempDir);

fn in_namespace(script: &str) -> Command {
    let mut command = Command::new("unshare");
    // SAFETY: it only reads this process's user.
    let namespaces = if unsafe { libc::geteuid() } == 0 { "-m" } else { "-Urm" };
    command.args([namespaces, "sh", "-c", script]);
    command
}

impl DeadDisk {
    /// `None`, with a message, if this user cannot mount one.
    pub fn new() -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("disk")).unwrap();
        if !in_namespace(MOUNT).arg(folder.path()).status().is_ok_and(|status| status.success()) {
            eprintln!("SKIPPED: this user cannot mount a FUSE file system");
            return None;
        }
        Some(Self(folder))
    }

    /// A path on it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("disk").join(name)
    }

    /// Runs `program` where the disk can be made to stop. It works until then.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let pause_while = |test| format!("while [ {test} ]; do sleep 0.02; done");
        let before = pause_while("-e \"$0\" -a ! -e \"$0/stop\"");
        let after = pause_while("-e \"$0/stop\"");
        let server =
            format!("({before}; {MOUNT} && touch \"$0/stopped\"; {after}) >/dev/null 2>&1 &");
        let start = pause_while("-e \"$0/stop\" -a ! -e \"$0/stopped\"");
        let mut command = in_namespace(&format!("{server} {start}; exec \"$@\""));
        command.arg(self.0.path()).arg(program);
        command
    }

    /// It will have stopped before the next command runs.
    pub fn stop_from_the_start(&self) {
        std::fs::write(self.0.path().join("stop"), "").unwrap();
    }

    /// Stops it under a command that runs.
    pub fn stop(&self) {
        self.stop_from_the_start();
        crate::eventually(|| self.0.path().join("stopped").exists());
    }
}
