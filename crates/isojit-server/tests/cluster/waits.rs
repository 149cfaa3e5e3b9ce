//! What a worker or a relay may have to wait for, and must not wait for without end or at a cost.

use crate::{ISOJITD, as_worker, client, host, worker};
use isojit::Task;
use isojit_server::messages::message::Kind;
use isojit_server::messages::worker_client::WorkerClient;
use isojit_server::messages::{Join, Message};
use isojit_tests::cluster::{Server, signal};
use isojit_tests::dead_disk::DeadDisk;
use isojit_tests::{Gate, Rig, eventually, text};
use std::process::Command;
use std::time::{Duration, Instant};

#[test]
fn a_setup_that_is_slow_to_start_holds_up_no_other() {
    let worker = worker("");
    let gate = Gate::default();
    let children = || -> String {
        let threads = std::fs::read_dir(format!("/proc/{}/task", worker.child.id())).unwrap();
        threads
            .flat_map(|it| std::fs::read_to_string(it.unwrap().path().join("children")))
            .collect()
    };
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| {
            Rig::start(client(&worker).setup(format!("!{}", gate.step()))).run("emit slow")
        });
        eventually(|| !children().is_empty());
        assert_eq!(host(&worker).run("emit other"), "other");
        gate.open();
        assert_eq!(slow.join().unwrap(), "slow");
    });
}

#[test]
fn a_disk_that_stops_answering_is_a_miss_and_the_worker_still_ends() {
    let Some(disk) = DeadDisk::new() else { return };
    let options = format!("--cache={}", disk.path("cache").display());
    let mut worker = Server::worker(&mut as_worker(disk.command(ISOJITD), &options));
    let host = host(&worker);
    let is_hit = |script: &str| {
        let ticket = host.submit(Task::new("t", format!("emit {script}"))).unwrap();
        assert_eq!(text(&ticket), script);
        ticket.summary().unwrap().is_cached()
    };
    assert_eq!([is_hit("before"), is_hit("before")], [false, true]);
    disk.stop();
    assert_eq!([is_hit("after"), is_hit("later")], [false, false]);
    eventually(|| worker.log().contains("the disk does not answer"));
    worker.signal(libc::SIGTERM);
    eventually(|| worker.child.try_wait().unwrap().is_some_and(|status| status.success()));
}

#[test]
fn a_log_that_nobody_reads_loses_counted_lines_and_holds_up_nothing() {
    let mut worker = Server::worker_with_log_reader(&mut as_worker(Command::new(ISOJITD), ""));
    signal(worker.log_reader.as_ref().unwrap(), libc::SIGSTOP);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut client = WorkerClient::connect(worker.url()).await.unwrap();
        // The worker logs each of these.
        for _ in 0..1500 {
            let malformed =
                Message { kind: Some(Kind::Join(Join::default())), payload: Vec::new() };
            let mut answers =
                client.introduce(tokio_stream::once(malformed)).await.unwrap().into_inner();
            while answers.message().await.unwrap().is_some() {}
        }
    });
    assert!(worker.metric("log_lines_dropped_total") > 0);
    assert_eq!(host(&worker).run("emit served"), "served");
    worker.signal(libc::SIGTERM);
    eventually(|| worker.child.try_wait().unwrap().is_some_and(|status| status.success()));
}

/// How often the threads of a process have gone to sleep.
fn sleeps(process: u32) -> u64 {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let texts = threads.flat_map(|it| std::fs::read_to_string(it.unwrap().path().join("status")));
    let count = |text: String| {
        text.split_once("\nvoluntary_ctxt_switches:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()
    };
    texts.filter_map(count).sum()
}

#[test]
fn a_relay_that_waits_for_a_busy_cluster_seldom_wakes() {
    let worker = worker("");
    let gate = Gate::default();
    let holder = host(&worker);
    let waiter = host(&worker);
    let first = waiter.go("emit first");
    let relay = waiter.history.await_event(&first, "started");
    let holding = holder.go(&gate.step());
    holder.history.await_event(&holding, "started");
    let waiting = waiter.go("emit waited");
    eventually(|| worker.metric("streams_waiting") == 1);
    // One that polled would wake a hundred times in each second, for as long as it waits.
    eventually(|| {
        let (before, start) = (sleeps(relay), Instant::now());
        std::thread::sleep(Duration::from_secs(1));
        (sleeps(relay) - before) as f64 / start.elapsed().as_secs_f64() < 25.0
    });
    gate.open();
    assert_eq!(text(&waiting), "waited");
}
