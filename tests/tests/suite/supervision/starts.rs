//! Isolates that do not start, or are the wrong ones.

use super::SHORT;
use crate::suite::c_abi::succeeds;
use crate::suite::{SCRIPTED, process};
use isojit::{Client, ErrorKind, Isolate, Task};
use isojit_tests::{Rig, eventually, failure, text};
use std::path::Path;
use std::process::Command;

/// Through another process, so that no child of this one can hold the file open for writing.
fn place(from: &str, to: &Path) {
    succeeds(Command::new("install").arg(from).arg(to));
}

#[test]
fn a_failed_start_names_its_cause_and_shows_the_output() {
    let future = crate::suite::client_of(Isolate::command(SCRIPTED).arg("--from-the-future"));
    for (builder, causes) in [
        (process().setup("!say-and-exit no licence"), ["exited with status 3", "no licence"]),
        (process().setup("!panic early"), ["panicked", "early"]),
        (process().setup("!sleep").start_timeout(SHORT), ["did not answer the handshake", "40ms"]),
        (
            crate::suite::client_of(Isolate::command("true")),
            ["\"true\"", "status 0 before the handshake"],
        ),
        (process().setup("identity build 2").identity("build 1"), ["\"build 2\"", "\"build 1\""]),
        (future, ["speaks protocol version 7", "this program version 2"]),
    ] {
        let error = builder.start().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unavailable
                && causes.iter().all(|cause| error.to_string().contains(cause)),
            "{error}"
        );
    }
}

#[test]
fn failed_starts_back_off_and_the_client_recovers() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("compiler");
    let rig = Rig::start(Client::builder(Isolate::command(&path)).lazy_start(true));
    let attempt = || rig.submit(Task::new("t", "emit back"));
    for repair in ["/bin/false", SCRIPTED] {
        let mut refusals = 0;
        // A submit is refused while the client backs off, and after that is one more try.
        eventually(|| match attempt() {
            Ok(ticket) => {
                assert_eq!(ticket.wait().unwrap_err().kind(), ErrorKind::Unavailable);
                assert_eq!(rig.history.of(&ticket), "queued, dequeued unavailable");
                refusals > 0
            }
            Err(rejected) => {
                assert!(
                    rejected.error().kind() == ErrorKind::Unavailable
                        && rejected.to_string().contains("compiler")
                );
                refusals += 1;
                false
            }
        });
        place(repair, &path);
    }
    eventually(|| attempt().is_ok_and(|ticket| text(&ticket) == "back"));
}

#[test]
fn crashes_do_not_back_off() {
    let rig = Rig::start(process());
    (0..20).for_each(|_| _ = failure(&rig.go("segv")));
    assert_eq!(rig.run("emit next"), "next");
}

#[test]
fn the_original_build_runs_after_its_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("compiler");
    place(SCRIPTED, &path);
    let rig = Rig::start(crate::suite::client_of(Isolate::command(&path)));
    // A worker has the file open once it has run it.
    (0..4 * usize::from(crate::suite::IS_REMOTE)).for_each(|_| _ = failure(&rig.go("abort")));
    place("/bin/false", &path);
    failure(&rig.go("segv"));
    assert_eq!(rig.run("emit original"), "original");
}

#[test]
fn a_script_that_comes_to_start_another_build_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (source, script) = (folder.path().join("source"), folder.path().join("wrapper"));
    let write = |identity| {
        std::fs::write(&source, format!("#!/bin/sh\nSCRIPTED_IDENTITY={identity} \"$1\"\n"))
            .unwrap();
        place(source.to_str().unwrap(), &script);
    };
    write("old");
    let rig = Rig::start(
        crate::suite::client_of(Isolate::command(&script).arg(SCRIPTED)).memory_limit(32 << 20),
    );
    write("new");
    let (greedy, next) = (rig.go("allocate"), rig.go(""));
    assert_eq!(failure(&greedy).kind(), isojit::FailureKind::OutOfMemory);
    let error = next.wait().unwrap_err().to_string();
    assert!(error.contains("\"old\"") && error.contains("\"new\""), "{error}");
}
