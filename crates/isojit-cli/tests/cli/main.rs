//! The `isojit` program, as its users run it.

mod cache;
mod compat;
mod diagnostics;
mod remote;
mod report;
mod run;
mod shrink;
mod supervision;
mod tiered;

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

const ISOJIT: &str = env!("CARGO_BIN_EXE_isojit");

struct Ran {
    status: i32,
    out: String,
    err: String,
}

impl Ran {
    #[track_caller]
    fn ends(&self, status: i32, last_line: &str) {
        assert_eq!(
            (self.status, self.out.lines().last().unwrap_or("")),
            (status, last_line),
            "{}{}",
            self.out,
            self.err
        );
    }
}

/// A scratch folder to run in, which has the examples and the files of these tests.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let sources = ["../../examples", "tests/files"].map(|path| {
            std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
        });
        for example in sources.into_iter().flatten().flatten() {
            std::fs::copy(example.path(), folder.0.path().join(example.file_name())).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn isojit(&self, words: &str) -> Ran {
        self.run(Command::new(ISOJIT).args(words.split(' ')))
    }

    /// Under one of the shell's limits, such as `-n 20`.
    fn isojit_under(&self, limit: &str, words: &str) -> Ran {
        let script = format!("ulimit {limit} && exec \"$0\" {words}");
        self.run(Command::new("sh").args(["-c", &script, ISOJIT]))
    }

    fn run(&self, command: &mut Command) -> Ran {
        let output = command.current_dir(&self.0).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran {
            status: output.status.code().unwrap_or_else(|| panic!("{}: {err}", output.status)),
            out,
            err,
        }
    }
}
