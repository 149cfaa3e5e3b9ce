//! What a ticket tells without a listener, and the ways to learn that it has resolved.

use crate::suite::c_abi::Program;
use crate::suite::{Seen, both, process};
use isojit::{ErrorKind, FailureKind, Task, TracingListener};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, text};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

const MIB: u64 = 1 << 20;

#[test]
fn a_crash_leaves_its_output_and_an_error_its_trace_if_asked() {
    for detailed in [false, true] {
        let rig = Rig::start(crate::suite::lasting_process().detailed_summaries(detailed));
        let (crashed, failed) = (rig.go("say assertion x failed; abort"), rig.go("error"));
        assert_eq!(
            [&crashed, &failed].map(|it| failure(it).kind()),
            [FailureKind::Crashed, FailureKind::Error]
        );
        let output = crashed.summary().unwrap().trace().unwrap().to_owned();
        assert!(
            output.starts_with("assertion x failed\n\nisojit: the isolate got SIGABRT"),
            "{output}"
        );
        assert_eq!(failed.summary().unwrap().trace(), detailed.then_some("at one\nat two\n"));
        assert_eq!(rig.run("emit-supplied"), if detailed { "1" } else { "0" });
    }
}

#[test]
fn a_failure_names_its_phase_but_a_bailout_does_not() {
    let rig = Rig::start(process());
    for (ending, phase) in [("abort", Some("b")), ("error", Some("b")), ("bailout", None)] {
        let ticket = rig.go(&format!("phase a; phase b; {ending}"));
        failure(&ticket);
        assert_eq!(ticket.summary().unwrap().failed_phase(), phase, "{ending}");
    }
}

#[test]
fn a_retry_that_succeeds_still_names_the_bundle() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::start(process().diagnostics(folder.path()));
    let ticket = rig.go("1:warn first; warn both; 1:error; emit code");
    assert_eq!(text(&ticket), "code");
    let summary = ticket.summary().unwrap();
    assert!(summary.bundle().unwrap().join("recording.bin").exists());
    assert_eq!(
        (summary.trace(), summary.warnings().collect()),
        (Some("at one\nat two\n"), vec!["both"])
    );
}

#[test]
fn the_cost_is_this_tasks_own() {
    let rig = Rig::start(
        crate::suite::confined(
            isojit::Isolate::command(crate::suite::SCRIPTED),
            isojit::Sandbox::Required,
            &[],
            &[],
        )
        .detailed_summaries(true),
    );
    let (gate, start) = (Gate::default(), Instant::now());
    gate.hold(&rig);
    let large = rig
        .go("phase a; burn-ms 20; phase b; use-and-free-mib 100; phase a; on-a-thread burn-ms 20");
    let small = rig.go("");
    gate.open();
    text(&small);
    let (large, small, elapsed) =
        (large.summary().unwrap(), small.summary().unwrap(), start.elapsed());
    let (names, times): (Vec<_>, Vec<_>) = large.phases().unzip();
    assert_eq!(names, ["a", "b"]);
    assert!(times[0] >= Duration::from_millis(30) && times[0] + times[1] <= large.wall_time());
    assert!(large.queue_time() + large.wall_time() <= elapsed && small.queue_time() >= times[0]);
    assert!(
        large.cpu_time() >= Some(Duration::from_millis(40)) && small.cpu_time() < large.cpu_time()
    );
    assert!(large.peak_memory() > Some(90 * MIB) && small.cpu_time().is_some());
    assert!(small.peak_memory().unwrap() < large.peak_memory().unwrap() - 80 * MIB);
}

#[test]
fn a_task_that_is_killed_has_the_cost_that_was_last_seen() {
    let rig = Rig::start(process().detailed_summaries(true).memory_limit(64 * MIB));
    let limit = Duration::from_millis(50);
    let (greedy, slow) =
        (rig.go("allocate"), rig.submit(Task::new("t", "phase p; spin").cpu_limit(limit)).unwrap());
    failure(&slow);
    assert!(greedy.summary().unwrap().peak_memory() > Some(64 * MIB));
    let slow = slow.summary().unwrap();
    assert!(slow.cpu_time() >= Some(limit) && slow.phases().next().unwrap().1 > Duration::ZERO);
}

#[test]
fn by_default_there_are_times_and_warnings_and_both_lists_are_bounded() {
    for builder in both() {
        let (rig, gate) = (Rig::start(builder), Gate::default());
        let (held, cancelled) = (gate.hold(&rig), rig.go(""));
        assert!(held.summary().is_none() && cancelled.cancel());
        gate.open();
        let ticket =
            rig.go(&format!("phase p; warn {}; {}", "w".repeat(9000), "warn again;".repeat(999)));
        text(&ticket);
        let summary = ticket.summary().unwrap();
        assert_eq!(
            (summary.warnings().len(), summary.warnings().next().unwrap().len()),
            (256, 4096)
        );
        assert_eq!(
            (summary.cpu_time(), summary.peak_memory(), summary.phases().len()),
            (None, None, 0)
        );
        assert!(summary.wall_time() > Duration::ZERO && summary.trace().is_none());
        cancelled.wait_timeout(PATIENCE).unwrap_err();
        let cancelled = cancelled.summary().unwrap();
        assert!(cancelled.queue_time() > Duration::ZERO && cancelled.wall_time().is_zero());
    }
    let rig = Rig::start(crate::suite::thread().detailed_summaries(true));
    let ticket = rig.go(&(0..1000).map(|number| format!("phase {number};")).collect::<String>());
    text(&ticket);
    let summary = ticket.summary().unwrap();
    assert_eq!((summary.phases().len(), summary.phases().last().unwrap().0), (257, "(others)"));
    assert!(summary.cpu_time().is_some() && summary.peak_memory().is_none());
}

#[test]
fn every_callback_runs_once_whatever_the_others_do() {
    let (rig, gate, (heard, outcomes)) = (Rig::start(process()), Gate::default(), Seen::pair());
    let (held, queued, heard) = (gate.hold(&rig), rig.go("heed-cancel"), Arc::new(heard));
    let listen = |ticket: &isojit::Ticket| {
        let (heard, again) = (heard.clone(), ticket.clone());
        ticket.on_resolved(move |outcome| {
            heard.push((outcome.err().map(|it| it.kind()), again.summary().is_some()))
        });
    };
    held.on_resolved(|_| std::panic::resume_unwind(Box::new("as planned")));
    listen(&held);
    listen(&queued);
    drop(queued);
    gate.open();
    text(&held);
    rig.shutdown(isojit::Shutdown::Cancel).unwrap();
    listen(&held);
    assert_eq!(outcomes.take(), [(None, true), (Some(ErrorKind::Cancelled), true), (None, true)]);
    assert!(rig.log().iter().any(|message| message.ends_with("as planned")));
}

#[test]
fn a_ticket_is_a_future() {
    #[derive(Default)]
    struct Count(Mutex<u32>);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            *self.0.lock().unwrap() += 1;
        }
    }
    let (rig, gate, wakes) = (Rig::start(process()), Gate::default(), Arc::<Count>::default());
    let (ticket, waker) = (rig.go(&(gate.step() + "; emit code")), Waker::from(wakes.clone()));
    let mut future = std::pin::pin!(async { ticket.await.unwrap().to_vec() });
    let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(poll().is_pending() && poll().is_pending());
    gate.open();
    eventually(|| *wakes.0.lock().unwrap() > 0);
    assert_eq!(poll(), Poll::Ready(b"code".to_vec()));
    rig.shutdown(isojit::Shutdown::Cancel).unwrap();
    assert_eq!(*wakes.0.lock().unwrap(), 1);
}

#[test]
fn each_attempt_is_a_span_under_its_submitters() {
    let (folder, log) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let subscriber =
        tracing_subscriber::fmt().with_writer(Arc::new(log.reopen().unwrap())).without_time();
    let subscriber =
        subscriber.with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE).finish();
    let rig = Rig::start(process().diagnostics(folder.path()).listener(TracingListener::new()));
    tracing::subscriber::with_default(subscriber, || {
        let _query = tracing::info_span!("query").entered();
        text(&rig.submit(Task::new("f\n", "1:abort")).unwrap());
    });
    let lines = std::fs::read_to_string(log.path()).unwrap();
    let lines: Vec<_> =
        lines.lines().filter(|line| line.contains("query:compile{task=f\\n ")).collect();
    let expected = [
        ["attempt=1", "SIGABRT"],
        ["outcome=\"crashed\"", "close"],
        ["attempt=2", "outcome=\"success\""],
    ];
    assert_eq!(lines.len(), expected.len(), "{lines:?}");
    assert!(
        lines.iter().zip(expected).all(|(line, parts)| parts.iter().all(|it| line.contains(it))),
        "{lines:?}"
    );
}

#[test]
fn c_has_summaries_callbacks_and_a_wait_that_a_signal_ends() {
    Program::build(&["tickets"]).run(&[]);
}
