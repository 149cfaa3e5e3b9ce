//! Crashes, panics, fatal errors, floods and nonsense.

use super::{SHORT, signal};
use crate::suite::{Seen, answers, hear, process, thread};
use isojit::{ErrorKind, Event, FailureKind, Fault, Task};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, is_gone, text};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

#[test]
fn each_death_is_one_crash_that_names_its_cause_phase_and_output() {
    let (rig, gate) = (Rig::tracing(process().isolates(2)), Gate::default());
    let bystander = gate.hold(&rig);
    for (death, cause) in [
        ("segv", "was killed by SIGSEGV"),
        ("abort", "was killed by SIGABRT"),
        ("overflow", "was killed by SIGABRT"),
        ("exit 0", "exited with status 0"),
        ("exit 7", "exited with status 7"),
        ("kill", "was killed by SIGKILL"),
    ] {
        let ticket = rig.go(&format!("say last words; phase one; phase two; {death}"));
        assert_eq!(
            failure(&ticket).to_string(),
            format!("crashed: the isolate {cause} in phase two")
        );
        assert!(rig.history.trace(&ticket).unwrap().starts_with("last words\n"));
    }
    gate.open();
    text(&bystander);
}

#[test]
fn a_kill_at_any_point_of_the_protocol_costs_at_most_that_task() {
    let rig = Rig::start(process());
    let kill = |compilation: &isojit::Compilation<'_>| {
        signal(compilation.pid().unwrap(), libc::SIGKILL);
        eventually(|| is_gone(compilation.pid().unwrap()));
    };
    // In a query, whose answer then overfills the ring; in an event; in a lazy call.
    let in_query = Task::new("t", "query").compilable(answers(move |compilation, _| {
        kill(compilation);
        Ok(vec![0; 1 << 20])
    }));
    let at = |wanted: &'static str, script: String| {
        Task::new("t", script).listener(hear(move |compilation, event| {
            if event.kind().name() == wanted {
                kill(compilation);
                if let Event::TierFinished { graph: Some(graph), .. } = event {
                    assert!(graph.node_types(isojit::NameForm::Simple).is_err());
                }
            }
        }))
    };
    // A relay has fetched the request by then. The query keeps its compiler from finishing first.
    let unfetched = at("started", " ".repeat(1 << 20) + "query");
    for task in [in_query, at("tier_finished", "frontend 1".into()), unfetched] {
        assert_eq!(failure(&rig.submit(task).unwrap()).kind(), FailureKind::Crashed);
    }
    // Once the code has come, and while idle, nothing is lost.
    assert_eq!(text(&rig.submit(at("success", "emit kept".into())).unwrap()), "kept");
    assert_eq!(rig.run("emit kept; succeed-then abort"), "kept");
    let idle = rig.run("pid").parse().unwrap();
    signal(idle, libc::SIGKILL);
    eventually(|| is_gone(idle));
    assert_eq!(rig.run("emit next"), "next");
    assert!(!rig.log().iter().any(|message| message.contains("listener")));
}

#[test]
fn a_panic_a_fatal_error_and_a_request_each_get_a_fresh_isolate() {
    let rig = Rig::tracing(crate::suite::lasting_process());
    for (script, kind) in [
        ("panic", Some(FailureKind::Error)),
        ("fatal x", Some(FailureKind::Error)),
        ("replace", None),
    ] {
        let (before, ticket, after) = (rig.go("pid"), rig.go(script), rig.go("pid"));
        assert_eq!(ticket.wait().err().map(|error| error.failure().unwrap().kind()), kind);
        assert_ne!(text(&before), text(&after));
    }
    let (before, _, after) = (rig.go("pid"), rig.go("error plain"), rig.go("pid"));
    assert_eq!(text(&before), text(&after));
}

#[test]
fn a_flood_of_output_blocks_nothing_and_only_its_end_is_kept() {
    let rig = Rig::tracing(process());
    let ticket = rig.go("print-mib 100; say the end; exit 1");
    failure(&ticket);
    let trace = rig.history.trace(&ticket).unwrap();
    assert!(trace.len() == 64 << 10 && trace.ends_with("pthe end\n"));
}

#[test]
fn output_is_passed_on_and_what_a_stuck_sink_misses_is_counted() {
    let passed = Arc::new(AtomicU64::new(0));
    let sink = passed.clone();
    let builder =
        process().output(move |bytes| _ = sink.fetch_add(bytes.len() as u64, Ordering::SeqCst));
    let (rig, folder) = (Rig::start(builder.manual_dispatch(true)), tempfile::tempdir().unwrap());
    let marker = folder.path().join("printed");
    let ticket = rig.go(&format!("print-mib 20; touch {}", marker.display()));
    eventually(|| marker.exists());
    text(&ticket);
    rig.shutdown(isojit::Shutdown::Cancel).unwrap();
    let (passed, dropped) = (passed.load(Ordering::SeqCst), rig.stats().output_dropped);
    // Some of a remote compiler's output is still on its way when the sink wakes.
    let most = if crate::suite::IS_REMOTE { 20 << 20 } else { 6 << 20 };
    assert!(
        passed + dropped == 20 << 20 && (3 << 20..=most).contains(&passed),
        "{passed} + {dropped}"
    );
}

#[test]
fn nonsense_and_too_much_are_protocol_failures() {
    let rig = Rig::start(process().message_limit(1 << 20));
    // Tag, length, and whether it goes on: unknown, out of turn, short, another task's, too long, endless.
    for frame in ["200 8 0", "1 16 0", "5 8 0", "4 48 0", "5 1000000 0", "5 57344 1"] {
        assert_eq!(
            failure(&rig.go(&format!("forge {frame}"))).kind(),
            FailureKind::Protocol,
            "{frame}"
        );
    }
    assert_eq!(rig.run("emit next"), "next");
}

#[test]
fn scribbles_end_the_isolate_and_never_the_client() {
    let rig = Rig::start(process().isolates(4).deadline(SHORT).start_timeout(PATIENCE));
    let submit = |seed| {
        let task = Task::new(
            "t",
            format!("frontend 1; scribble {seed}; frontend 2; query; replace; emit-many 100000"),
        );
        rig.submit(task.compilable(answers(|_, _| Ok(Vec::new()))).listener(hear(|_, _| {})))
            .unwrap()
    };
    for ticket in (0..40).map(submit).collect::<Vec<_>>() {
        if let Err(error) = ticket.wait_timeout(PATIENCE) {
            assert!(error.failure().is_some(), "{error:?}");
        }
    }
    assert_eq!(text(&rig.submit(Task::new("t", "emit next").deadline(None)).unwrap()), "next");
}

#[test]
fn an_isolates_children_end_with_it_and_are_no_isolates() {
    let rig = Rig::start(crate::suite::lasting_process());
    assert_eq!(rig.run("run-self"), "not an isolate\n");
    let orphan = rig.run("start-child").parse().unwrap();
    failure(&rig.go("segv"));
    eventually(|| is_gone(orphan));
    let orphan = rig.run("start-child").parse().unwrap();
    drop(rig);
    crate::suite::end_pools();
    eventually(|| is_gone(orphan));
}

#[test]
fn a_spare_takes_over_and_is_replaced() {
    let rig = Rig::start(crate::suite::own_process().spare(true));
    assert_eq!(rig.stats().isolates, 2);
    failure(&rig.go("segv"));
    assert_eq!(rig.run("emit next"), "next");
    eventually(|| rig.stats().isolates == 2);
    assert_eq!(rig.stats().isolates_started, 3);
}

#[test]
fn injected_faults_really_happen_after_the_front_end() {
    use FailureKind::*;
    let kinds = [Bailout, Bailout, Error, Crashed, Crashed, Crashed, TimedOut, OutOfMemory];
    let (seen, sink) = Seen::pair();
    let builder =
        process().memory_limit(32 << 20).listener(hear(move |_, event| sink.push(event.kind())));
    let rig = Rig::start(
        Fault::ALL
            .iter()
            .fold(builder, |builder, &fault| builder.crash_at(fault.name(), fault, false)),
    );
    for (&fault, kind) in Fault::ALL.iter().zip(kinds) {
        let deadline = if fault == Fault::Hang { 5 * SHORT } else { PATIENCE };
        let ticket = rig
            .submit(Task::new(fault.name(), "frontend 1; backend 1").deadline(deadline))
            .unwrap();
        let failed = failure(&ticket);
        assert_eq!(
            (failed.kind(), failed.is_permanent()),
            (kind, fault == Fault::PermanentBailout)
        );
        assert_eq!(seen.take().len(), 4, "{}", rig.history.of(&ticket));
    }
    assert_eq!(rig.run("frontend 1; emit spared"), "spared");
    for builder in
        [thread().crash_at("*", Fault::Segv, false), process().crash_at("*", Fault::Oom, false)]
    {
        assert_eq!(builder.start().unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}
