//! A thread that waits for a task without listeners reads the ring itself. These clients spin for long, so
//! that it gets to.

use crate::suite::{Seen, both, own_process, process};
use isojit::{Cache, Client, ClientBuilder, ErrorKind, FailureKind, Task, Ticket};
use isojit_tests::{Gate, eventually, failure, is_gone, text};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

fn start(builder: ClientBuilder) -> Client {
    builder.spin(Duration::from_millis(20)).start().unwrap()
}

fn go(client: &Client, script: &str) -> Ticket {
    client.submit(Task::new("t", script)).unwrap()
}

fn is_the_librarys() -> bool {
    std::thread::current().name().is_some_and(|name| name.starts_with("isojit-"))
}

struct Finalised(Seen<bool>);

impl Drop for Finalised {
    fn drop(&mut self) {
        self.0.push(is_the_librarys());
    }
}

#[test]
fn it_gets_every_kind_of_outcome() {
    let client = start(process());
    let long = format!("emit {}", "y".repeat(200_000));
    for _ in 0..3 {
        assert_eq!(text(&go(&client, "emit a")), "a");
        assert_eq!(text(&go(&client, "warn w; phase p; emit b")), "b");
        assert_eq!(text(&go(&client, "emit c; in-file")), "c");
        assert_eq!(text(&go(&client, "emit-many 3000000")).len(), 3_000_000);
        assert_eq!(text(&go(&client, &long)), long[5..]);
        assert_eq!(text(&go(&client, "emit d; replace")), "d");
        for (script, kind) in [
            ("query q", FailureKind::Bailout),
            ("error", FailureKind::Error),
            ("abort", FailureKind::Crashed),
        ] {
            assert_eq!(failure(&go(&client, script)).kind(), kind);
        }
    }
}

#[test]
fn each_of_many_gets_its_own_result() {
    for builder in both() {
        let client = &builder.isolates(2).start().unwrap();
        std::thread::scope(|scope| {
            for thread in 0..3 {
                scope.spawn(move || {
                    for code in (0..300).map(|turn| format!("{thread}-{turn}")) {
                        assert_eq!(text(&go(client, &format!("emit {code}"))), code);
                    }
                });
            }
        });
    }
}

#[test]
fn the_library_takes_over_after_a_time_out() {
    let (client, gate) = (start(process()), Gate::default());
    let ticket = go(&client, &format!("{}; emit late", gate.step()));
    let waited = ticket.wait_timeout(Duration::from_millis(5));
    assert_eq!(waited.unwrap_err().kind(), ErrorKind::Pending);
    gate.open();
    eventually(|| ticket.check().is_some());
    assert_eq!(text(&ticket), "late");
}

#[test]
fn it_runs_no_finaliser() {
    let (client, (seen, sink)) = (start(process()), Seen::pair());
    for _ in 0..20 {
        let mut task = Task::new("t", "burn-ms 1");
        task.lend(Arc::new(Finalised(Seen(sink.0.clone()))));
        client.submit(task).unwrap().wait().unwrap();
    }
    assert_eq!(seen.take(), [true; 20]);
}

#[test]
fn it_runs_no_callback_of_the_ticket_for_a_result_or_a_hit() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(folder.path().join("cache")).build_name("1");
    for builder in [process(), process().cache(cache)] {
        let (client, (seen, sink)) = (start(builder), Seen::pair());
        let mut later = 0;
        for _ in 0..50 {
            let (ticket, sink) = (go(&client, "burn-ms 1"), Seen(sink.0.clone()));
            ticket.on_resolved(move |_| sink.push(is_the_librarys()));
            // Otherwise it may have run at once, on this thread.
            let runs_later = ticket.check().is_none();
            ticket.wait().unwrap();
            eventually(|| !seen.0.lock().unwrap().is_empty());
            assert!(seen.take() == [true] || !runs_later);
            later += usize::from(runs_later);
        }
        assert!(later > 0);
    }
}

#[test]
fn it_runs_no_waker() {
    struct Woken(Seen<bool>);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.push(is_the_librarys());
        }
    }
    let (client, (seen, sink)) = (start(process()), Seen::pair());
    let (waker, mut pending) = (Waker::from(Arc::new(Woken(sink))), 0);
    for _ in 0..20 {
        let mut ticket = go(&client, "burn-ms 1");
        let polled = Pin::new(&mut ticket).poll(&mut Context::from_waker(&waker));
        pending += usize::from(polled.is_pending());
        ticket.wait().unwrap();
    }
    eventually(|| seen.0.lock().unwrap().len() == pending);
    assert!(pending > 0 && seen.take() == vec![true; pending]);
}

#[test]
fn a_sleeping_one_gets_its_result_or_the_crash() {
    for builder in [process().spin(Duration::ZERO), process()] {
        let client = builder.start().unwrap();
        for _ in 0..5 {
            assert_eq!(text(&go(&client, "burn-ms 1; backend 1; emit a")), "a");
            assert_eq!(text(&go(&client, "backend 1; burn-ms 5; emit b")), "b");
        }
        assert_eq!(failure(&go(&client, "backend 1; abort")).kind(), FailureKind::Crashed);
    }
}

#[test]
fn a_cache_still_serves_a_task_that_nobody_waits_for_after_many_that_somebody_did() {
    let folder = tempfile::tempdir().unwrap();
    let client = start(process().cache(Cache::new(folder.path().join("cache")).build_name("1")));
    for script in ["emit a", "emit b"] {
        for _ in 0..50 {
            go(&client, "emit a").wait().unwrap();
        }
        let ticket = go(&client, script);
        eventually(|| ticket.check().is_some());
        assert_eq!(text(&ticket), script[5..]);
    }
    // Nothing flushes them.
    eventually(|| std::fs::read_dir(folder.path().join("cache")).unwrap().count() == 2);
}

#[test]
fn hits_keep_no_idle_isolate_alive() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(folder.path().join("cache")).build_name("1");
    let client = start(own_process().cache(cache).idle_timeout(Duration::from_millis(200)));
    let pid = text(&go(&client, "pid"));
    eventually(|| go(&client, "pid").wait().is_ok() && is_gone(pid.parse().unwrap()));
}
