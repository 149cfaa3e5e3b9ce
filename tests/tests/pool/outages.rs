//! A pool that stops without dying, is restarted, or cannot get rid of its log.

use crate::{Place, Process, SCRIPTED};
use isojit::{Client, ErrorKind, Isolate, Shutdown, Task};
use isojit_channel::linux::named_socket::Connection;
use isojit_protocol::pool::{FromHost, Message, Needs, ToHost};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, is_gone, text};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::sync_channel;
use std::time::Duration;

#[test]
fn hosts_of_a_stopped_pool_use_their_fall_back_or_else_end_their_tasks() {
    let place = Place::new();
    let pool = Process::pool(&place.socket);
    let own = Isolate::command(SCRIPTED).env("WHERE", "own");
    let prepared = Rig::start(Client::builder(Isolate::pool(&place.socket).fall_back_to(own)));
    let unprepared = place.host();
    pool.signal(libc::SIGSTOP);
    let [saved, lost] = [prepared.go("env WHERE"), unprepared.go("emit never")];
    assert_eq!(text(&saved), "own");
    let error = lost.wait_timeout(PATIENCE).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().ends_with("the pool has stopped answering"), "{error}");
    pool.signal(libc::SIGCONT);
    eventually(|| prepared.go("env WHERE").wait().is_err());
}

#[test]
fn a_task_that_needs_a_stopped_pool_to_finish_fails() {
    let place = Place::new();
    let pool = Process::pool(&place.socket);
    let host = Rig::start(place.client().deadline(None));
    let gate = Gate::default();
    // Only the pool can pass a file on.
    let running = host.go(&format!("{}; emit code; in-file", gate.step()));
    host.history.await_event(&running, "started");
    pool.signal(libc::SIGSTOP);
    gate.open();
    assert!(failure(&running).reason().contains("the pool has stopped answering"));
}

#[test]
fn a_pool_that_only_keeps_its_hosts_waiting_is_not_given_up() {
    let place = Place::new();
    let _pool = place.pool().start().unwrap();
    let hosts = [place.host(), place.host()];
    let gate = Gate::default();
    let running = hosts[0].go(&format!("{}; emit ran", gate.step()));
    hosts[0].history.await_event(&running, "started");
    let waiting = hosts[1].go("emit waited");
    // The pause is the subject here: a pool that was silent for so long would be given up.
    assert_eq!(
        waiting.wait_timeout(Duration::from_secs(5)).unwrap_err().kind(),
        ErrorKind::Pending
    );
    gate.open();
    assert_eq!([text(&running), text(&waiting)], ["ran", "waited"]);
}

#[test]
fn no_task_fails_while_a_busy_pool_is_restarted() {
    let place = Place::new();
    let start = || place.pool().isolates(2).start().unwrap();
    let mut pool = start();
    let hosts: Vec<_> = (0..40).map(|_| place.client().start().unwrap()).collect();
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for host in &hosts {
            scope.spawn(|| {
                // Relaxed: it guards no data.
                while !is_over.load(Ordering::Relaxed) {
                    assert_eq!(text(&host.submit(Task::new("t", "emit done")).unwrap()), "done");
                }
            });
        }
        for _ in 0..5 {
            eventually(|| pool.status().unwrap().leases >= 40);
            pool.shutdown(Shutdown::Drain(PATIENCE)).unwrap();
            // The gap is the subject here: each host must find the socket gone.
            std::thread::sleep(Duration::from_millis(200));
            pool = start();
        }
        is_over.store(true, Ordering::Relaxed);
    });
}

#[test]
fn a_start_outlasts_a_pool_that_ends_before_its_welcome() {
    let (place, gate) = (Place::new(), Gate::default());
    let pool = place.pool().start().unwrap();
    std::thread::scope(|scope| {
        let host = scope.spawn(|| Rig::start(place.client().setup(format!("!{}", gate.step()))));
        eventually(|| pool.status().unwrap().hosts == 1);
        pool.shutdown(Shutdown::Cancel).unwrap();
        gate.open();
        let _next = place.pool().start().unwrap();
        eventually(|| host.is_finished());
        assert_eq!(host.join().unwrap().run("emit served"), "served");
    });
}

#[test]
fn an_isolate_that_winds_down_is_replaced_though_the_fall_back_serves_again() {
    let (place, gate) = (Place::new(), Gate::default());
    let own = Isolate::command(SCRIPTED).arg("own");
    let host =
        Rig::start(Client::builder(Isolate::pool(&place.socket).fall_back_to(own)).isolates(2));
    let running = host.go(&format!("{}; pid", gate.step()));
    host.history.await_event(&running, "started");
    let pool = place.pool().start().unwrap();
    eventually(|| host.run("args").is_empty());
    pool.shutdown(Shutdown::Drain(PATIENCE)).unwrap();
    assert_eq!(host.run("args"), "own");
    gate.open();
    let wound_down = text(&running).parse().unwrap();
    eventually(|| is_gone(wound_down));
}

/// Gives the pool's reason for refusing a host of this protocol version.
fn join_with(place: &Place, version: u32) -> String {
    let host = Connection::to(&place.socket).unwrap();
    let needs = Needs { identity: None, sandbox: false, file_limit: 1 };
    host.send(&FromHost::Join { version, needs }.encode(), &[]).unwrap();
    match ToHost::decode(&host.await_packet(ToHost::LIMIT, Some(PATIENCE)).unwrap().bytes) {
        Ok(ToHost::Refused { reason, .. }) => reason,
        _ => panic!("it was not refused"),
    }
}

#[test]
fn a_host_of_another_version_is_refused_with_both_named() {
    let place = Place::new();
    let _pool = place.pool().start().unwrap();
    assert!(
        join_with(&place, 1)
            .starts_with("the host speaks protocol version 1, and the pool version 2")
    );
}

#[test]
fn a_log_that_nobody_reads_loses_counted_lines_and_holds_up_nothing() {
    let place = Place::new();
    let (sink, lines) = sync_channel(0);
    let pool = place.pool().log(move |_, line| _ = sink.send(line.to_owned())).start().unwrap();
    for version in 10..1510 {
        join_with(&place, version);
    }
    assert_eq!(place.host().run("emit served"), "served");
    let dropped = place.status().log_lines_dropped;
    assert!((1500 - 1025..1500).contains(&dropped), "{dropped}");
    assert!(lines.iter().any(|line| line.starts_with(&format!("{dropped} lines were dropped"))));
    // Nor does it keep the pool from ending.
    join_with(&place, 1);
    pool.shutdown(Shutdown::Cancel).unwrap();
}
