//! Manual dispatch.

use super::SHORT;
use crate::suite::{Seen, answers, both, hear, process};
use isojit::{Client, ErrorKind, Event, NameForm, Task};
use isojit_tests::{Rig, text};
use std::os::fd::AsRawFd;
use std::thread::current;

fn readable(client: &Client, milliseconds: i32) -> bool {
    let mut wanted = libc::pollfd {
        fd: client.descriptor().unwrap().as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: it is given one initialised entry.
    unsafe { libc::poll(&mut wanted, 1, milliseconds) == 1 }
}

#[test]
fn an_event_loop_on_one_thread_can_use_everything() {
    struct Finaliser(Seen<std::thread::ThreadId>);
    impl Drop for Finaliser {
        fn drop(&mut self) {
            self.0.push(current().id());
        }
    }
    let rig = Rig::start(process().manual_dispatch(true).isolates(2).lazy_start(true));
    let (threads, _) = Seen::pair();
    let sink = || Seen(threads.0.clone());
    let submit = |script: &str| {
        let (in_query, in_event) = (sink(), sink());
        let mut task = Task::new("t", script).deadline((script == "spin").then_some(SHORT));
        task.lend(Finaliser(sink()));
        let runtime = answers(move |_, _| {
            in_query.push(current().id());
            Ok(vec![b'a'; 1 << 20])
        });
        let listener = hear(move |_, event| {
            in_event.push(current().id());
            if let Event::TierFinished { graph: Some(graph), .. } = event {
                assert!(graph.node_types(NameForm::Simple).is_ok());
            }
        });
        rig.submit(task.compilable(runtime).listener(listener)).unwrap()
    };
    let scripts =
        ["query; suppliers query; frontend 1", "segv", "spin", "emit-many 2000000", "heed-cancel"];
    let tickets: Vec<_> = scripts.into_iter().chain([""; 50]).map(submit).collect();
    tickets[4].cancel();
    assert_eq!(threads.take(), []);
    while tickets.iter().any(|ticket| ticket.check().is_none()) {
        assert!(readable(&rig, 120_000));
        rig.poll().unwrap();
    }
    assert_eq!(tickets.iter().filter(|ticket| ticket.check().unwrap().is_ok()).count(), 52);
    assert!(threads.take().iter().all(|&thread| thread == current().id()));
    assert!(!rig.log().iter().any(|message| message.contains("listener")));
    // Once all is done, the descriptor falls silent.
    isojit_tests::eventually(|| rig.poll().is_ok() && !readable(&rig, 0));
}

#[test]
fn several_threads_may_wait_at_once() {
    for builder in both() {
        let rig = Rig::start(builder.manual_dispatch(true).isolates(2));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    (0..100)
                        .for_each(|_| assert_eq!(text(&rig.go("frontend 1; emit mine")), "mine"))
                });
            }
        });
    }
}

#[test]
fn poll_needs_manual_dispatch() {
    let rig = Rig::start(process());
    assert!(rig.descriptor().is_none());
    assert_eq!(rig.poll().unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn a_client_dropped_in_its_own_callback_winds_down() {
    let client = std::sync::Arc::new(process().manual_dispatch(true).start().unwrap());
    let (owner, sink) = Seen::pair();
    let first = client
        .submit(
            Task::new("t", "query").compilable(answers(move |_, _| Ok(vec![0; sink.take().len()]))),
        )
        .unwrap();
    let second = client.submit(Task::new("t", "heed-cancel")).unwrap();
    owner.push(client);
    assert_eq!(first.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(second.check().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
}
