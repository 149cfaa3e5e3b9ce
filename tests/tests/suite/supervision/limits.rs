//! Deadlines, memory and recycling.

use super::{MIB, SHORT, signal};
use crate::suite::{answers, process, thread};
use isojit::{ErrorKind, FailureKind, Task};
use isojit_tests::{PATIENCE, Rig, failure, text};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// Deadlines to try in turn, where the compiler has to get somewhere before one passes.
fn growing(first: Duration) -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(first), |last| Some(2 * *last)).take_while(|it| it.as_secs() < 6)
}

#[test]
fn a_compiler_that_spins_or_sleeps_times_out_and_not_early() {
    let rig = Rig::start(process());
    for script in ["phase loop; spin", "phase loop; sleep"] {
        // On a busy machine it may not have reached the phase, and then gets longer.
        let named_the_phase = growing(SHORT).any(|deadline| {
            let (start, task) = (Instant::now(), Task::new("t", script).deadline(deadline));
            let (ticket, next) = (rig.submit(task).unwrap(), rig.go("emit next"));
            let said = failure(&ticket).to_string();
            assert!(start.elapsed() >= deadline);
            assert_eq!(text(&next), "next");
            let passed = format!("timed_out: the deadline of {deadline:?} passed");
            let came_too_early = said == passed;
            assert!(came_too_early || said == passed + " in phase loop", "{said}");
            !came_too_early
        });
        assert!(named_the_phase);
    }
}

#[test]
fn a_supplier_that_hangs_is_charged() {
    let rig = Rig::tracing(process());
    let ticket = rig.submit(Task::new("t", "suppliers spin; error").deadline(5 * SHORT)).unwrap();
    assert_eq!((failure(&ticket).kind(), rig.history.trace(&ticket)), (FailureKind::Error, None));
    assert_eq!(rig.run("emit next"), "next");
}

#[test]
fn time_in_the_queue_and_waiting_for_the_client_is_not_charged() {
    // A busy machine can use up a short deadline by itself. If the wait were charged, none would do.
    let answered = growing(8 * SHORT).find_map(|deadline| {
        let rig = Rig::start(process().deadline(deadline));
        // The pause is the subject here, not a wait for something.
        let slow_runtime = answers(move |_, _| {
            std::thread::sleep(2 * deadline);
            Ok(b"late".to_vec())
        });
        let asker = rig.submit(Task::new("t", "query").compilable(slow_runtime)).unwrap();
        let tickets = [asker, rig.go("emit queued")];
        let errors = tickets.iter().filter_map(|it| it.wait_timeout(PATIENCE).err());
        let kinds: Vec<_> = errors.map(|error| error.failure().map(|it| it.kind())).collect();
        assert!(kinds.iter().all(|&kind| kind == Some(FailureKind::TimedOut)), "{kinds:?}");
        kinds.is_empty().then(|| tickets.each_ref().map(text))
    });
    assert_eq!(answered.unwrap(), ["late", "queued"]);
}

#[test]
fn an_isolate_that_claims_nothing_is_replaced_and_no_task_fails() {
    let rig = Rig::start(process().deadline(Duration::from_millis(500)));
    let stopped = rig.run("pid");
    signal(stopped.parse().unwrap(), libc::SIGSTOP);
    isojit_tests::eventually(|| {
        std::fs::read_to_string(format!("/proc/{stopped}/stat")).unwrap().contains(") T ")
    });
    assert_ne!(rig.run("pid"), stopped);
}

#[test]
fn the_limit_is_on_resident_memory() {
    let rig = Rig::start(process().memory_limit(256 * MIB));
    let gate = isojit_tests::Gate::default();
    let modest = rig.go(&format!("reserve-8-gib-touch-mib 50; phase touched; {}", gate.step()));
    // A posted event comes with a tick, so the memory has been measured.
    rig.history.await_event(&modest, "phase touched");
    gate.open();
    text(&modest);
    let greedy = rig.submit(Task::new("t", "allocate").memory_limit(96 * MIB)).unwrap();
    assert_eq!(failure(&greedy).kind(), FailureKind::OutOfMemory);
    assert_eq!(rig.run("read /proc/self/oom_score_adj"), "1000\n");
}

#[test]
fn a_leaking_compiler_is_recycled_and_no_task_fails() {
    let process = crate::suite::lasting_process;
    let by_limit = process().memory_limit(48 * MIB);
    for (builder, least) in [
        (process().recycle_after_tasks(5), 4),
        (process().recycle_above_memory(24 * MIB), 3),
        (by_limit, 2),
    ] {
        let rig = Rig::start(builder);
        let tickets: Vec<_> = (0..20).map(|_| rig.go("leak-mib 4; pid")).collect();
        let isolates = tickets.iter().map(text).collect::<HashSet<_>>().len();
        assert!((least..=7).contains(&isolates), "{isolates} isolates");
    }
}

#[test]
fn a_thread_isolate_refuses_limits() {
    for builder in
        [thread().deadline(SHORT), thread().memory_limit(MIB), thread().recycle_above_memory(MIB)]
    {
        assert!(builder.start().unwrap_err().to_string().starts_with("a thread isolate cannot"));
    }
    let rejected =
        Rig::start(thread().deadline(None)).submit(Task::new("t", "").deadline(SHORT)).unwrap_err();
    assert_eq!(rejected.error().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn an_isolate_that_disarms_its_kill_pipe_is_still_killed() {
    let rig = Rig::start(process().deadline(5 * SHORT));
    assert_eq!(failure(&rig.go("disarm; sleep")).kind(), FailureKind::TimedOut);
}

#[test]
fn the_cpu_limit_counts_every_thread_and_not_the_wall_clock() {
    let rig = Rig::start(process().cpu_limit(2 * SHORT).deadline(None));
    let gate = isojit_tests::Gate::default();
    let asleep = rig.submit(Task::new("t", gate.step()).cpu_limit(10 * SHORT)).unwrap();
    // The pause is the subject here, not a wait for something.
    std::thread::sleep(15 * SHORT);
    gate.open();
    text(&asleep);
    for script in ["spin", "on-a-thread spin"] {
        assert_eq!(
            failure(&rig.go(script)).to_string(),
            "timed_out: the limit of 80ms of CPU time passed"
        );
    }
    assert!(
        thread().cpu_limit(SHORT).start().is_err()
            && process().cpu_limit(Duration::ZERO).start().is_err()
    );
}

#[test]
fn the_code_file_is_limited_while_it_is_written() {
    let rig = Rig::start(process().code_file_limit(8 * MIB));
    assert_eq!(rig.run("emit-many 8388608; in-file").len() as u64, 8 * MIB);
    let failure = failure(&rig.go("fill-code-file-mib 9"));
    assert_eq!(failure.kind(), FailureKind::OutOfMemory);
    assert!(failure.reason().contains("a file past the limit of 8388608 bytes"), "{failure}");
    assert!(Rig::start(process()).run("read /proc/self/limits").contains("17179869184"));
}

#[test]
fn a_cancel_can_kill_at_once_or_have_a_grace_of_its_own() {
    let forever = 10 * PATIENCE;
    type Cancel = fn(&isojit::Ticket) -> bool;
    let cases: [(_, Cancel); 4] = [
        (forever, |ticket| ticket.cancel_now()),
        (forever, |ticket| ticket.cancel() && !ticket.cancel_now()),
        (Duration::ZERO, |ticket| ticket.cancel()),
        (SHORT, |ticket| ticket.cancel()),
    ];
    for (grace, cancel) in cases {
        let rig = Rig::start(process().deadline(None).grace(forever).cancel_grace(grace));
        let (stuck, waiting, next) =
            (rig.go("phase stuck; spin"), rig.go("spin"), rig.go("emit next"));
        rig.history.await_event(&stuck, "phase stuck");
        assert!(cancel(&waiting) && stuck.check().is_none() && cancel(&stuck));
        assert_eq!(
            (failure(&stuck).kind(), text(&next).as_str()),
            (FailureKind::Cancelled, "next")
        );
        assert!(!next.cancel_now());
        assert_eq!(rig.stats().isolates_started, 2);
    }
}
