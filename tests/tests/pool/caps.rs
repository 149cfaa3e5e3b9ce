//! What a pool holds to, whatever hosts ask for.

use crate::{MIB, Place, SHORT, run_once_it_can};
use isojit::{ErrorKind, FailureKind};
use isojit_tests::{Gate, Rig, eventually, failure, is_gone, text};
use std::collections::BTreeSet;

#[test]
fn hosts_share_as_many_isolates_as_the_pool_has() {
    let (place, gate) = (Place::new(), Gate::default());
    let _pool = place.pool().isolates(2).start().unwrap();
    let hosts = [(); 4].map(|()| Rig::start(place.client().isolates(8).spare(true)));
    let script = format!("{}; pid", gate.step());
    let tickets: Vec<_> =
        hosts.iter().flat_map(|host| [(); 20].map(|()| host.go(&script))).collect();
    eventually(|| hosts.iter().map(|host| host.stats().running).sum::<usize>() == 2);
    gate.open();
    assert_eq!(tickets.iter().map(text).collect::<BTreeSet<_>>().len(), 2);
    assert_eq!(place.status().isolates_started, 2);
    place.await_idle(2);
    assert_eq!(place.status().tasks, 80);
}

#[test]
fn the_pools_memory_limit_holds_over_a_hosts() {
    let place = Place::new();
    let _pool = place.pool().memory_limit(64 * MIB).start().unwrap();
    let host = Rig::start(place.client().memory_limit(1024 * MIB));
    let failed = failure(&host.go("phase greedy; leak-mib 100; sleep"));
    assert_eq!(failed.kind(), FailureKind::OutOfMemory);
    assert!(failed.reason().ends_with("the pool's limit of 64 MiB in phase greedy"), "{failed}");
    assert_eq!(place.status().over_memory, 1);
}

#[test]
fn what_one_host_has_left_does_not_count_against_the_next() {
    let place = Place::new();
    let (_pool, generous) = (place.pool().start().unwrap(), place.host());
    let bloated = generous.run("pid; leak-mib 100");
    let strict = Rig::start(place.client().memory_limit(64 * MIB));
    assert_ne!(strict.run("pid; burn-ms 50"), bloated);
    assert_eq!(strict.log(), [""; 0]);
}

#[test]
fn too_many_waiting_hosts_are_refused_and_come_back() {
    let (place, gate) = (Place::new(), Gate::default());
    let _pool = place.pool().waiting_hosts(1).start().unwrap();
    let [holder, patient, refused] = [(); 3].map(|()| place.host());
    gate.hold(&holder);
    let waiting = patient.go("emit waited");
    place.await_waiting(1);
    let error = refused.go("").wait().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unavailable && error.to_string().contains("the pool is full"),
        "{error}"
    );
    gate.open();
    assert_eq!(text(&waiting), "waited");
    assert_eq!(run_once_it_can(&refused, "emit back"), "back");
}

#[test]
fn isolates_are_recycled_by_what_all_hosts_have_done() {
    let place = Place::new();
    let _pool = place.pool().recycle_after_tasks(3).recycle_above_memory(40 * MIB).start().unwrap();
    let hosts = [(); 2].map(|()| place.host());
    let counts: String = (0..7).map(|index| hosts[index % 2].run("count")).collect();
    assert_eq!(counts, "0120120");
    assert_ne!(hosts[0].run("pid; leak-mib 50"), hosts[1].run("pid"));
    assert_eq!((place.status().crashes, hosts[0].log(), hosts[1].log()), (0, vec![], vec![]));
}

#[test]
fn it_shrinks_when_idle_but_for_the_warm_ones() {
    for warm in [0, 1] {
        let (place, gate) = (Place::new(), Gate::default());
        let _pool = place.pool().isolates(3).warm(warm).idle_timeout(SHORT).start().unwrap();
        place.await_idle(warm);
        let hosts = [(); 3].map(|()| place.host());
        hosts.iter().for_each(|host| drop(gate.hold(host)));
        let pids: Vec<_> = place.status().isolates.iter().map(|it| it.pid).collect();
        gate.open();
        place.await_idle(warm);
        assert_eq!(pids.into_iter().filter(|&pid| !is_gone(pid)).count(), warm);
        failure(&hosts[0].go("abort"));
        place.await_idle(warm);
    }
}

#[test]
fn options_that_cannot_work_are_errors() {
    let place = Place::new();
    let of = |isolate| isojit_pool::Pool::builder(&place.socket, isolate);
    for (builder, cause) in [
        (place.pool().isolates(0), "from 1 to 256"),
        (place.pool().warm(2), "more isolates warm"),
        (place.pool().memory_limit(0), "must not be 0"),
        (place.pool().waiting_hosts(0), "must not be 0"),
        (of(isojit::Isolate::pool("other")), "processes of its own"),
        (of(isojit::Isolate::command("no-such-compiler")), "No such file"),
    ] {
        let error = builder.start().unwrap_err().to_string();
        assert!(error.contains(cause) && !place.socket.exists(), "{error}");
    }
}
