//! Workers and HAProxy as child processes.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// The repository's `deploy` folder.
pub const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");

/// It is killed when this is dropped, or when the thread that started it ends, as by a signal.
pub struct Server {
    /// Its process.
    pub child: Child,
    /// Where it listens.
    pub address: SocketAddr,
    /// What copies its output from a small pipe to its log, if anything does.
    pub log_reader: Option<Child>,
    folder: tempfile::TempDir,
}

fn end_with_this_thread(command: &mut Command) -> &mut Command {
    // SAFETY: it makes one system call, which takes no pointer.
    unsafe {
        command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        })
    }
}

/// Signals a child that has not been reaped.
pub fn signal(child: &Child, signal: i32) {
    // SAFETY: it only signals that child.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

impl Server {
    fn spawn(
        command: &mut Command,
        address: SocketAddr,
        folder: tempfile::TempDir,
        has_reader: bool,
    ) -> Self {
        let mut log = OwnedFd::from(File::create(folder.path().join("log")).unwrap());
        let log_reader = has_reader.then(|| {
            let (reader, writer) = std::io::pipe().unwrap();
            // SAFETY: it only shrinks the pipe.
            unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETPIPE_SZ, 4096) };
            let file = std::mem::replace(&mut log, writer.into());
            end_with_this_thread(Command::new("cat").stdin(reader).stdout(file)).spawn().unwrap()
        });
        let child =
            end_with_this_thread(command).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let child = child.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, address, log_reader, folder }
    }

    /// Runs a whole command of `isojitd worker`, and waits until it listens.
    pub fn worker(command: &mut Command) -> Self {
        Self::start_worker(command, false)
    }

    /// The same, with a [`Server::log_reader`].
    pub fn worker_with_log_reader(command: &mut Command) -> Self {
        Self::start_worker(command, true)
    }

    fn start_worker(command: &mut Command, has_reader: bool) -> Self {
        let mut worker =
            Self::spawn(command, ([0; 4], 0).into(), tempfile::tempdir().unwrap(), has_reader);
        let start = Instant::now();
        loop {
            let log = worker.log();
            if let Some((line, _)) =
                log.split_once("listening at ").and_then(|it| it.1.split_once('\n'))
            {
                worker.address = line.parse().unwrap();
                return worker;
            }
            let has_ended = worker.child.try_wait().unwrap().is_some();
            assert!(!has_ended && start.elapsed().as_secs() < 120, "{}", worker.log());
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Runs `haproxy` with the repository's configuration. Its site is the example's, with this `bind` and
    /// these workers, each with its options.
    pub fn haproxy(mut haproxy: Command, bind: &str, workers: &[String], isolates: usize) -> Self {
        let example = std::fs::read_to_string(format!("{DEPLOY}/site.cfg")).unwrap();
        let servers = |more: &str| {
            let server = |(index, worker)| format!("    server worker{index} {worker}{more}\n");
            workers.iter().enumerate().map(server).collect()
        };
        let change = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["bind", ..] => format!("    bind {bind} proto h2\n"),
            ["server", "worker1", _, "maxconn", _] => servers(&format!(" maxconn {isolates}")),
            ["server", "worker1", _] => servers(""),
            ["server", ..] => String::new(),
            _ => format!("{line}\n"),
        };
        let folder = tempfile::tempdir().unwrap();
        let site = folder.path().join("site.cfg");
        std::fs::write(&site, example.lines().map(change).collect::<String>()).unwrap();
        haproxy.args(["-db", "-n", "1000", "-f", &format!("{DEPLOY}/haproxy.cfg"), "-f"]).arg(site);
        let address = bind.split(' ').next().and_then(|it| it.parse().ok());
        Self::spawn(&mut haproxy, address.unwrap_or(([0; 4], 0).into()), folder, false)
    }

    /// The same on a free port of loopback.
    pub fn proxy_for(workers: &[Self], isolates: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, mut haproxy) = (listener.local_addr().unwrap(), Command::new("haproxy"));
        haproxy.stdin(OwnedFd::from(listener));
        let workers: Vec<_> = workers.iter().map(|worker| worker.address.to_string()).collect();
        let mut proxy = Self::haproxy(haproxy, "fd@0", &workers, isolates);
        proxy.address = address;
        proxy
    }

    /// For a relay.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// What it has printed.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// A worker's whole answer to a plain HTTP request.
    pub fn get(&self, path: &str) -> String {
        let (mut stream, mut answer) = (TcpStream::connect(self.address).unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    /// One of a worker's metrics, with its labels. One that it has not counted yet is 0.
    pub fn metric(&self, name: &str) -> u64 {
        let (metrics, prefix) = (self.get("/metrics"), format!("isojit_{name} "));
        metrics.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).unwrap_or(0)
    }

    /// Sends it a signal.
    pub fn signal(&self, number: i32) {
        signal(&self.child, number);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        for child in [&mut self.child].into_iter().chain(&mut self.log_reader) {
            // Either fails only if it has been reaped.
            let _ = (child.kill(), child.wait());
        }
        if std::thread::panicking() {
            eprintln!("{} printed:\n{}", self.address, self.log());
        }
    }
}

/// `isojitd`, which Cargo builds into the folder of this other program.
pub fn isojitd_beside(program: impl AsRef<OsStr>) -> PathBuf {
    program_beside(program, "isojit-server", "isojitd")
}

/// The same for a program of any package.
pub fn program_beside(program: impl AsRef<OsStr>, package: &str, name: &str) -> PathBuf {
    let path = Path::new(&program).with_file_name(name);
    assert!(path.exists(), "{path:?} is missing: build the package {package} too");
    path
}
