//! Cancellation, at every stage.

use super::SHORT;
use crate::suite::{Seen, answers, both, hear, process};
use isojit::{Code, Compilable, Compilation, ErrorKind, Event, FailureKind, Refusal, Task, Ticket};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, is_gone, text};
use std::sync::{Arc, OnceLock};

pub struct Installs(pub Seen<()>);

impl Compilable for Installs {
    fn install(&self, _: &Compilation<'_>, _: &Code) -> Result<(), Refusal> {
        self.0.push(());
        Ok(())
    }
}

#[test]
fn a_queued_task_is_dequeued_whether_or_not_it_was_offered() {
    for rig in both().map(Rig::start) {
        let gate = Gate::default();
        gate.hold(&rig);
        let tickets: Vec<_> = (0..30).map(|_| rig.go("emit ran")).collect();
        for ticket in [&tickets[1], &tickets[25]] {
            assert!(ticket.cancel() && !ticket.cancel());
            assert_eq!(ticket.wait().unwrap_err().kind(), ErrorKind::Cancelled);
            assert_eq!(rig.history.of(ticket), "queued, dequeued cancelled");
        }
        gate.open();
        assert_eq!(tickets.iter().filter(|ticket| ticket.wait().is_ok()).count(), 28);
    }
}

#[test]
fn a_compiler_that_heeds_the_cancel_keeps_its_isolate() {
    for builder in both() {
        let rig = Rig::start(builder.grace(PATIENCE));
        let ticket = rig.go("heed-cancel");
        rig.history.await_event(&ticket, "started");
        assert!(ticket.cancel());
        assert_eq!(failure(&ticket).kind(), FailureKind::Cancelled);
        assert_eq!((rig.run("emit next").as_str(), rig.stats().isolates_started), ("next", 1));
    }
}

#[test]
fn a_compiler_that_ignores_it_is_killed_after_the_grace() {
    let rig = Rig::start(process().grace(SHORT).deadline(None));
    let (ticket, next) = (rig.go("phase deaf; spin"), rig.go("emit next"));
    let pid = rig.history.await_event(&ticket, "phase deaf");
    assert!(ticket.cancel());
    assert_eq!(failure(&ticket).kind(), FailureKind::Cancelled);
    assert!(is_gone(pid));
    assert_eq!(text(&next), "next");
}

#[test]
fn a_cancel_inside_a_query_ends_the_task_and_one_in_success_is_too_late() {
    let rig = Rig::start(process());
    for in_query in [true, false] {
        let (own, (seen, sink)) = (Arc::new(OnceLock::<Ticket>::new()), Seen::pair());
        let ticket = own.clone();
        let cancel = move || sink.push(ticket.wait().cancel());
        let task = match in_query {
            true => Task::new("t", "query; frontend 1").compilable(answers(move |_, _| {
                cancel();
                Ok(Vec::new())
            })),
            false => Task::new("t", "").listener(hear(move |_, event| {
                _ = matches!(event, Event::Success { .. }).then(&cancel)
            })),
        };
        let ticket = own.get_or_init(|| rig.submit(task).unwrap());
        assert_eq!((ticket.wait().is_err(), seen.take()), (in_query, vec![in_query]));
        assert_eq!(
            rig.history.of(ticket),
            if in_query {
                "queued, started, failure cancelled"
            } else {
                "queued, started, success"
            }
        );
    }
}

#[test]
fn code_that_is_finished_but_cancelled_is_not_installed() {
    let (rig, folder) = (Rig::start(process().manual_dispatch(true)), tempfile::tempdir().unwrap());
    let (marker, (installs, sink)) = (folder.path().join("next"), Seen::pair());
    let ticket = rig.submit(Task::new("t", "emit done").compilable(Installs(sink))).unwrap();
    rig.go(&format!("touch {}", marker.display()));
    eventually(|| marker.exists());
    assert!(ticket.cancel());
    assert_eq!((failure(&ticket).kind(), installs.take().len()), (FailureKind::Cancelled, 0));
}

#[test]
fn a_racing_cancel_says_whether_the_code_is_installed() {
    let (rig, mut random) = (Rig::start(process().isolates(2)), fastrand::Rng::with_seed(4));
    for _ in 0..300 {
        let (installs, sink) = Seen::pair();
        let ticket = rig.submit(Task::new("t", "frontend 1").compilable(Installs(sink))).unwrap();
        (0..random.u32(..4000)).for_each(|_| std::hint::spin_loop());
        let cancelled = ticket.cancel();
        assert_eq!((ticket.wait().is_err(), installs.take().is_empty()), (cancelled, cancelled));
    }
}
