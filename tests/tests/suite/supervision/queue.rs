//! Order, bounds and shutdown.

use super::SHORT;
use crate::suite::{process, thread};
use isojit::{ErrorKind, FailureKind, Shutdown, Task};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, is_gone, text};

#[test]
fn higher_priority_runs_first_and_equals_in_order() {
    let (rig, gate, mut random) =
        (Rig::start(process()), Gate::default(), fastrand::Rng::with_seed(1));
    gate.hold(&rig);
    let submit = |index: usize| {
        let priority = random.i32(-2..3);
        (
            priority,
            index.to_string(),
            rig.submit(Task::new(index.to_string(), "").priority(priority)).unwrap(),
        )
    };
    let mut tasks: Vec<_> = (0..60).map(submit).collect();
    for (index, priority) in [(59, 9), (0, -9), (30, 0)] {
        tasks[index].0 = priority;
        assert!(tasks[index].2.set_priority(priority));
    }
    gate.open();
    tasks.iter().for_each(|task| _ = text(&task.2));
    assert!(!tasks[0].2.set_priority(1));
    tasks.sort_by_key(|task| -task.0);
    assert_eq!(rig.history.starts()[1..], tasks.into_iter().map(|task| task.1).collect::<Vec<_>>());
}

#[test]
fn whichever_isolate_comes_free_gets_the_most_urgent_task() {
    for freed in 0..2 {
        let (rig, gates) = (Rig::start(process().isolates(2)), [Gate::default(), Gate::default()]);
        gates.iter().for_each(|gate| _ = gate.hold(&rig));
        let low: Vec<_> = (0..8).map(|_| rig.go("emit low")).collect();
        rig.submit(Task::new("urgent", "").priority(1)).unwrap();
        gates[freed].open();
        low.iter().for_each(|ticket| _ = text(ticket));
        assert_eq!(rig.history.starts()[2], "urgent");
        gates[1 - freed].open();
    }
}

#[test]
fn among_short_tasks_the_next_one_can_still_be_overtaken_and_a_crash_costs_only_its_own() {
    let (rig, gates) = (Rig::start(process()), [Gate::default(), Gate::default()]);
    gates[0].hold(&rig);
    let scripts = ["", &gates[1].step(), "emit a", "emit b", "abort", "emit c", "emit d", "", ""];
    let tickets = scripts.map(|script| rig.submit(Task::new(script, script)).unwrap());
    gates[0].open();
    rig.history.await_event(&tickets[1], "started");
    rig.submit(Task::new("urgent", "").priority(1)).unwrap();
    gates[1].open();
    assert_eq!([2, 3, 5, 6].map(|index| text(&tickets[index])), ["a", "b", "c", "d"]);
    assert_eq!(failure(&tickets[4]).kind(), FailureKind::Crashed);
    assert_eq!(
        rig.history.starts()[3..9],
        ["urgent", "emit a", "emit b", "abort", "emit c", "emit d"]
    );
}

#[test]
fn a_full_queue_hands_the_task_back() {
    let (rig, gate) = (Rig::start(process().queue_capacity(2)), Gate::default());
    gate.hold(&rig);
    let queued = [rig.go(""), rig.go("")];
    let rejected = rig.submit(Task::new("t", "emit kept")).unwrap_err();
    assert_eq!(rejected.error().kind(), ErrorKind::QueueFull);
    gate.open();
    text(&queued[0]);
    assert_eq!(text(&rig.submit(rejected.into_task()).unwrap()), "kept");
}

#[test]
fn a_draining_shutdown_finishes_every_task_even_across_a_crash() {
    let rig = Rig::start(process());
    let tickets: Vec<_> =
        (0..40).map(|index| rig.go(if index == 9 { "segv" } else { "pid" })).collect();
    rig.shutdown(Shutdown::Drain(PATIENCE)).unwrap();
    assert_eq!(tickets.iter().filter(|ticket| ticket.check().unwrap().is_ok()).count(), 39);
    crate::suite::end_pools();
    assert!(is_gone(text(&tickets[39]).parse().unwrap()));
    assert_eq!(rig.submit(Task::new("t", "")).unwrap_err().error().kind(), ErrorKind::Shutdown);
}

#[test]
fn shutdown_ends_though_the_compiler_is_stuck() {
    for how in [Shutdown::Cancel, Shutdown::Drain(SHORT)] {
        for builder in [process().deadline(None), process().manual_dispatch(true), thread()] {
            let (rig, folder) = (Rig::start(builder.grace(SHORT)), tempfile::tempdir().unwrap());
            let marker = folder.path().join("stuck");
            let (stuck, queued) =
                (rig.go(&format!("touch {}; sleep", marker.display())), rig.go(""));
            eventually(|| marker.exists());
            rig.shutdown(how).unwrap();
            assert!(stuck.check().is_some() && failure(&stuck).kind() == FailureKind::Cancelled);
            assert_eq!(rig.history.of(&queued), "queued, dequeued shutdown");
        }
    }
}

#[test]
fn isolates_can_start_at_the_first_task_and_exit_when_idle() {
    for builder in [crate::suite::own_process(), thread()] {
        let rig = Rig::start(builder.lazy_start(true).idle_timeout(SHORT));
        assert_eq!(rig.stats().isolates_started, 0);
        for started in 1..=2 {
            assert_eq!(rig.run("emit awake"), "awake");
            eventually(|| rig.stats().isolates == 0);
            assert_eq!(rig.stats().isolates_started, started);
        }
    }
}

#[test]
fn shutdown_ends_though_a_supplier_hangs_after_the_outcome() {
    for builder in [process().deadline(None), thread()] {
        let rig = Rig::start(builder.grace(SHORT).listener(crate::suite::hear(|_, event| {
            if let isojit::Event::Success { result: Some(result), .. } = event {
                let _ = result.infopoints();
            }
        })));
        let (installed, sink) = crate::suite::Seen::pair();
        let ticket = rig
            .submit(Task::new("t", "suppliers sleep").compilable(super::cancel::Installs(sink)))
            .unwrap();
        eventually(|| !installed.take().is_empty());
        rig.shutdown(Shutdown::Cancel).unwrap();
        assert!(ticket.check().unwrap().is_ok());
    }
}
