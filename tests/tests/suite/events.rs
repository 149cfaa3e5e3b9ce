//! Events, queries, install and tickets.

use crate::suite::{Seen, answers, both, hear, hear_only, process};
use isojit::{
    Code, Compilable, Compilation, ErrorKind, Event, EventKind, FailureKind, Figure, Interest,
    Refusal, Shutdown, Task,
};
use isojit_tests::{Gate, Rig, describe, eventually, failure, text};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

#[test]
fn a_compilation_is_heard_in_order() {
    for rig in both().map(Rig::start) {
        let ticket = rig
            .submit(Task::new("fib", "phase parse; frontend 3; backend; emit-job").tier(2))
            .unwrap();
        assert_eq!(text(&ticket), format!("{} fib 2", ticket.id()));
        assert_eq!(
            rig.history.of(&ticket),
            "queued, started, phase parse, frontend 3, backend, success"
        );
    }
}

#[test]
fn failures_keep_their_kind_and_reason() {
    for rig in both().map(Rig::tracing) {
        for (script, shown, trace) in [
            ("bailout later", "bailout: later", None),
            ("permanent never", "permanent bailout: never", None),
            ("error broken", "error: broken", Some("at one\nat two\n")),
        ] {
            let ticket = rig.go(script);
            assert_eq!(failure(&ticket).to_string(), shown);
            assert_eq!(rig.history.trace(&ticket).as_deref(), trace);
        }
    }
}

#[test]
fn absent_figures_stay_absent() {
    let (seen, sink) = Seen::pair();
    let rig = Rig::start(process().listener(hear(move |_, event| {
        if let Event::Success { graph, result, .. } = event {
            sink.push((
                graph.is_some(),
                result.map(|result| result.data().iter().collect::<Vec<_>>()),
            ));
        }
    })));
    rig.run("bare");
    rig.run("");
    let given =
        vec![(Figure::TargetCodeSize, 64), (Figure::InfopointsCount, 2), (Figure::MarksCount, 0)];
    assert_eq!(seen.take(), [(false, None), (true, Some(given))]);
}

#[test]
fn an_event_has_the_time_at_which_it_happened() {
    let (gate, (seen, sink)) = (Arc::new(Gate::default()), Seen::pair());
    let rig = Rig::start(process().manual_dispatch(true).listener(hear_only(
        Interest::default().counts_only(),
        move |compilation, event| {
            sink.push((event.kind(), compilation.time()));
        },
    )));
    let marker = tempfile::tempdir().unwrap();
    let marker = marker.path().join("passed");
    let ticket = rig.go(&format!("frontend 1; touch {}; {}", marker.display(), gate.step()));
    eventually(|| marker.exists());
    let before_delivery = SystemTime::now();
    // A remote time is early by the request's trip, so the events must be further apart than that.
    std::thread::sleep(std::time::Duration::from_secs(crate::suite::IS_REMOTE.into()));
    gate.open();
    text(&ticket);
    let times = seen.take();
    assert!(times.is_sorted_by_key(|(_, time)| *time));
    assert_eq!(times[2].0, EventKind::TierFinished);
    assert!(times[2].1 < before_delivery && before_delivery < times[3].1);
}

#[test]
fn a_listener_hears_only_its_interest() {
    let (seen, sink) = Seen::pair();
    let (by_default, default_sink) = Seen::pair();
    let narrow =
        hear_only(Interest::only(&[EventKind::Phase, EventKind::Success]), move |_, event| {
            sink.push(describe(event))
        });
    let rig = Rig::start(
        process()
            .listener(narrow)
            .listener(hear(move |_, event| default_sink.push(describe(event)))),
    );
    rig.run("phase a; frontend 1");
    assert_eq!(seen.take(), ["phase a", "success"]);
    assert_eq!(by_default.take(), ["queued", "started", "frontend 1", "success"]);
}

#[test]
fn listeners_run_in_order_and_outlive_each_others_panics() {
    let (seen, first) = Seen::pair();
    let own = Seen(seen.0.clone());
    let successes = Interest::only(&[EventKind::Success]);
    let rig = Rig::start(process().listener(hear_only(successes, move |_, _| {
        first.push("client's");
        panic!("on purpose");
    })));
    let task =
        Task::new("t", "emit ok").listener(hear_only(successes, move |_, _| own.push("task's")));
    assert_eq!(text(&rig.submit(task).unwrap()), "ok");
    assert_eq!(seen.take(), ["client's", "task's"]);
    assert_eq!(rig.log(), ["a listener panicked: on purpose"]);
}

#[test]
fn queries_are_answered_or_refused() {
    for rig in both().map(Rig::start) {
        let go = |script: &str| {
            let runtime = answers(|_, question| match question {
                b"later" => Err(Refusal::temporary("busy")),
                b"never" => Err(Refusal::permanent("unloaded")),
                b"panic" => panic!("on purpose"),
                _ => Ok(question.to_ascii_uppercase()),
            });
            rig.submit(Task::new("t", script).compilable(runtime)).unwrap()
        };
        assert_eq!(text(&go("query a; query; query b")), "AB");
        assert_eq!(text(&go("try-query later")), "bailout: busy");
        assert_eq!(failure(&go("query later")).to_string(), "bailout: busy");
        assert_eq!(failure(&go("query never")).to_string(), "permanent bailout: unloaded");
        assert!(failure(&go("query panic")).is_permanent());
        assert!(failure(&rig.go("query nobody")).reason().contains("does not answer"));
    }
}

struct Installer(Seen<String>);

impl Compilable for Installer {
    fn install(&self, _: &Compilation<'_>, code: &Code) -> Result<(), Refusal> {
        self.0.push(format!("install {}", code.escape_ascii()));
        if &code[..] == b"stale" { Err(Refusal::temporary("an assumption broke")) } else { Ok(()) }
    }
}

#[test]
fn install_runs_before_success_and_may_refuse() {
    for rig in both().map(Rig::start) {
        for (code, last) in [("good", "success"), ("stale", "failure bailout")] {
            let (seen, sink) = Seen::pair();
            let listener = hear(|compilation, event| {
                compilation.compilable::<Installer>().unwrap().0.push(describe(event))
            });
            let task = Task::new("t", format!("backend 1; emit {code}"))
                .compilable(Arc::new(Installer(sink)));
            let outcome = rig.submit(task.listener(listener)).unwrap().wait();
            assert_eq!(outcome.is_ok(), code == "good");
            assert_eq!(seen.take()[2..], ["backend 1", &format!("install {code}"), last]);
        }
    }
}

#[test]
fn large_messages_pass_in_pieces_in_every_direction() {
    for rig in both().map(Rig::start) {
        for size in [0, 55, 56, 57, 114_600, 114_632, 114_700, 3_000_000] {
            let word = "y".repeat(size);
            let runtime = answers(|_, question| Ok([question, question].concat()));
            let ticket = rig.submit(
                Task::new("n".repeat(size % 20_000), format!("emit {word}; query-code"))
                    .compilable(runtime),
            );
            assert!(text(&ticket.unwrap()) == word.repeat(2), "size {size}");
        }
    }
}

#[test]
fn the_message_limit_refuses_each_direction_clearly() {
    let rig = Rig::start(process().message_limit(1000));
    assert_eq!(
        rig.submit(Task::new("t", vec![b' '; 1000])).unwrap_err().error().kind(),
        ErrorKind::TooLarge
    );
    assert_eq!(rig.run("emit-many 1000").len(), 1000);
    assert_eq!(
        failure(&rig.go("emit-many 1001")).to_string(),
        "error: 1001 bytes are over the message limit of 1000"
    );
    let ticket = rig
        .submit(Task::new("t", "query a").compilable(answers(|_, _| Ok(vec![0; 1001]))))
        .unwrap();
    assert!(failure(&ticket).reason().contains("over the message limit"));
    assert_eq!(rig.stats().isolates_started, 1);
}

#[test]
fn a_callback_may_submit_but_not_wait() {
    let rig = Rig::start(process());
    let (client, (seen, sink)) = (rig.client.clone(), Seen::pair());
    let runtime = answers(move |_, _| {
        let inner = client.submit(Task::new("inner", "emit inner")).unwrap();
        let errors = [
            inner.wait().unwrap_err(),
            client.poll().unwrap_err(),
            client.shutdown(Shutdown::Cancel).unwrap_err(),
        ];
        sink.push((inner, errors.map(|error| error.kind())));
        Ok(Vec::new())
    });
    text(&rig.submit(Task::new("outer", "query").compilable(runtime)).unwrap());
    let (inner, errors) = seen.take().remove(0);
    assert_eq!(errors, [ErrorKind::InCallback; 3]);
    assert_eq!(text(&inner), "inner");
}

#[test]
fn a_ticket_can_be_checked_timed_out_and_dropped() {
    let (rig, gate) = (Rig::start(process()), Gate::default());
    let held = gate.hold(&rig);
    drop(rig.go("emit dropped"));
    assert!(held.check().is_none());
    assert_eq!(held.wait_timeout(Duration::from_millis(1)).unwrap_err().kind(), ErrorKind::Pending);
    gate.open();
    let last = rig.go("bailout");
    assert_eq!(failure(&last).kind(), FailureKind::Bailout);
    assert!(held.check().unwrap().is_ok());
    assert_eq!(rig.history.starts(), ["gate", "emit dropped", "bailout"]);
}

#[test]
fn many_threads_share_several_isolates() {
    for builder in both() {
        let rig = Rig::start(builder.isolates(3));
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let rig = &rig;
                scope.spawn(move || {
                    let tickets: Vec<_> = (0..500)
                        .map(|n| rig.go(&format!("frontend 2; emit {thread}-{n}")))
                        .collect();
                    for (n, ticket) in tickets.iter().enumerate() {
                        assert_eq!(text(ticket), format!("{thread}-{n}"));
                    }
                });
            }
        });
    }
}

#[test]
fn code_in_a_sealed_file_is_mapped_and_an_unsealed_one_is_refused() {
    for builder in both() {
        let rig = Rig::start(builder.message_limit(1000));
        let tickets =
            [0, 3_000_000, 7].map(|size| (size, rig.go(&format!("emit-many {size}; in-file"))));
        for (size, ticket) in tickets {
            let code = ticket.wait().unwrap();
            assert!(code.len() == size && code.iter().all(|&byte| byte == b'x'));
            assert!(code.file().unwrap().set_len(1).is_err());
        }
        let refused = failure(&rig.go("emit x; in-file unsealed"));
        assert!(
            refused.kind() == FailureKind::Protocol
                && refused.reason().contains("not a sealed memfd")
        );
    }
}
