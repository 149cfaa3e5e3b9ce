//! Workers that wait, drain, die, stop and differ, without a proxy.

use crate::{ISOJITD, as_worker, client, fall_back, host, relay, worker};
use isojit::{Client, ErrorKind, FailureKind, Isolate, ProfileLayout, ProfileStore, Sandbox, Task};
use isojit_pool::Pool;
use isojit_tests::cluster::Server;
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, is_gone, text};
use std::process::Command;
use std::time::Duration;

fn worker_at(address: std::net::SocketAddr, variables: &[(&str, &str)]) -> Server {
    let mut command = as_worker(Command::new(ISOJITD), &format!("--listen={address}"));
    Server::worker(command.env("WHERE", "there").envs(variables.iter().copied()))
}

/// On an address of loopback that no other test has, so its port stays free while it is away.
fn first_worker(number: u8) -> Server {
    worker_at(([127, 0, 20, number], 0).into(), &[])
}

#[test]
fn the_wait_for_a_worker_is_time_in_the_queue_and_goes_by_priority() {
    let (worker, gate, deadline) = (worker(""), Gate::default(), Duration::from_millis(500));
    let hosts = [(); 4].map(|()| host(&worker));
    gate.hold(&hosts[0]);
    let submit = |index: usize, priority| {
        let ticket =
            hosts[index].submit(Task::new("t", "count").priority(priority).deadline(deadline));
        eventually(|| worker.metric("streams_waiting") == index as u64);
        ticket.unwrap()
    };
    let (low, high, cancelled) = (submit(1, -5), submit(2, 5), submit(3, 9));
    assert!(cancelled.cancel() && cancelled.wait().is_err());
    assert_eq!(hosts[3].history.of(&cancelled), "queued, dequeued cancelled");
    eventually(|| worker.metric("streams_waiting") == 2);
    // The pause is the subject here. It is longer than a relay may be silent.
    std::thread::sleep(5 * deadline);
    gate.open();
    assert_eq!([text(&high), text(&low)], ["0", "1"]);
    assert!(low.summary().unwrap().queue_time() >= 5 * deadline);
}

#[test]
fn a_host_with_much_work_does_not_keep_a_worker_from_another() {
    let worker = worker("--time-slice=20ms");
    let (busy, other) = (host(&worker), host(&worker));
    let many: Vec<_> = (0..5000).map(|_| busy.go("burn-ms 10")).collect();
    text(&many[0]);
    assert_eq!(other.run("emit served"), "served");
    assert!(many[4999].check().is_none());
}

#[test]
fn a_dead_worker_fails_what_it_ran_and_the_fall_back_takes_over_and_hands_back() {
    let (mut worker, gate) = (first_worker(1), Gate::default());
    let rig = Rig::start(Client::builder(
        relay(&worker.url(), "--patience=200ms").fall_back_to(fall_back()),
    ));
    assert_eq!(rig.run("env WHERE"), "there");
    let (running, waiting) = (gate.hold(&rig), rig.go("env WHERE"));
    worker.child.kill().unwrap();
    let failed = failure(&running);
    assert!(
        failed.kind() == FailureKind::Crashed && failed.reason().starts_with("the worker was lost"),
        "{failed}"
    );
    assert_eq!(text(&waiting), "here");
    let (own, _again) = (rig.run("pid").parse().unwrap(), worker_at(worker.address, &[]));
    eventually(|| rig.run("env WHERE") == "there" && is_gone(own));
    assert_eq!(rig.log().iter().filter(|it| it.contains("the fall-back takes over")).count(), 1);
}

#[test]
fn without_a_fall_back_tasks_are_unavailable_until_the_cluster_is_back() {
    let worker = first_worker(2);
    let (address, rig) =
        (worker.address, Rig::start(Client::builder(relay(&worker.url(), "--patience=100ms"))));
    drop(worker);
    // The request is too large for a slot.
    let ticket = rig.submit(Task::new("t", " ".repeat(1 << 20))).unwrap();
    let error = ticket.wait_timeout(PATIENCE).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unavailable
            && error.to_string().contains("cannot use the cluster at"),
        "{error}"
    );
    assert_eq!(rig.history.of(&ticket), "queued, dequeued unavailable");
    let _again = worker_at(address, &[]);
    eventually(|| rig.submit(Task::new("t", "")).is_ok_and(|ticket| ticket.wait().is_ok()));
}

#[test]
fn a_worker_refuses_another_compilers_tasks_by_name() {
    let worker = worker_at(([127, 0, 20, 3], 0).into(), &[("SCRIPTED_IDENTITY", "old")]);
    let (address, rig) =
        (worker.address, Rig::start(Client::builder(relay(&worker.url(), "--patience=100ms"))));
    drop(worker);
    let worker = worker_at(address, &[("SCRIPTED_IDENTITY", "new")]);
    let error = rig.go("").wait_timeout(PATIENCE).unwrap_err().to_string();
    assert!(error.contains(r#"the worker's compiler is "new", and the host's "old""#), "{error}");
    assert_eq!(worker.metric(r#"tasks_total{outcome="success"}"#), 0);
}

#[test]
fn sigterm_lets_a_task_finish_and_a_second_one_does_not() {
    for signals in [1, 2] {
        let (mut worker, gate) = (worker(""), Gate::default());
        let rig = host(&worker);
        let running = gate.hold(&rig);
        assert!(worker.get("/ready").contains(" 200 "));
        worker.signal(libc::SIGTERM);
        eventually(|| worker.get("/ready").contains(" 404 "));
        let late = Client::builder(relay(&worker.url(), "--patience=0s")).start().unwrap_err();
        assert!(late.to_string().contains("the worker is draining"), "{late}");
        if signals == 1 {
            gate.open()
        } else {
            worker.signal(libc::SIGTERM)
        }
        assert_eq!(running.wait_timeout(PATIENCE).is_ok(), signals == 1);
        assert!(worker.child.wait().unwrap().success());
    }
}

#[test]
fn a_stopped_worker_and_a_stopped_relay_are_both_noticed() {
    for stops_worker in [true, false] {
        let (worker, gate) = (worker("--stall-limit=2s"), Gate::default());
        let builder = Client::builder(relay(&worker.url(), "--silence-limit=2s"));
        let rig = Rig::start(builder.deadline(None).start_timeout(Duration::from_secs(4)));
        let running = gate.hold(&rig);
        if stops_worker {
            worker.signal(libc::SIGSTOP);
            assert!(failure(&running).reason().starts_with("the worker was lost"));
            continue;
        }
        let relay =
            rustix::process::Pid::from_raw(rig.history.await_event(&running, "started") as i32);
        rustix::process::kill_process(relay.unwrap(), rustix::process::Signal::STOP).unwrap();
        assert_eq!(
            failure(&running).to_string(),
            "timed_out: the relay showed no sign of life for 4s"
        );
        assert!(worker.log().contains("the host has been silent for 2s"));
        assert_eq!(rig.run("emit next"), "next");
    }
}

#[test]
fn a_host_that_does_not_answer_or_read_loses_its_isolate_and_harms_no_other() {
    for (script, what) in
        [("query", "has left the compiler waiting"), ("dump-100-kb-times 9999", "has not read")]
    {
        let (worker, folder) = (worker("--stall-limit=2s"), tempfile::tempdir().unwrap());
        let stalled = Rig::start(
            client(&worker).manual_dispatch(true).dump(folder.path(), isojit::DumpFormat::Salver),
        );
        let ticket = stalled.go(script);
        eventually(|| worker.metric("isolates_busy") == 1);
        assert_eq!(host(&worker).run("emit served"), "served");
        let failed = failure(&ticket);
        assert!(
            failed.kind() == FailureKind::Bailout && failed.reason().contains(what),
            "{failed}"
        );
        assert_eq!(worker.metric(r#"streams_ended_total{cause="stalled"}"#), 1);
    }
}

#[test]
fn a_host_that_goes_has_its_compiler_stopped() {
    let worker = worker("");
    let rig = Rig::start(client(&worker).deadline(None));
    let (compiler, stuck) = (rig.run("pid").parse().unwrap(), rig.go("phase stuck; spin"));
    rig.history.await_event(&stuck, "phase stuck");
    stuck.cancel_now();
    eventually(|| is_gone(compiler));
    assert_eq!(host(&worker).run("emit next"), "next");
}

#[test]
fn a_workers_limits_hold_whatever_hosts_ask_for() {
    let worker = worker("--deadline=300ms --memory-limit=64MiB --message-limit=300MiB");
    let rig = Rig::start(client(&worker).deadline(None).memory_limit(1 << 40));
    assert_eq!(failure(&rig.go("sleep")).to_string(), "timed_out: the deadline of 300ms passed");
    assert!(failure(&rig.go("leak-mib 70; sleep")).kind() != FailureKind::Crashed);
    let impatient = || Client::builder(relay(&worker.url(), "--patience=0s"));
    for (builder, cause) in [
        (impatient().message_limit(301 << 20), "is over the worker's"),
        (impatient().sandbox(Sandbox::Required), "the worker runs without the sandbox"),
        (impatient().setup(vec![0; 17 << 20]), "at most 16 MiB"),
    ] {
        let error = builder.start().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn hosts_with_other_setups_share_a_worker() {
    let worker = worker("");
    let hosts = ["a", "b", "c"].map(|setup| (setup, Rig::start(client(&worker).setup(setup))));
    let mut compilers = Vec::new();
    for (setup, rig) in hosts.iter().cycle().take(6) {
        assert_eq!(rig.run("emit-setup"), *setup);
        compilers.push(rig.run("pid").parse().unwrap());
    }
    assert!(compilers[..5].iter().all(|&pid| is_gone(pid)));
}

#[test]
fn a_gateways_limit_and_sandbox_hold_at_every_worker() {
    let confined = crate::worker("--sandbox=required");
    let folder = tempfile::tempdir().unwrap();
    let (socket, address) = (folder.path().join("pool"), confined.address);
    let gateway = Pool::builder(&socket, relay(&confined.url(), "--patience=200ms")).isolates(1);
    let gateway = gateway.sandbox(Sandbox::Required).memory_limit(64 << 20).stall_limit(PATIENCE);
    let _pool = gateway.start().unwrap();
    let host = Rig::start(Client::builder(Isolate::pool(&socket)));
    let error = failure(&host.go("allocate")).to_string();
    assert!(error.starts_with("out_of_memory") && error.contains("limit of 64 MiB"), "{error}");
    assert_eq!(host.run("try read /proc/version"), "failed");
    drop(confined);
    let unconfined = worker_at(address, &[]);
    assert!(host.go("read /proc/version").wait_timeout(PATIENCE).is_err());
    assert_eq!(unconfined.metric("tasks_total{outcome=\"success\"}"), 0);
}

#[test]
fn a_pool_of_relays_is_a_gateway() {
    let (worker, folder) = (first_worker(4), tempfile::tempdir().unwrap());
    let (socket, address) = (folder.path().join("pool"), worker.address);
    let builder = Pool::builder(&socket, relay(&worker.url(), "--patience=200ms"));
    let _pool =
        builder.isolates(1).sandbox(Sandbox::BestEffort).stall_limit(PATIENCE).start().unwrap();
    let store = ProfileStore::new(1 << 20).unwrap();
    let profile = store.allocate(&ProfileLayout::new(8)).unwrap();
    let isolate = Isolate::pool(&socket).fall_back_to(fall_back());
    let hosts = [(); 3].map(|()| Rig::start(Client::builder(isolate.clone()).profiles(&store)));
    let read = format!("answers {} 0 0; env WHERE; in-file", profile.id().to_bits());
    let tickets: Vec<_> = hosts.iter().cycle().take(60).map(|rig| rig.go(&read)).collect();
    assert!(tickets.iter().all(|ticket| text(ticket).ends_with("there")));
    assert_eq!(
        failure(&hosts[0].go("phase p; segv")).to_string(),
        "crashed: the isolate was killed by SIGSEGV in phase p"
    );
    let limited = Task::new("t", " ".repeat(1 << 20) + "sleep").deadline(Duration::from_millis(50));
    assert_eq!(
        failure(&hosts[1].submit(limited).unwrap()).to_string(),
        "timed_out: the deadline of 50ms passed"
    );
    drop(worker);
    assert_eq!(hosts[2].run("env WHERE"), "here");
    let _again = worker_at(address, &[]);
    eventually(|| hosts[2].run("env WHERE") == "there");
}

#[test]
fn what_cannot_work_is_said_at_the_start() {
    let run = |words: &str| Command::new(ISOJITD).args(words.split(' ')).output().unwrap();
    let taken = worker("");
    for (words, cause) in [
        ("relay http://127.0.0.1:1", "a relay is an isolate"),
        ("worker --listen=127.0.0.1:0 -- /no/such/compiler", "/no/such/compiler"),
        ("worker --listen=127.0.0.1:0 --isolates=0 -- true", "from 1 to 256"),
        ("worker --listen=127.0.0.1:0 --cache=/tmp -- true", "others can write it"),
        (&format!("worker --listen={} -- true", taken.address), "cannot listen at"),
    ] {
        let output = run(words);
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
}
