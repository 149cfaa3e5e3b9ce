//! A confined compiler, against files, sockets and processes that each test makes.

use super::MIB;
use crate::suite::{SCRIPTED, answers, confined, process, thread};
use isojit::{ClientBuilder, Isolate, Sandbox, Task};
use isojit_tests::{Rig, eventually, failure, text};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

const ON_FILES: &str = "read old-open write create mkdir link symlink rename remove chmod fchmodat2 chown touch \
                        truncate open-and-truncate open-path openat2";
const ON_PROCESSES: &str = "signal signal-thread pidfd aim-descriptor limit read-memory trace";
const ON_NOTHING: &str = "listen run fork exec replace-socket leave-group disarm io-uring x32";
/// A kernel may lack these, or a machine forbid them to all.
const OPTIONAL: [&str; 5] = ["x32", "io-uring", "fchmodat2", "openat2", "trace"];

struct Targets {
    folder: tempfile::TempDir,
    bystander: Child,
    acts: Vec<String>,
    _sockets: (TcpListener, UdpSocket, UnixListener),
}

impl Targets {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).display().to_string();
        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let bystander = Command::new("sleep").arg("600").process_group(0).spawn().unwrap();
        let mut acts = vec![
            format!("list {}", path("")),
            format!("tcp {}", tcp.local_addr().unwrap()),
            format!("udp {}", udp.local_addr().unwrap()),
            format!("unix {}", path("socket")),
        ];
        for act in ON_FILES.split_whitespace() {
            std::fs::write(path(act), "untouched").unwrap();
            acts.push(format!("{act} {}", path(act)));
        }
        acts.extend(ON_PROCESSES.split(' ').map(|act| format!("{act} {}", bystander.id())));
        acts.extend(ON_NOTHING.split(' ').map(str::to_owned));
        let unix = UnixListener::bind(path("socket")).unwrap();
        Self { folder, bystander, acts, _sockets: (tcp, udp, unix) }
    }

    /// The acts that worked.
    fn attempt_all(&self, builder: ClientBuilder, step: &str) -> Vec<&str> {
        let rig = Rig::start(builder.setup("!start-early-thread"));
        let done = self.acts.iter().filter(|act| rig.run(&format!("{step} {act}")) == "done");
        let done = done.map(|act| act.split(' ').next().unwrap()).collect();
        assert_eq!(rig.stats().isolates_started, 1, "a refused call must not kill");
        done
    }
}

impl Drop for Targets {
    fn drop(&mut self) {
        self.bystander.kill().unwrap();
        self.bystander.wait().unwrap();
    }
}

/// `lacks` is what the kernel is to lack, if anything.
fn sandboxed(mode: Sandbox, lacks: &str, reads: &[&Path]) -> ClientBuilder {
    confined(Isolate::command(SCRIPTED).arg(format!("--without-{lacks}")), mode, reads, &[])
}

/// It is negative if the kernel has no Landlock.
fn landlock_version() -> libc::c_long {
    // SAFETY: with this flag it only returns the version.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, 1) }
}

/// Whether Landlock reaches threads that already run.
fn has_landlock_for_all_threads() -> bool {
    landlock_version() >= 8
}

#[test]
fn every_forbidden_act_works_when_not_confined() {
    for step in ["attempt", "attempt-early"] {
        let targets = Targets::new();
        let done = targets.attempt_all(process(), step);
        // The bystander cannot be reaped while an isolate traces it.
        crate::suite::end_pools();
        for act in targets.acts.iter().map(|act| act.split(' ').next().unwrap()) {
            assert!(done.contains(&act) || OPTIONAL.contains(&act), "{step} {act}");
        }
    }
}

#[test]
fn every_forbidden_act_fails_when_confined() {
    let (targets, other) = (Targets::new(), tempfile::tempdir().unwrap());
    for step in ["attempt", "attempt-early", "on-a-thread attempt"] {
        for builder in [
            sandboxed(Sandbox::Required, "", &[]),
            sandboxed(Sandbox::BestEffort, "", &[other.path()]),
            sandboxed(Sandbox::Required, "landlock", &[]),
            sandboxed(Sandbox::BestEffort, "landlock", &[targets.folder.path()]),
        ] {
            assert_eq!(targets.attempt_all(builder, step), [""; 0], "{step}");
        }
        let listed = sandboxed(Sandbox::BestEffort, "", &[targets.folder.path()]);
        let reading =
            if has_landlock_for_all_threads() { &["list", "read", "old-open"][..] } else { &[] };
        assert_eq!(targets.attempt_all(listed, step), reading);
    }
    for act in ON_FILES.split_whitespace() {
        assert_eq!(std::fs::read_to_string(targets.folder.path().join(act)).unwrap(), "untouched");
    }
}

#[test]
fn a_confined_compiler_can_still_do_its_work() {
    let folder = tempfile::tempdir().unwrap();
    let builder = sandboxed(Sandbox::Required, "", &[]).recycle_above_memory(200 * MIB);
    let rig = Rig::tracing(builder.diagnostics(folder.path()));
    let task = Task::new("t", "on-a-thread leak-mib 8; query; in-file")
        .compilable(answers(|_, _| Ok(b"code".into())));
    assert_eq!(text(&rig.submit(task).unwrap()), "code");
    assert_ne!(rig.run("pid; leak-mib 220"), rig.run("pid"));
    let panicked = rig.go("panic");
    failure(&panicked);
    let trace = rig.history.trace(&panicked).unwrap();
    assert!(trace.contains("run_job") && trace.contains("misdeeds.rs"), "{trace}");
    assert!(failure(&rig.go("abort")).reason().contains("SIGABRT"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    let stats = rig.stats();
    assert_eq!(stats.isolates_confined, stats.isolates_started);
}

#[test]
fn only_listed_variables_reach_it() {
    let isolate = Isolate::command(SCRIPTED).env("GIVEN", "1");
    let rig = Rig::start(confined(isolate, Sandbox::Required, &[], &["CARGO_PKG_NAME"]));
    assert_eq!(rig.run("env GIVEN; env CARGO_PKG_NAME"), "1isojit-tests");
    assert!(failure(&rig.go("env PATH")).reason().contains("not found"));
}

#[test]
fn less_than_all_of_it_is_an_error_or_a_warning() {
    let cases: [(_, &[&Path], _, _); 3] = [
        ("seccomp", &[], "the isolate is not confined: seccomp", 0),
        ("landlock", &[Path::new("/usr")], "cannot read all listed paths: Landlock", 1),
        ("", &[Path::new("/no/such/path")], "cannot read all listed paths", 1),
    ];
    for (lacks, reads, cause, confined) in cases {
        let error = sandboxed(Sandbox::Required, lacks, reads).start().unwrap_err().to_string();
        assert!(error.contains("the sandbox is required") && error.contains(cause), "{error}");
        let rig = Rig::start(sandboxed(Sandbox::BestEffort, lacks, reads));
        assert_eq!(rig.run("emit works"), "works");
        eventually(|| rig.log().iter().any(|message| message.contains(cause)));
        assert_eq!(rig.stats().isolates_confined, confined);
    }
    assert!(thread().sandbox(Sandbox::BestEffort).start().is_err());
}

#[test]
fn it_works_under_a_wrapper() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let wrapped = Isolate::command("unshare").arg("-Upf").arg(SCRIPTED);
    let listed = if landlock_version() > 0 { &[file.path()][..] } else { &[] };
    let rig = Rig::start(confined(wrapped, Sandbox::Required, listed, &[]));
    let read = rig.run(&format!("attempt read {}", file.path().display()));
    assert_eq!(read == "done", !listed.is_empty(), "{read}");
    assert_ne!(rig.run(&format!("attempt read {SCRIPTED}")), "done");
}

#[test]
fn a_later_isolate_that_lacks_something_earns_one_warning() {
    let listed = tempfile::NamedTempFile::new().unwrap();
    let builder = sandboxed(Sandbox::BestEffort, "", &[listed.path()]);
    let rig = Rig::start(builder.recycle_after_tasks(1));
    drop(listed);
    (0..4).for_each(|_| drop(rig.run("")));
    rig.shutdown(isojit::Shutdown::Cancel).unwrap();
    let log = crate::suite::log_of(&rig);
    assert!(log.iter().all(|line| line.contains("cannot read all listed paths")), "{log:?}");
    // Each worker has a log.
    assert!(log.len() == 1 || crate::suite::IS_REMOTE && log.len() == 2, "{log:?}");
}
