//! Tasks that run after others, with their code.

use super::{both, process};
use isojit::{
    Cache, CompileError, Compiler, ErrorKind, FailureKind, Finished, Job, Replay, Replayed,
    Shutdown, Task, Ticket,
};
use isojit_tests::{Gate, PATIENCE, Rig, failure, text};
use std::time::Duration;

fn after(rig: &Rig, name: &str, needed: &[&Ticket]) -> Ticket {
    let task = Task::new(name, format!("emit {name}(; emit-inputs; emit )"));
    rig.submit(needed.iter().copied().fold(task, Task::after)).unwrap()
}

#[test]
fn a_task_gets_its_inputs_in_the_order_of_their_adding() {
    for builder in both().into_iter().chain([process().manual_dispatch(true)]) {
        let rig = Rig::start(builder.isolates(2));
        let ended = rig.go("emit ended");
        text(&ended);
        let in_file = rig.go("emit file; in-file");
        let sides = ["left", "right"].map(|name| after(&rig, name, &[&in_file]));
        let task = Task::new("t", "emit-request; emit =; emit-inputs");
        let task = task.after(&sides[1]).input("").after(&ended).input("at hand").after(&sides[0]);
        assert_eq!(
            text(&rig.submit(task).unwrap()),
            "emit-request; emit =; emit-inputs=right(file),,ended,at hand,left(file)"
        );
    }
}

#[test]
fn a_long_chain_runs_with_nobody_waiting_and_a_drain_finishes_it() {
    let (rig, gate) = (Rig::start(process()), Gate::default());
    let mut last = rig.go(&format!("{}; emit first", gate.step()));
    for _ in 0..2000 {
        last = rig.submit(Task::new("t", "emit-inputs").after(&last)).unwrap();
    }
    gate.open();
    rig.shutdown(Shutdown::Drain(PATIENCE)).unwrap();
    assert_eq!(&*last.check().unwrap().unwrap(), b"first");
}

#[test]
fn a_failure_and_a_cancel_pass_down_the_chain() {
    let (rig, gate) = (Rig::start(process()), Gate::default());
    let crashed = rig.go("segv");
    let waits = rig.go(&gate.step());
    let grandchild = after(&rig, "grandchild", &[&after(&rig, "child", &[&waits, &crashed])]);
    assert_eq!(failure(&grandchild).kind(), FailureKind::Crashed);
    assert_eq!(failure(&grandchild).reason(), failure(&crashed).reason());
    assert!(rig.history.of(&grandchild).ends_with("dequeued inputs"));

    let [cancelled, spared] = ["cancelled", "spared"].map(|name| after(&rig, name, &[&waits]));
    let below = after(&rig, "below", &[&cancelled]);
    assert!(cancelled.cancel());
    assert_eq!(below.wait_timeout(PATIENCE).unwrap_err().kind(), ErrorKind::Cancelled);
    gate.open();
    assert_eq!(text(&spared), "spared()");
}

#[test]
fn a_wait_or_a_priority_reaches_all_that_a_task_needs() {
    for is_awaited in [false, true] {
        let (rig, gate) = (Rig::start(process()), Gate::default());
        gate.hold(&rig);
        let other = rig.submit(Task::new("other", "").priority(5)).unwrap();
        let first = rig.submit(Task::new("first", "")).unwrap();
        let last = after(&rig, "last", &[&after(&rig, "second", &[&first])]);
        match is_awaited {
            true => assert!(last.wait_timeout(Duration::ZERO).is_err()),
            false => assert!(last.set_priority(6)),
        }
        gate.open();
        assert_eq!([text(&other), text(&last)], ["", "last(second())"]);
        assert_eq!(rig.history.starts()[1], "first");
    }
}

#[test]
fn inputs_that_are_too_large_or_of_another_client_are_refused() {
    let rig = Rig::start(process().message_limit(1 << 20));
    let large = rig.go("emit-many 600000");
    let error = after(&rig, "twice", &[&large, &large]).wait_timeout(PATIENCE).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    let rejected = Rig::start(process()).submit(Task::new("t", "").after(&large)).unwrap_err();
    assert_eq!(rejected.error().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn a_key_covers_the_inputs_however_they_came() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::start(process().cache(Cache::new(folder.path().join("cache")).build_name("1")));
    let run = |task: Task| {
        let ticket = rig.submit(task).unwrap();
        (text(&ticket), ticket.summary().unwrap().is_cached())
    };
    let task = || Task::new("t", "emit-inputs");
    assert_eq!(run(task().after(&rig.go("emit a"))), ("a".into(), false));
    assert_eq!(run(task().after(&rig.go("emit a"))), ("a".into(), true));
    assert_eq!(run(task().input("a")), ("a".into(), true));
    assert_eq!(run(task().after(&rig.go("emit b"))), ("b".into(), false));
}

#[test]
fn a_bundle_replays_with_the_inputs() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::start(process().diagnostics(folder.path()));
    let script = "emit-inputs; error-with-code";
    let failed = rig.submit(Task::new("t", script).after(&rig.go("emit given"))).unwrap();
    assert_eq!(failure(&failed).reason(), "given");
    let mut replay = Replay::open(failed.summary().unwrap().bundle().unwrap()).unwrap();
    assert_eq!(replay.request(), script.as_bytes());
    replay.set_request(format!("phase other; {script}"));
    assert!(matches!(replay.run(process()).unwrap(), Replayed::SameFailure(_)));
}

#[test]
fn a_request_that_looks_as_if_it_had_inputs_arrives_as_it_is() {
    let mut request = b"any".to_vec();
    isojit_protocol::inputs::join(&mut request, &[b"no input"]);
    struct Echo;
    impl Compiler for Echo {
        fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
            job.succeed(job.request(), None, None)
        }
    }
    let echo = isojit::Isolate::thread(|_| Ok(Echo));
    let client = isojit::Client::builder(echo).start().unwrap();
    let ticket = client.submit(Task::new("t", &*request)).unwrap();
    assert_eq!(&*ticket.wait_timeout(PATIENCE).unwrap(), request);
}
