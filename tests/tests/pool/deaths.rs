//! Hosts and pools that end, and what takes over.

use crate::{Place, Process, SCRIPTED, SHORT, run_once_it_can};
use isojit::{Client, ErrorKind, FailureKind, Isolate, Shutdown, Task};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, is_gone, text};

#[test]
fn a_dead_hosts_task_is_stopped_and_its_isolate_is_kept_if_it_heeds() {
    let place = Place::new();
    let (_pool, next) = (place.pool().start().unwrap(), place.host());
    let (host, isolate) = Process::host(&place.socket, "heed-cancel");
    let waiting = next.go("pid");
    drop(host);
    assert_eq!(text(&waiting), isolate.to_string());
    assert_eq!(place.status().hosts, 1);
}

#[test]
fn a_dead_hosts_isolate_is_killed_if_it_goes_on() {
    for script in ["spin", "query-forever", "succeed-then spin"] {
        let place = Place::new();
        let (_pool, next) = (place.pool().cancel_grace(SHORT).start().unwrap(), place.host());
        let marker = place.file("running");
        let (host, isolate) =
            Process::host(&place.socket, &format!("touch {}; {script}", marker.display()));
        eventually(|| marker.exists());
        drop(host);
        assert_eq!(next.run("emit served"), "served");
        // A cancel that comes before the success ends the task.
        assert!(
            script.starts_with("succeed")
                || is_gone(isolate) && place.status().killed_for_hosts == 1
        );
    }
}

#[test]
fn a_dead_pool_fails_the_running_task_and_hosts_find_the_next() {
    let (place, gate) = (Place::new(), Gate::default());
    let (pool, busy, idle) = (Process::pool(&place.socket), place.host(), place.host());
    let (running, queued) = (gate.hold(&busy), busy.go(""));
    let isolates = pool.children();
    drop(pool);
    assert_eq!(
        failure(&running).to_string(),
        "crashed: the isolate was lost, as the pool has ended"
    );
    let error = queued.wait().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unavailable && error.to_string().contains("cannot use the pool")
    );
    eventually(|| is_gone(isolates[0]));
    assert!(place.socket.exists());
    let _next = Process::pool(&place.socket);
    assert_eq!(idle.run("emit at once"), "at once");
    assert_eq!(run_once_it_can(&busy, "emit back"), "back");
    assert_eq!(idle.log(), [""; 0]);
}

#[test]
fn a_stopped_pool_holds_up_no_deadline_no_start_and_no_shutdown() {
    let place = Place::new();
    let (pool, host) = (Process::pool(&place.socket), Rig::start(place.client().grace(SHORT)));
    let stuck = host.go("sleep");
    host.history.await_event(&stuck, "started");
    pool.signal(libc::SIGSTOP);
    assert!(stuck.cancel());
    assert_eq!(failure(&stuck).kind(), FailureKind::Cancelled);
    let error = place.client().start_timeout(SHORT).start().unwrap_err();
    assert!(error.to_string().contains("did not answer"), "{error}");
    let waiting = host.go("");
    host.shutdown(Shutdown::Cancel).unwrap();
    assert_eq!(host.history.of(&waiting), "queued, dequeued shutdown");
    pool.signal(libc::SIGCONT);
    assert_eq!(place.host().run("emit back"), "back");
}

#[test]
fn a_fall_back_takes_over_and_hands_back() {
    let place = Place::new();
    let own = Isolate::command(SCRIPTED).arg("own");
    let host =
        Rig::start(Client::builder(Isolate::pool(&place.socket).fall_back_to(own)).isolates(2));
    for _ in 0..2 {
        assert_eq!(host.run("args"), "own");
        let gate = Gate::default();
        let running = host.go(&format!("{}; pid", gate.step()));
        host.history.await_event(&running, "started");
        let pool = place.pool().start().unwrap();
        eventually(|| host.run("args").is_empty());
        gate.open();
        let own = text(&running).parse().unwrap();
        eventually(|| is_gone(own));
        pool.shutdown(Shutdown::Drain(PATIENCE)).unwrap();
    }
    assert!(host.log().iter().all(|it| it.contains("takes over meanwhile")), "{:?}", host.log());
}

#[test]
fn a_fall_back_must_be_one_process() {
    let (pool, process) = (|| Isolate::pool("pool"), || Isolate::command(SCRIPTED));
    let thread = Isolate::thread(isojit_tests::Scripted::from_setup);
    for isolate in [
        pool().fall_back_to(thread),
        pool().fall_back_to(pool()),
        process().fall_back_to(process()).fall_back_to(process()),
        process().pool_user(1),
        pool().arg("a"),
    ] {
        assert_eq!(
            Client::builder(isolate).start().unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
    }
}

#[test]
fn a_draining_pool_finishes_what_runs_and_leaves_the_rest_to_the_next() {
    let (place, gate) = (Place::new(), Gate::default());
    let (old, busy, other) = (place.pool().start().unwrap(), place.host(), place.host());
    let running = busy.go(&format!("{}; pid", gate.step()));
    let isolate = busy.history.await_event(&running, "started");
    let queued = busy.go("pid");
    std::thread::scope(|scope| {
        scope.spawn(|| old.shutdown(Shutdown::Drain(PATIENCE)).unwrap());
        eventually(|| !place.socket.exists());
        let _new = place.pool().start().unwrap();
        let fresh = run_once_it_can(&other, "pid");
        gate.open();
        assert_eq!((text(&running), text(&queued)), (isolate.to_string(), fresh));
        // Before the new pool ends, which is worth a warning if its isolate is still lent.
        eventually(|| is_gone(isolate));
        assert_eq!(busy.log(), [""; 0]);
    });
}

#[test]
fn a_drain_has_its_limit() {
    let place = Place::new();
    let (pool, host) = (place.pool().start().unwrap(), place.host());
    let stuck = host.submit(Task::new("t", "spin").deadline(None)).unwrap();
    let isolate = host.history.await_event(&stuck, "started");
    pool.shutdown(Shutdown::Drain(SHORT)).unwrap();
    assert!(is_gone(isolate));
    assert!(failure(&stuck).reason().contains("the pool has shut down"));
}

#[test]
fn the_pool_adopts_and_reaps_what_its_isolates_leave() {
    let place = Place::new();
    let (pool, host) = (Process::pool(&place.socket), place.host());
    let orphan: u32 = host.run("orphan").parse().unwrap();
    assert!(pool.children().contains(&orphan));
    failure(&host.go("segv"));
    eventually(|| pool.children().is_empty());
}
