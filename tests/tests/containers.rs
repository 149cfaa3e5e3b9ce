//! Hosts and pools in a cgroup with little memory, where the kernel must never have to kill.

use isojit_tests::eventually;
use isojit_tests::one_task::outcome;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

const SCRIPTED: &str = env!("CARGO_BIN_EXE_scripted");

/// A cgroup of 128 MiB below the test's own.
struct Container {
    folder: PathBuf,
    /// One runs at a time, as together they would only test the machine's scheduler.
    _turn: MutexGuard<'static, ()>,
}

impl Container {
    fn new() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let path_after = |start| own.lines().find_map(|line| Some(line.split_once(start)?.1));
        let (parent, limit, swap) = match path_after(":memory:") {
            Some(path) => (
                format!("/sys/fs/cgroup/memory{path}"),
                "memory.limit_in_bytes",
                "memory.swappiness",
            ),
            None => {
                (format!("/sys/fs/cgroup{}", path_after("0::")?), "memory.max", "memory.swap.max")
            }
        };
        let folder = Path::new(&parent).join(format!("isojit-test-{}", std::process::id()));
        let container = Self { folder, _turn };
        let set = |file, value| fs::write(container.folder.join(file), value);
        if let Err(error) = fs::create_dir(&container.folder).and_then(|()| set(limit, "128M")) {
            eprintln!(
                "SKIPPED: this user cannot make a cgroup with a memory limit in {parent}: {error}"
            );
            return None;
        }
        // A kernel without swap has no such file.
        let _ = set(swap, "0");
        Some(container)
    }

    fn enter(&self) -> String {
        format!("echo $$ >{}/cgroup.procs", self.folder.display())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("{}; exec \"$@\"", self.enter()), "sh"]).args(arguments);
        command
    }

    /// What a host in it gets.
    fn run(&self, script: &str, option: &str) -> String {
        outcome(&mut self.command(&[SCRIPTED, "--runs", script, option])).1
    }

    fn kills(&self) -> u32 {
        let files = ["memory.oom_control", "memory.events"].map(|file| self.folder.join(file));
        let text: String = files.iter().flat_map(fs::read_to_string).collect();
        text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // Its last processes take a moment to end.
        eventually(|| !self.folder.exists() || fs::remove_dir(&self.folder).is_ok());
    }
}

/// A pool in a process of its own, and the option for its hosts.
struct Pool {
    process: Child,
    option: String,
    _folder: tempfile::TempDir,
}

impl Pool {
    fn start(mut command: Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("pool");
        command.arg("--lends").arg(&socket).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        BufReader::new(process.stdout.take().unwrap()).lines().next();
        Self { process, option: format!("pool={}", socket.display()), _folder: folder }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // That closes its standard input, at which it ends.
        self.process.wait().unwrap();
    }
}

#[test]
fn a_result_that_does_not_fit_fails_its_task_and_one_that_fits_arrives() {
    let Some(container) = Container::new() else { return };
    let pool = Pool::start(Command::new(SCRIPTED));
    assert!(container.run("emit-many 200000000", &pool.option).starts_with("out_of_memory"));
    assert_eq!(container.run("emit-many 80000000", &pool.option), "80000000 bytes");
    assert_eq!(container.kills(), 0);
}

#[test]
fn an_entry_that_does_not_fit_is_not_copied() {
    let Some(container) = Container::new() else { return };
    let folder = tempfile::tempdir().unwrap();
    let option = format!("cache={}", folder.path().display());
    for script in ["emit-many 200000000", "emit-many 200000000; in-file"] {
        outcome(Command::new(SCRIPTED).args(["--runs", script, &option]));
        assert!(container.run(script, &option).starts_with("out_of_memory"), "{script}");
    }
    assert_eq!(container.kills(), 0);
}

/// The guard samples, so it can act first only if it gets a core in time. These compilers leave it that.
#[test]
fn a_runaway_compiler_is_ended_before_the_kernel_acts() {
    let Some(container) = Container::new() else { return };
    let pool = Pool::start(container.command(&[SCRIPTED]));
    for option in ["", &pool.option] {
        for script in ["grow-in-step heap", "grow-in-step file"] {
            let error = container.run(script, option);
            assert!(error.starts_with("out_of_memory: the cgroup had only"), "{script}: {error}");
        }
    }
    assert_eq!(container.kills(), 0);
}

#[test]
fn a_compiler_that_races_the_guard_is_out_of_memory_whoever_ends_it() {
    let Some(container) = Container::new() else { return };
    let pool = Pool::start(container.command(&[SCRIPTED]));
    for option in ["", &pool.option] {
        for script in ["allocate", "leak-mib 1000", "fill-code-file-mib 1000"] {
            let error = container.run(script, option);
            assert!(error.starts_with("out_of_memory"), "{script}: {error}");
        }
    }
}

#[test]
fn a_neighbours_runaway_compiler_does_not_cost_a_host_its_own() {
    let Some(container) = Container::new() else { return };
    let folder = tempfile::tempdir().unwrap();
    let [begun, go_on] = ["begun", "go-on"].map(|name| folder.path().join(name));
    let script =
        format!("leak-mib 20; touch {}; await {}; emit spared", begun.display(), go_on.display());
    std::thread::scope(|scope| {
        let innocent = scope.spawn(|| container.run(&script, ""));
        eventually(|| begun.exists());
        assert!(container.run("allocate", "").starts_with("out_of_memory"));
        fs::write(&go_on, "").unwrap();
        assert_eq!(innocent.join().unwrap(), "spared");
    });
}

#[test]
fn a_compilation_that_fits_is_left_alone_though_page_cache_fills_the_cgroup() {
    let Some(container) = Container::new() else { return };
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let output = format!("of={}", file.path().display());
    let fill = ["dd", "if=/dev/zero", &output, "bs=1M", "count=120", "conv=fsync", "status=none"];
    assert!(container.command(&fill).status().unwrap().success());
    assert_eq!(container.run("leak-mib 100; burn-ms 50; emit fits", ""), "fits");
}

#[test]
fn an_isolate_that_the_kernel_kills_is_out_of_memory() {
    let Some(container) = Container::new() else { return };
    // The isolate alone enters the cgroup, so its host sees no shortage.
    let wrapper = format!("argument={}; exec {SCRIPTED}", container.enter());
    let run = |script| {
        let options = ["--runs", script, "program=sh", "argument=-ec", &wrapper];
        outcome(Command::new(SCRIPTED).args(options)).1
    };
    assert_eq!(
        run("allocate"),
        "out_of_memory: the isolate was killed by the kernel for want of memory"
    );
    assert_eq!(run("kill"), "crashed: the isolate was killed by SIGKILL");
}
