//! What a pool promises beyond what an own isolate does. `../pooled` has the rest.

mod caps;
mod deaths;
mod fairness;
mod outages;
mod setups;
mod socket;
mod trust;

use isojit::{Client, ClientBuilder, Isolate};
use isojit_pool::{IsolateState, Pool, PoolBuilder, PoolStatus};
use isojit_tests::{PATIENCE, Rig, eventually};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

const SCRIPTED: &str = env!("CARGO_BIN_EXE_scripted");
/// A limit that a test means to hit.
const SHORT: Duration = Duration::from_millis(40);
const MIB: u64 = 1 << 20;

/// A socket's path, in a folder of its own.
struct Place {
    folder: tempfile::TempDir,
    socket: PathBuf,
}

impl Place {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { socket: folder.path().join("pool"), folder }
    }

    /// One isolate, and no limit that a slow machine could hit.
    fn pool(&self) -> PoolBuilder {
        let builder = Pool::builder(&self.socket, Isolate::command(SCRIPTED));
        builder
            .isolates(1)
            .stall_limit(10 * PATIENCE)
            .cancel_grace(10 * PATIENCE)
            .idle_timeout(10 * PATIENCE)
    }

    fn client(&self) -> ClientBuilder {
        Client::builder(Isolate::pool(&self.socket))
    }

    fn host(&self) -> Rig {
        Rig::start(self.client())
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn status(&self) -> PoolStatus {
        PoolStatus::of(&self.socket).unwrap()
    }

    #[track_caller]
    fn await_waiting(&self, hosts: usize) {
        eventually(|| self.status().hosts_waiting == hosts);
    }

    #[track_caller]
    fn await_idle(&self, isolates: usize) {
        eventually(|| {
            self.status().isolates.iter().map(|it| it.state).eq(vec![IsolateState::Idle; isolates])
        });
    }
}

/// A host or a pool in another process.
struct Process {
    child: Child,
    lines: std::io::Lines<BufReader<ChildStdout>>,
}

impl Process {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn pool(socket: &Path) -> Self {
        let mut pool = Self::start(Command::new(SCRIPTED).arg("--lends").arg(socket));
        assert_eq!(pool.line(), "ready");
        pool
    }

    /// Returns once its task has started, with the isolate's id.
    fn host(socket: &Path, script: &str) -> (Self, u32) {
        let mut host = Self::start(Command::new(SCRIPTED).arg("--borrows").arg(socket).arg(script));
        let isolate = host.line().parse().unwrap();
        (host, isolate)
    }

    fn line(&mut self) -> String {
        self.lines.next().unwrap().unwrap()
    }

    fn signal(&self, signal: i32) {
        // SAFETY: it only signals a child that has not been reaped.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
        if signal == libc::SIGSTOP {
            let stat = format!("/proc/{}/stat", self.child.id());
            eventually(|| std::fs::read_to_string(&stat).unwrap().contains(") T "));
        }
    }

    fn children(&self) -> Vec<u32> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let lists: String = threads
            .flat_map(|it| std::fs::read_to_string(it.unwrap().path().join("children")))
            .collect();
        lists.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// Runs a script, through any back-off.
fn run_once_it_can(host: &Rig, script: &str) -> String {
    let mut code = None;
    eventually(|| {
        code =
            host.submit(isojit::Task::new("t", script)).ok().and_then(|ticket| ticket.wait().ok());
        code.is_some()
    });
    String::from_utf8(code.unwrap().to_vec()).unwrap()
}
