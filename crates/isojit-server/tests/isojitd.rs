//! `isojitd` as its operator uses it, with this test's executable as the compiler.

use isojit::{Client, Isolate};
use isojit_tests::{Rig, Scripted, eventually, failure, is_gone, text};
use rustix::process::{Pid, Signal, kill_process};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::{Child, Command, Output};

isojit::register_compiler!(Scripted::from_setup);

fn isojitd() -> Command {
    Command::new(env!("CARGO_BIN_EXE_isojitd"))
}

struct Daemon {
    child: Child,
    socket: PathBuf,
    folder: tempfile::TempDir,
}

impl Daemon {
    /// Waits for it as systemd does.
    fn start(options: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (socket, notify) = (folder.path().join("pool"), folder.path().join("notify"));
        let (systemd, mut command) = (UnixDatagram::bind(&notify).unwrap(), isojitd());
        command.args(["pool", "--socket"]).arg(&socket).args(options.split_whitespace());
        command.arg("--").arg(std::env::current_exe().unwrap()).env("NOTIFY_SOCKET", notify);
        let log = std::fs::File::create(folder.path().join("log")).unwrap();
        let child = command.stderr(log).spawn().unwrap();
        let mut said = [0; 8];
        systemd.set_read_timeout(Some(isojit_tests::PATIENCE)).unwrap();
        systemd.recv(&mut said).unwrap();
        assert_eq!(&said, b"READY=1\n");
        Self { child, socket, folder }
    }

    fn host(&self) -> Rig {
        Rig::start(Client::builder(Isolate::pool(&self.socket)))
    }

    fn status(&self, options: &[&str]) -> Output {
        isojitd().args(["status", "--socket"]).arg(&self.socket).args(options).output().unwrap()
    }

    fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        eventually(|| !self.socket.exists());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn it_confines_by_default_and_its_status_shows_what_happened() {
    let daemon = Daemon::start("--isolates 3 --memory-limit 64MiB");
    let host = daemon.host();
    assert!(failure(&host.go("read /etc/passwd")).reason().contains("not permitted"));
    failure(&host.go("allocate"));
    failure(&host.go("abort"));
    let running = host.go("heed-cancel");
    let isolate = host.history.await_event(&running, "started");
    let _ = Client::builder(Isolate::pool(&daemon.socket))
        .setup("!say-and-exit \x1b[2J")
        .start()
        .unwrap_err();

    let json: serde_json::Value =
        serde_json::from_slice(&daemon.status(&["--json"]).stdout).unwrap();
    let counts = ["capacity", "hosts", "hosts_waiting", "crashes", "over_memory", "failed_starts"];
    assert_eq!(counts.map(|key| json[key].as_u64().unwrap()), [3, 1, 0, 1, 1, 1]);
    let lent = json["isolates"].as_array().unwrap().iter().find(|it| it["pid"] == isolate).unwrap();
    assert!(
        lent["state"] == "lent" && lent["host"] == std::process::id() && lent["confined"] == true
    );
    let words = String::from_utf8(daemon.status(&[]).stdout).unwrap();
    let line = format!("{isolate}: lent, host {}", std::process::id());
    for part in [&line, "1 connected, 0 waiting", "1 crashed", "on average", "\\u{1b}[2J"] {
        assert!(words.contains(part), "{words}");
    }
}

#[test]
fn quiet_leaves_out_what_a_host_is_told() {
    for (options, is_said) in [("", true), ("--quiet", false)] {
        let mut daemon = Daemon::start(options);
        let host = daemon.host();
        failure(&host.go("abort"));
        daemon.terminate();
        daemon.child.wait().unwrap();
        let log = std::fs::read_to_string(daemon.folder.path().join("log")).unwrap();
        assert_eq!([log.contains("listening"), log.contains("SIGABRT")], [is_said; 2], "{log}");
    }
}

#[test]
fn sigterm_drains_it() {
    let mut daemon = Daemon::start("--sandbox off");
    let (host, gate) = (daemon.host(), daemon.folder.path().join("open"));
    let running = host.go(&format!("await {}; pid", gate.display()));
    host.history.await_event(&running, "started");
    daemon.terminate();
    assert!(daemon.child.try_wait().unwrap().is_none());
    std::fs::write(gate, "").unwrap();
    let isolate = text(&running).parse().unwrap();
    assert!(daemon.child.wait().unwrap().success() && is_gone(isolate));
    let gone = daemon.status(&[]);
    assert!(
        gone.status.code() == Some(1)
            && String::from_utf8_lossy(&gone.stderr).contains("No such file")
    );
}

#[test]
fn a_second_signal_ends_it_at_once() {
    let mut daemon = Daemon::start("--drain-timeout 1h");
    let host = daemon.host();
    let stuck = host.submit(isojit::Task::new("t", "spin").deadline(None)).unwrap();
    host.history.await_event(&stuck, "started");
    daemon.terminate();
    daemon.terminate();
    assert!(failure(&stuck).reason().contains("the pool has shut down"));
    assert!(daemon.child.wait().unwrap().success());
}

#[test]
fn what_cannot_work_is_named() {
    let daemon = Daemon::start("");
    for (arguments, status, cause) in [
        ("-- true", 1, "another process is listening"),
        ("-- no-such-compiler", 1, "no-such-compiler"),
        ("--isolates 0 -- true", 1, "from 1 to 256"),
        ("--setup /no/such/file -- true", 1, "/no/such/file"),
        ("--setup /dev/zero -- true", 1, "at most 16 MiB"),
        ("--allow-user no-such-user -- true", 2, "no such user"),
        ("--time-slice soon -- true", 2, "--time-slice"),
        ("", 2, "COMPILER"),
    ] {
        let output = isojitd()
            .args(["pool", "--socket"])
            .arg(&daemon.socket)
            .args(arguments.split_whitespace())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(status) && said.contains(cause),
            "{arguments}: {said}"
        );
    }
}
