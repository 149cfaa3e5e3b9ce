//! Lent objects and their handles.

use crate::suite::{Seen, answers, both, hear, process};
use isojit::{ClientHandle, ErrorKind, Event, Task};
use isojit_tests::{Gate, Rig, text};
use std::collections::HashSet;
use std::sync::Arc;

fn parse(text: &[u8]) -> ClientHandle {
    ClientHandle::from_bits(str::from_utf8(text).unwrap().parse().unwrap())
}

#[test]
fn handles_travel_in_requests_and_answers() {
    for rig in both().map(Rig::start) {
        let mut task = Task::new("t", "").compilable(answers(|compilation, question| {
            let word = compilation.resolve::<String>(parse(question))?;
            Ok(compilation.lend(format!("{word}!")).to_bits().to_string().into())
        }));
        let handle = task.lend(String::from("lent"));
        *task.request_mut() = format!("query {}; query-code", handle.to_bits()).into();
        struct Last(Seen<String>);
        let (seen, sink) = Seen::pair();
        let last = task.lend(Last(sink));
        let task = task.listener(hear(move |compilation, event| {
            if let Event::Success { .. } = event {
                compilation
                    .resolve::<Last>(last)
                    .unwrap()
                    .0
                    .push(compilation.resolve::<String>(handle).unwrap().to_string());
            }
        }));
        assert_ne!(parse(text(&rig.submit(task).unwrap()).as_bytes()), handle);
        assert_eq!(seen.take(), ["lent"]);
    }
}

#[test]
fn bad_handles_are_errors_and_never_another_object() {
    let (rig, gate) = (Rig::start(process().isolates(2)), Gate::default());
    let mut ended = Task::new("ended", "");
    let stale = ended.lend(1u32);
    text(&rig.submit(ended).unwrap());
    let mut running = Task::new("running", gate.step());
    let foreign = running.lend(2u32);
    rig.submit(running).unwrap();

    let (seen, sink) = Seen::pair();
    let mut task = Task::new("t", "frontend 1");
    let (good, other_type) = (task.lend(3u32), task.lend("text"));
    let task = task.listener(hear(move |compilation, event| {
        if let Event::TierFinished { graph: Some(graph), .. } = event {
            let made_up = [
                0,
                1,
                2,
                u64::MAX,
                good.to_bits() + 1,
                good.to_bits() ^ 1 << 56,
                graph.handle().to_bits(),
            ];
            for handle in [good, stale, foreign, other_type]
                .into_iter()
                .chain(made_up.map(ClientHandle::from_bits))
            {
                sink.push(
                    compilation
                        .resolve::<u32>(handle)
                        .map(|number| *number)
                        .map_err(|error| error.kind()),
                );
            }
        }
    }));
    text(&rig.submit(task).unwrap());
    gate.open();
    let resolved = seen.take();
    assert_eq!(resolved[0], Ok(3));
    assert_eq!(resolved[1..], [Err(ErrorKind::BadHandle); 10]);
}

#[test]
fn compiler_handles_differ_across_events_tasks_and_isolates() {
    let (seen, sink) = Seen::pair();
    let rig = Rig::start(process().recycle_after_tasks(2).listener(hear(move |_, event| {
        match event {
            Event::TierFinished { graph, .. } => sink.push(graph.unwrap().handle()),
            Event::Success { graph, result, .. } => {
                [graph.unwrap().handle(), result.unwrap().handle()]
                    .into_iter()
                    .for_each(|handle| sink.push(handle))
            }
            _ => {}
        }
    })));
    (0..6).for_each(|_| _ = rig.run("frontend 1; backend 1"));
    assert_eq!(seen.take().into_iter().collect::<HashSet<_>>().len(), 24);
}

#[test]
fn no_handle_outlives_its_compilation_however_it_ends() {
    let rig = Rig::start(process());
    for ending in ["", "bailout", "error", "panic", "segv", "heed-cancel"] {
        let (object, client) = (Arc::new(()), rig.client.clone());
        let (in_answer, (live, sink)) = (object.clone(), Seen::pair());
        let mut task = Task::new("t", format!("query; frontend 1; {ending}"))
            .compilable(answers(move |compilation, _| {
                Ok(compilation.lend(in_answer.clone()).to_bits().to_string().into())
            }))
            .listener(hear(move |_, event| {
                if let Event::TierFinished { .. } = event {
                    sink.push(client.stats().live_handles);
                }
            }));
        task.lend(object.clone());
        let ticket = rig.submit(task).unwrap();
        rig.history.await_event(&ticket, "frontend 1");
        if ending == "heed-cancel" {
            ticket.cancel();
        }
        assert_eq!(ticket.wait().is_ok(), ending.is_empty());
        // The context, two objects and the graph.
        assert_eq!(live.take(), [4]);
        assert_eq!(
            (Arc::strong_count(&object), rig.stats().live_handles),
            (1, 0),
            "after {ending:?}"
        );
    }
}
