//! Where a compiler was when it crashed, or ran out of time.

use super::SHORT;
use crate::suite::{SCRIPTED, confined, process};
use isojit::{FailureKind, Isolate, Sandbox, Task};
use isojit_tests::{Rig, failure};

const COMMIT: &str = ": isojit_tests::misdeeds::commit (scripted+0x";
const COMPILE: &str = "isojit_tests::script::Scripted as isojit::compiler::Compiler>::compile";

#[track_caller]
fn has_in_order(trace: &str, parts: &[&str]) {
    let find = |rest: &str, part| rest.find(part).unwrap_or_else(|| panic!("no {part} in {trace}"));
    parts.iter().fold(trace, |rest, part| &rest[find(rest, *part)..]);
    assert_eq!(trace.matches("native backtrace").count(), 1, "{trace}");
}

fn rigs() -> [Rig; 2] {
    [process(), confined(Isolate::command(SCRIPTED), Sandbox::Required, &[], &[])].map(Rig::tracing)
}

#[test]
fn a_crash_names_its_functions_and_keeps_its_signal() {
    let cases: [(_, _, &[&str]); 7] = [
        ("segv", "SIGSEGV", &["got SIGSEGV at address 0x8.", COMMIT, COMPILE]),
        ("abort", "SIGABRT", &["got SIGABRT.", "abort (libc", COMMIT, COMPILE]),
        ("call-null", "SIGSEGV", &["at address 0x0.", COMMIT, COMPILE]),
        ("free-twice", "SIGABRT", &["double free", "got SIGABRT.", COMMIT, COMPILE]),
        ("on-a-thread segv", "SIGSEGV", &[COMMIT, "commit::{{closure}}"]),
        (
            "overflow",
            "SIGABRT",
            &["got SIGSEGV", "misdeeds::recurse", " times", "overflowed its stack"],
        ),
        ("on-a-thread overflow", "SIGABRT", &["got SIGSEGV", "misdeeds::recurse", " times"]),
    ];
    for rig in rigs() {
        for (script, signal, parts) in cases {
            let ticket = rig.go(script);
            assert!(failure(&ticket).reason().ends_with(signal), "{script}: {}", failure(&ticket));
            has_in_order(&rig.history.trace(&ticket).unwrap(), parts);
        }
    }
}

/// Unlike a deadline, a limit on CPU time cannot pass before the compiler has got there.
#[test]
fn a_time_out_shows_where_it_was() {
    for rig in rigs() {
        let task = Task::new("t", "phase loop; spin").deadline(None).cpu_limit(3 * SHORT);
        let ticket = rig.submit(task).unwrap();
        assert_eq!(failure(&ticket).kind(), FailureKind::TimedOut);
        assert!(failure(&ticket).reason().ends_with("in phase loop"));
        has_in_order(
            &rig.history.trace(&ticket).unwrap(),
            &["the isolate is out of time", COMMIT, COMPILE],
        );
    }
}

#[test]
fn a_compiler_that_does_not_answer_is_killed_all_the_same() {
    let rig = Rig::tracing(crate::suite::lasting_process());
    rig.run("block-signals");
    let ticket = rig.submit(Task::new("t", "spin").deadline(SHORT)).unwrap();
    assert_eq!(failure(&ticket).kind(), FailureKind::TimedOut);
    assert!(!rig.history.trace(&ticket).unwrap_or_default().contains("backtrace"));
    assert_eq!(rig.run("emit next"), "next");
}

#[test]
fn a_crash_that_ends_after_the_deadline_is_still_a_crash() {
    let rig = Rig::start(crate::suite::lasting_process());
    // On a busy machine it may be killed before it has run again.
    let is_a_crash = |_| {
        rig.run("abort-when-out-of-time");
        let ticket = rig.submit(Task::new("t", "sleep").deadline(SHORT)).unwrap();
        failure(&ticket).to_string() == "crashed: the isolate was killed by SIGABRT"
    };
    assert!((0..20).any(is_a_crash));
}

#[test]
fn a_bundle_has_the_backtrace() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::start(process().diagnostics(folder.path()));
    let ticket = rig.go("1:segv; 2:error other");
    failure(&ticket);
    let log = ticket.summary().unwrap().bundle().unwrap().join("retry.log");
    has_in_order(&std::fs::read_to_string(log).unwrap(), &["First attempt", COMMIT, "Retrying"]);
}
