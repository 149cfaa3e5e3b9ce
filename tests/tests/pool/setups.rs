//! Isolates are kept by their setup.

use crate::{MIB, Place, Process, SHORT};
use isojit::{ErrorKind, Task};
use isojit_channel::linux::{named_socket::Connection, sealed::Sealed};
use isojit_pool::PoolStatus;
use isojit_protocol::pool::{FromHost, Message, Needs, ToHost};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, is_gone, text};

#[test]
fn hosts_share_isolates_by_setup_and_idle_ones_make_room() {
    let place = Place::new();
    let _pool = place.pool().isolates(2).start().unwrap();
    let run = |setup: &str| {
        let host = Rig::start(place.client().setup(setup));
        assert_eq!(host.run("emit-setup"), setup);
        let pid: u32 = host.run("pid").parse().unwrap();
        drop(host);
        place.await_idle(place.status().isolates.len());
        pid
    };
    let (a, b) = (run("a"), run("b"));
    assert_eq!((run("b"), run("a")), (b, a));
    run("c");
    assert!(is_gone(b) && !is_gone(a), "the one that was idle for longer goes");
}

#[test]
fn busy_hosts_with_more_setups_than_isolates_all_finish() {
    let place = Place::new();
    let _pool = place.pool().isolates(2).start().unwrap();
    let setups = ["a", "b", "c", "a", "d"];
    let hosts = setups.map(|setup| Rig::start(place.client().setup(setup).isolates(2)));
    let tickets = hosts.each_ref().map(|host| [(); 60].map(|()| host.go("burn-ms 1; emit-setup")));
    for (tickets, setup) in tickets.iter().zip(setups) {
        assert!(tickets.iter().all(|ticket| text(ticket) == setup));
    }
}

#[test]
fn warm_isolates_have_the_pools_setup() {
    let place = Place::new();
    let _pool = place.pool().warm(1).setup("given").start().unwrap();
    place.await_idle(1);
    assert_eq!(Rig::start(place.client().setup("given")).run("emit-setup"), "given");
    assert_eq!(place.status().isolates_started, 1);
}

#[test]
fn a_setup_that_fails_harms_only_its_own_host() {
    let (place, gate) = (Place::new(), Gate::default());
    let _pool = place.pool().warm(1).setup("refuse").start().unwrap();
    eventually(|| place.status().failed_starts == 1);
    let good = place.host();
    let error = place.client().setup("!abort").start().unwrap_err();
    assert!(error.to_string().contains("SIGABRT before the handshake"), "{error}");
    // A busy pool cannot try the setup, so the start succeeds and the first task finds out.
    gate.hold(&good);
    let bad = Rig::start(place.client().setup("!say-and-exit no licence"));
    let ticket = bad.go("");
    gate.open();
    let error = ticket.wait().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unavailable && error.to_string().contains("no licence"),
        "{error}"
    );
    assert_eq!((good.run("emit fine").as_str(), good.log()), ("fine", vec![]));
}

#[test]
fn a_host_hears_of_the_first_failed_start_however_slow_the_pools_logger_is() {
    let place = Place::new();
    // The pause is the subject here. It is longer than the first one between two starts.
    let _pool = place.pool().log(|_, _| std::thread::sleep(3 * SHORT)).start().unwrap();
    place.client().setup("!abort").start().unwrap_err();
    assert_eq!(place.status().failed_starts, 1);
}

#[test]
fn a_status_shows_what_the_pool_does_for_a_host_that_came_just_before() {
    let place = Place::new();
    let pool = Process::pool(&place.socket);
    assert!(place.status().isolates.is_empty());
    // It then hears both messages in one turn.
    pool.signal(libc::SIGSTOP);
    let [host, asker] = [(); 2].map(|()| Connection::to(&place.socket).unwrap());
    let needs = Needs { identity: None, sandbox: false, file_limit: u64::MAX };
    host.send(
        &FromHost::Join { version: isojit_protocol::handshake::VERSION, needs }.encode(),
        &[],
    )
    .unwrap();
    asker.send(&FromHost::Status {}.encode(), &[]).unwrap();
    pool.signal(libc::SIGCONT);
    let file = asker.await_packet(ToHost::LIMIT, Some(PATIENCE)).unwrap().fds.remove(0);
    let file = Sealed::open(file, MIB, 0).unwrap();
    let status: PoolStatus = serde_json::from_slice(file.bytes()).unwrap();
    assert_eq!(status.isolates.len(), 1);
}

#[test]
fn a_retry_gets_an_isolate_that_no_host_has_had() {
    let (place, gate) = (Place::new(), Gate::default());
    let _pool = place.pool().isolates(2).start().unwrap();
    let hosts = [(); 2].map(|()| Rig::start(place.client().diagnostics(place.file("bundles"))));
    let warming = hosts.each_ref().map(|host| host.go(&format!("count; {}", gate.step())));
    eventually(|| hosts.iter().all(|host| host.stats().running == 1));
    gate.open();
    warming.iter().for_each(|ticket| drop(text(ticket)));
    assert_eq!(hosts[0].run("1:error first; count"), "0");
}

#[test]
fn no_task_runs_on_another_build_or_outside_a_required_sandbox() {
    let (place, gate) = (Place::new(), Gate::default());
    let (_pool, holder) = (place.pool().start().unwrap(), place.host());
    gate.hold(&holder);
    let hosts = [
        (place.client().setup("identity new").identity("old"), "the client expects \"old\""),
        (
            place.client().setup("other").sandbox(isojit::Sandbox::Required),
            "the pool runs without the sandbox",
        ),
    ];
    let hosts = hosts.map(|(builder, cause)| (Rig::start(builder), cause));
    let script = format!("touch {}", place.file("ran").display());
    let tickets = hosts
        .each_ref()
        .map(|(host, cause)| (host.submit(Task::new("t", &*script)).unwrap(), cause));
    gate.open();
    for (ticket, cause) in tickets {
        assert!(ticket.wait().unwrap_err().to_string().contains(cause), "{cause}");
    }
    assert!(!place.file("ran").exists());
}
