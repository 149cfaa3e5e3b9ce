//! Isolates that speak the protocol well enough to be heard, and then break it.

use crate::suite::compat::PEER;
use isojit::{Client, ClientBuilder, ErrorKind, FailureKind, Isolate};
use isojit_tests::{PATIENCE, Rig, failure};

const START: &str = "client-hello\nsettings size=u64:0\nsetup
    isolate-hello text:isojit hex:0000 u32:2 u32:2 u64:0 u64:0 u64:0\n";

/// The fields of the offer of a task that `Rig::go` has named with one letter.
fn offer(context: &str) -> String {
    format!("offer {context}=u64:0 rest=dots:50\n")
}

/// Its isolates play the parts of an exchange, as in `tests/compat`.
fn playing(parts: &str) -> (ClientBuilder, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("exchange"), format!("{START}{parts}")).unwrap();
    let isolate = Isolate::command(PEER).arg("exchange").current_dir(folder.path());
    (Client::builder(isolate).lazy_start(true).grace(PATIENCE), folder)
}

#[test]
fn isolates_that_leave_before_any_task_are_not_restarted_for_ever() {
    let (builder, _folder) = playing(&"isolate\npost 10\n".repeat(100));
    let rig = Rig::start(builder);
    let error = rig.go("a").wait_timeout(PATIENCE).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().contains("keep dying before they take a task"), "{error}");
    assert!((8..=10).contains(&rig.stats().isolates_started));
}

#[test]
fn an_isolate_that_fails_two_tasks_loses_neither() {
    let fails = |context, kind| {
        format!("post 1 {context} u64:1\npost 6 {context} u64:1 u64:0 u32:{kind} u32:0\n")
    };
    let first = [offer("a"), offer("b"), fails("a", 3), fails("b", 3)].concat();
    let (builder, folder) =
        playing(&format!("isolate\n{first}isolate\n{}{}", offer("a"), fails("a", 1)));
    let rig = Rig::start(builder.diagnostics(folder.path()));
    let tickets = [rig.go("a"), rig.go("b")];
    for (ticket, last) in tickets.iter().zip(["bailout", "crashed"]) {
        assert_eq!(failure(ticket).kind(), FailureKind::Error);
        assert_eq!(
            rig.history.of(ticket),
            format!("queued, started, failure error, retry, failure {last}")
        );
    }
}

#[test]
fn a_dump_that_nobody_asked_for_is_not_decoded() {
    let (builder, _folder) =
        playing(&format!("isolate\n{}post 1 a u64:1\npost 11 hex:01\n", offer("a")));
    let failed = failure(&Rig::start(builder).go("a"));
    assert_eq!(failed.to_string(), "protocol: a message of kind 11 came out of turn");
}

#[test]
fn a_file_of_holes_is_not_mapped() {
    let failed = failure(&Rig::start(crate::suite::process()).go("in-file sparse"));
    assert_eq!(failed.kind(), FailureKind::Protocol);
    assert!(failed.reason().ends_with("its holes are over the message limit"), "{failed}");
}
