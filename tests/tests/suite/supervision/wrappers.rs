//! Limits and kills reach an isolate that another program has started.

use super::{MIB, SHORT};
use crate::suite::SCRIPTED;
use crate::suite::c_abi::Program;
use isojit::{Client, ClientBuilder, FailureKind, Isolate, Task};
use isojit_tests::{Rig, eventually, failure, is_gone};

const WRAPPERS: [&str; 6] = [
    "unshare -Upf",
    "bwrap --unshare-pid --dev-bind / /",
    "bwrap --unshare-pid --as-pid-1 --new-session --dev-bind / /",
    "bwrap --unshare-pid --new-session --dev-bind / / --proc /proc",
    "setsid --fork --wait",
    "setsid --fork --wait bwrap --unshare-pid --dev-bind / /",
];

fn through(wrapper: &str) -> ClientBuilder {
    let mut words = wrapper.split(' ');
    let isolate = Isolate::command(words.next().unwrap());
    crate::suite::client_of(words.fold(isolate, Isolate::arg).arg(SCRIPTED))
}

/// The process at the end of the line that `pid` has started.
fn innermost(pid: u32) -> u32 {
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    children.trim().parse().map_or(pid, innermost)
}

#[test]
fn the_memory_limit_measures_the_isolate() {
    for wrapper in WRAPPERS {
        let rig = Rig::start(through(wrapper).memory_limit(64 * MIB).deadline(500 * SHORT));
        assert_eq!(failure(&rig.go("allocate")).kind(), FailureKind::OutOfMemory, "{wrapper}");
        assert_eq!(rig.run("emit next"), "next");
    }
}

#[test]
fn a_hung_isolate_is_gone_when_its_deadline_is_reported() {
    for wrapper in WRAPPERS {
        let (heard, pids) = crate::suite::Seen::pair();
        let rig =
            Rig::start(through(wrapper).listener(crate::suite::hear(move |compilation, event| {
                if let isojit::Event::Success { .. } = event {
                    heard.push(innermost(compilation.pid().unwrap()));
                }
            })));
        rig.run("");
        let hung = rig.submit(Task::new("t", "sleep").deadline(SHORT)).unwrap();
        assert_eq!(failure(&hung).kind(), FailureKind::TimedOut);
        let pid = pids.take()[0];
        let has_survived = !is_gone(pid);
        if has_survived {
            super::signal(pid, libc::SIGKILL);
        }
        assert!(!has_survived, "{wrapper}");
    }
}

#[test]
fn a_hung_isolate_dies_with_its_host() {
    use std::io::BufRead;
    let program = Program::build(&["conditions"]);
    for wrapper in WRAPPERS {
        let mut command = std::process::Command::new(program.path());
        command.current_dir(&program.0).arg("hangs_under").args(wrapper.split(' ')).arg(SCRIPTED);
        let mut host = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        std::io::BufReader::new(host.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let isolate = innermost(line.trim().parse().unwrap());
        host.kill().unwrap();
        host.wait().unwrap();
        eventually(|| is_gone(isolate));
    }
}

#[test]
fn a_crash_is_reported_though_the_wrapper_goes_on() {
    let wrapper = Isolate::command("sh").arg("-c").arg("$0; exec sleep 600").arg(SCRIPTED);
    let rig = Rig::start(crate::suite::client_of(wrapper).deadline(None).grace(SHORT));
    assert_eq!(failure(&rig.go("abort")).kind(), FailureKind::Crashed);
    assert_eq!(rig.run("emit next"), "next");
}

#[test]
fn a_namespace_that_never_gets_to_its_compiler_is_killed_too() {
    let (folder, mut words) = (tempfile::tempdir().unwrap(), WRAPPERS[0].split(' '));
    // Its `/proc` is still ours, so this is the id that we know it by.
    let script =
        "read pid rest </proc/self/stat; echo $pid >pid.new; mv pid.new pid; exec sleep 600";
    let isolate = Isolate::command(words.next().unwrap()).current_dir(folder.path());
    let client = Client::builder(words.chain(["sh", "-c", script]).fold(isolate, Isolate::arg));
    let client = client.lazy_start(true).start().unwrap();
    client.submit(Task::new("t", "")).unwrap();
    let read = || std::fs::read_to_string(folder.path().join("pid"));
    eventually(|| read().is_ok());
    drop(client);
    eventually(|| is_gone(read().unwrap().trim().parse().unwrap()));
}

#[test]
fn a_trap_ends_the_isolate() {
    for wrapper in WRAPPERS {
        let rig = Rig::start(through(wrapper));
        assert_eq!(failure(&rig.go("trap")).kind(), FailureKind::Crashed, "{wrapper}");
    }
}
