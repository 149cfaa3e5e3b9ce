//! Deadlines, memory and recycling.

use super::{MIB, SHORT, signal};
use crate::suite::{process, thread};
use isojit::{ErrorKind, FailureKind, Task};
use isojit_tests::{PATIENCE, Rig, failure, text};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// `clock.rs` has just when a deadline passes, and what is not charged to it.
#[test]
fn a_compiler_that_spins_or_sleeps_times_out_and_not_early() {
    let rig = Rig::start(process());
    for script in ["spin", "sleep"] {
        let start = Instant::now();
        let ticket = rig.submit(Task::new("t", script).deadline(SHORT)).unwrap();
        let next = rig.go("emit next");
        assert_eq!(failure(&ticket).to_string(), "timed_out: the deadline of 40ms passed");
        assert!(start.elapsed() >= SHORT);
        assert_eq!(text(&next), "next");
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
