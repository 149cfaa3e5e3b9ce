//! Who gets an isolate, and for how long.

use crate::{Place, Process, SHORT};
use isojit::{Compilable, Compilation, FailureKind, Refusal, Task};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, is_gone, text};
use std::time::Duration;

/// Gives the number of tasks that its isolate had been given this step before.
const COUNT: &str = "count";

#[test]
fn an_idle_client_holds_no_isolate_and_a_host_has_no_child() {
    let place = Place::new();
    let (pool, host) = (Process::pool(&place.socket), place.host());
    let isolate = host.run("pid").parse().unwrap();
    eventually(|| host.stats().isolates == 0);
    place.await_idle(1);
    assert_eq!(pool.children(), [isolate]);
    let (other, lent) = Process::host(&place.socket, "heed-cancel");
    assert_eq!((lent, other.children()), (isolate, vec![]));
    assert_eq!(place.status().isolates[0].host, Some(other.child.id()));
}

#[test]
fn a_lease_ends_with_its_slice_while_another_waits() {
    for (slice, place_of_other) in [(Duration::ZERO, "0"), (10 * PATIENCE, "5")] {
        let (place, gate) = (Place::new(), Gate::default());
        let (_pool, busy, other) =
            (place.pool().time_slice(slice).start().unwrap(), place.host(), place.host());
        let running = gate.hold(&busy);
        let queued = [(); 5].map(|()| busy.go(COUNT));
        let waiting = other.go(COUNT);
        place.await_waiting(1);
        gate.open();
        // With the long slice, the lease ends when the offers run out.
        assert_eq!(text(&waiting), place_of_other);
        queued.iter().chain([&running]).for_each(|ticket| drop(text(ticket)));
    }
}

#[test]
fn waiting_hosts_are_served_by_priority_and_then_in_turn() {
    let (place, gate) = (Place::new(), Gate::default());
    let (_pool, holder) = (place.pool().start().unwrap(), place.host());
    gate.hold(&holder);
    let hosts = [(); 5].map(|()| place.host());
    let ask = |(index, priority): (usize, i32)| {
        let ticket = hosts[index].submit(Task::new("t", COUNT).priority(priority)).unwrap();
        place.await_waiting(index + 1);
        ticket
    };
    let tickets: Vec<_> = [0, 5, -1, 5, 0].into_iter().enumerate().map(ask).collect();
    gate.open();
    assert_eq!(tickets.iter().map(text).collect::<Vec<_>>(), ["2", "0", "4", "1", "3"]);
}

#[test]
fn a_host_that_never_polls_holds_nobody_up() {
    let place = Place::new();
    let (_pool, other) = (place.pool().start().unwrap(), place.host());
    let (silent, marker) = (Rig::start(place.client().manual_dispatch(true)), place.file("ran"));
    let tickets = [(); 40].map(|()| silent.go(&format!("touch {}; emit kept", marker.display())));
    eventually(|| marker.exists());
    assert_eq!(other.run("emit served"), "served");
    assert!(tickets.iter().all(|ticket| text(ticket) == "kept"));
    assert_eq!(place.status().isolates_started, 1);
}

struct Answers;

impl Compilable for Answers {
    fn query(&self, _: &Compilation<'_>, _: u32, _: &[u8]) -> Result<Vec<u8>, Refusal> {
        Ok(b"answer".into())
    }
}

#[test]
fn a_host_that_does_not_answer_loses_its_lease_only_when_another_waits() {
    let place = Place::new();
    let (_pool, other) = (place.pool().stall_limit(5 * SHORT).start().unwrap(), place.host());
    let silent = Rig::start(place.client().manual_dispatch(true));
    let ask = |name| {
        let (gate, begun) = (Gate::default(), place.file(name));
        let script = format!("touch {}; {}; query", begun.display(), gate.step());
        let ticket = silent.submit(Task::new("t", script).compilable(Answers)).unwrap();
        // If the last lease has ended meanwhile, the next is asked for only after a poll.
        eventually(|| {
            silent.poll().unwrap();
            begun.exists()
        });
        gate.open();
        (ticket, gate)
    };
    let (alone, _gate) = ask("first");
    std::thread::sleep(10 * SHORT);
    assert_eq!(text(&alone), "answer");

    let ((stalled, _gate), next) = (ask("second"), silent.go("emit next"));
    assert_eq!(other.run("emit served"), "served");
    let lost = failure(&stalled);
    assert!(lost.kind() == FailureKind::Bailout && !lost.is_permanent(), "{lost}");
    assert!(lost.reason().starts_with("the pool took the isolate back"), "{lost}");
    assert_eq!((text(&next).as_str(), place.status().stalls), ("next", 1));
}

#[test]
fn a_stopped_host_loses_its_lease() {
    for script in ["query-forever", "spin", "print-mib 4000"] {
        let place = Place::new();
        let (_pool, other) = (place.pool().stall_limit(5 * SHORT).start().unwrap(), place.host());
        let (mut stopped, isolate) = Process::host(&place.socket, script);
        stopped.signal(libc::SIGSTOP);
        assert_eq!(other.run("emit served"), "served");
        assert!(is_gone(isolate));
        stopped.signal(libc::SIGCONT);
        assert!(stopped.line().contains("the pool took the isolate back"), "{script}");
    }
}

#[test]
fn a_long_task_is_no_stall_and_waiting_is_queue_time() {
    let (place, gate) = (Place::new(), Gate::default());
    let (_pool, holder) = (place.pool().stall_limit(25 * SHORT).start().unwrap(), place.host());
    let long = gate.hold(&holder);
    let limit = 25 * SHORT;
    let other = Rig::start(place.client().lazy_start(true).deadline(limit).start_timeout(limit));
    let waiting = other.go("emit served");
    place.await_waiting(1);
    std::thread::sleep(2 * limit);
    gate.open();
    assert_eq!((text(&long), text(&waiting)), ("".into(), "served".into()));
    assert!(waiting.summary().unwrap().queue_time() >= 2 * limit);
    assert!(place.status().longest_wait_ns >= 2 * limit.as_nanos() as u64);
}

#[test]
fn a_host_whose_tasks_are_cancelled_waits_no_more() {
    let (place, gate) = (Place::new(), Gate::default());
    let (_pool, holder, other) = (place.pool().start().unwrap(), place.host(), place.host());
    gate.hold(&holder);
    let waiting = other.go("");
    place.await_waiting(1);
    assert!(waiting.cancel());
    place.await_waiting(0);
    gate.open();
}
