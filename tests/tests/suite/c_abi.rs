//! Builds libisojit and the C tests, and runs them. With `ISOJIT_VALGRIND` set, under valgrind.

use crate::suite::{SCRIPTED, Seen, answers, hear};
use isojit::{Event, Isolate, NameForm, Task};
use isojit_tests::{Rig, failure, text};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}: {}\n{printed}", output.status);
    printed
}

fn own_target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("c")
}

/// With a build folder of its own.
pub fn cargo(command: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([command, "--target-dir"]).arg(own_target()).current_dir(WORKSPACE);
    cargo
}

/// `cargo test` builds no shared library by itself.
pub static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = own_target();
    succeeds(cargo("build").args(["-p", "isojit-ffi"]));
    let _ = std::os::unix::fs::symlink("libisojit.so", target.join("debug/libisojit.so.0"));
    target.join("debug")
});

/// A C program, in a scratch folder of its own.
pub struct Program(pub tempfile::TempDir);

impl Program {
    pub fn build(sources: &[&str]) -> Self {
        Self::build_with("cc", "-std=c11", "c", sources)
    }

    fn build_with(compiler: &str, standard: &str, extension: &str, sources: &[&str]) -> Self {
        let program = Self(tempfile::tempdir().unwrap());
        let mut cc = Command::new(compiler);
        cc.current_dir(WORKSPACE)
            .args([standard, "-g", "-Wall", "-Wextra", "-Werror", "-Iffi/include", "-o"])
            .arg(program.path());
        cc.args(sources.iter().map(|source| format!("tests/c/{source}.{extension}")));
        cc.arg("-L").arg(&*LIBRARY).args([
            "-Wl,--as-needed",
            "-lisojit",
            "-lpthread",
            "-ldl",
            "-lm",
            "-Xlinker",
            "-rpath",
            "-Xlinker",
        ]);
        succeeds(cc.arg(&*LIBRARY));
        program
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("program")
    }

    pub fn run(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(self.path());
        if std::env::var_os("ISOJIT_VALGRIND").is_some() {
            command = Command::new("valgrind");
            command
                .args([
                    "-q",
                    "--error-exitcode=9",
                    "--leak-check=full",
                    "--child-silent-after-fork=yes",
                ])
                .arg(self.path());
        }
        crate::suite::for_c_hosts(&mut command, self.0.path());
        succeeds(command.args(arguments).current_dir(&self.0))
    }
}

#[test]
fn every_call_gives_a_status() {
    Program::build(&["api", "compiler"]).run(&[SCRIPTED]);
}

#[test]
fn dumps_bundles_and_replay() {
    Program::build(&["diagnostics"]).run(&[]);
}

#[test]
fn an_interpreter_profiles_for_its_compiler() {
    Program::build(&["interpreter"]).run(&[]);
}

#[test]
fn a_server_that_forks_runs_a_pool() {
    Program::build(&["pool"]).run(&[SCRIPTED]);
}

#[test]
fn a_restarted_host_gets_its_code_from_a_cache() {
    Program::build(&["cache"]).run(&[SCRIPTED]);
}

#[test]
#[ignore = "it needs a C++ compiler"]
fn the_cpp_face_owns_and_catches() {
    Program::build_with("c++", "-std=c++17", "cpp", &["face"]).run(&[]);
}

#[test]
#[ignore = "it needs a C++ compiler"]
fn the_released_cpp_client_works() {
    Program::build_with("c++", "-std=c++17", "cpp", &["../compat/0.2/client"]).run(&[]);
}

#[test]
fn every_export_is_called_by_a_c_test() {
    let sources = std::fs::read_dir(Path::new(WORKSPACE).join("tests/c")).unwrap();
    let sources: String =
        sources.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let symbols = std::fs::read_to_string(Path::new(WORKSPACE).join("ffi/symbols.txt")).unwrap();
    let untested: Vec<_> =
        symbols.lines().filter(|symbol| !sources.contains(&format!("{symbol}("))).collect();
    assert_eq!(untested, [""; 0]);
}

#[test]
fn a_rust_client_works_with_a_c_compiler() {
    let (program, (seen, sink)) = (Program::build(&["api", "compiler"]), Seen::pair());
    let rig =
        Rig::tracing(crate::suite::client_of(Isolate::command(program.path())).identity("c 1"));
    let task = Task::new("t", "?question")
        .compilable(answers(|_, question| Ok(question.to_ascii_uppercase())));
    let task = task.listener(hear(move |_, event| {
        if let Event::TierFinished { graph: Some(graph), .. } = event {
            sink.push(graph.node_types(NameForm::Simple).unwrap().join("/"));
        }
    }));
    assert_eq!(text(&rig.submit(task).unwrap()), "QUESTION");
    assert_eq!(seen.take(), ["Add/FROM A SUPPLIER"]);
    let fatal = rig.go("fatal");
    assert_eq!(failure(&fatal).to_string(), "error: on purpose");
    assert_eq!(rig.history.trace(&fatal).unwrap(), "a\0b");
    assert_eq!(
        (rig.run(""), rig.stats().isolates_started),
        (String::new(), 2 - u64::from(crate::suite::IS_REMOTE))
    );
}
