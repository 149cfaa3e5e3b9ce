//! Lazy values.

use crate::suite::{Seen, answers, both, hear, hear_only, process};
use isojit::{Error, ErrorKind, Event, FailureKind, Interest, Listener, NameForm, Task};
use isojit_tests::{ODD_STRINGS, Rig, failure, text};

type Fetched = Result<Vec<String>, ErrorKind>;

fn owned(fetched: Result<&[String], Error>) -> Fetched {
    fetched.map(<[_]>::to_vec).map_err(|error| error.kind())
}

/// Asks each tier event for its node types.
fn asker(interest: Interest, form: NameForm, sink: Seen<Fetched>) -> impl Listener {
    hear_only(interest, move |_, event| {
        if let Event::TierFinished { graph: Some(graph), .. } = event {
            sink.push(owned(graph.node_types(form)));
        }
    })
}

#[test]
fn an_unasked_supplier_never_runs() {
    for builder in [crate::suite::lasting_process(), crate::suite::thread()] {
        let rig = Rig::start(builder.listener(hear(|_, _| {})));
        rig.run("frontend 5; backend 5");
        failure(&rig.go("error with a trace"));
        assert_eq!(rig.run("emit-supplied"), "0");
    }
}

#[test]
fn a_supplier_runs_once_a_form_however_many_ask() {
    for mut builder in both() {
        let (seen, _) = Seen::pair();
        for form in [NameForm::Simple, NameForm::Qualified, NameForm::Simple, NameForm::Qualified] {
            builder = builder.listener(asker(Interest::default(), form, Seen(seen.0.clone())));
        }
        assert_eq!(Rig::start(builder).run("frontend 2; emit-supplied"), "2");
        let forms = [["Node0", "Node1"], ["test.Node0", "test.Node1"]]
            .map(|names| Ok(names.map(String::from).to_vec()));
        assert_eq!(seen.take(), [forms.clone(), forms].concat());
    }
}

#[test]
fn counts_only_forbids_what_another_listener_was_allowed() {
    let ((allowed, allowed_sink), (refused, refused_sink)) = (Seen::pair(), Seen::pair());
    let builder = process()
        .listener(asker(Interest::default(), NameForm::Simple, allowed_sink))
        .listener(asker(Interest::default().counts_only(), NameForm::Simple, refused_sink));
    Rig::start(builder).run("frontend 1");
    assert!(allowed.take()[0].is_ok());
    assert_eq!(refused.take(), [Err(ErrorKind::NotRequested)]);
}

fn eager(form: NameForm) -> Interest {
    Interest::default().eager_details(form)
}

fn names(prefix: &str, count: usize) -> Fetched {
    Ok((0..count).map(|index| format!("{prefix}Node{index}")).collect())
}

#[test]
fn eager_details_come_with_their_own_event_and_only_in_the_form_that_was_named() {
    for builder in both() {
        let ((named, named_sink), (other, other_sink)) = (Seen::pair(), Seen::pair());
        let builder = builder
            .listener(asker(eager(NameForm::Qualified), NameForm::Qualified, named_sink))
            .listener(asker(eager(NameForm::Qualified), NameForm::Simple, other_sink));
        assert_eq!(Rig::start(builder).run("frontend 1; backend 2; emit-supplied"), "2");
        assert_eq!(named.take(), [names("test.", 1), names("test.", 2)]);
        assert_eq!(other.take(), vec![Err(ErrorKind::NotRequested); 2]);
    }
}

#[test]
fn a_lazy_listener_beside_an_eager_one_gets_both_forms_and_no_supplier_runs_twice() {
    let (seen, sink) = Seen::pair();
    let builder = process()
        .listener(hear_only(eager(NameForm::Simple), |_, _| {}))
        .listener(asker(Interest::default(), NameForm::Simple, Seen(seen.0.clone())))
        .listener(asker(Interest::default(), NameForm::Qualified, sink));
    assert_eq!(Rig::start(builder).run("frontend 2; emit-supplied"), "2");
    assert_eq!(seen.take(), [names("", 2), names("test.", 2)]);
}

#[test]
fn an_eager_supplier_can_query_or_fail_and_the_task_goes_on() {
    let (seen, sink) = Seen::pair();
    let listener = asker(eager(NameForm::Simple), NameForm::Simple, sink);
    let rig = Rig::start(process().listener(listener));
    let runtime = answers(|_, question| Ok([b"asked ", question].concat()));
    text(&rig.submit(Task::new("t", "suppliers query; frontend 1").compilable(runtime)).unwrap());
    rig.run("suppliers panic; frontend 1");
    let asked = Ok(vec!["asked from a supplier".to_owned()]);
    assert_eq!(seen.take(), [asked, Err(ErrorKind::SupplierFailed)]);
}

#[test]
fn eager_infopoints_arrive_whole() {
    let (seen, sink) = Seen::pair();
    let rig =
        Rig::start(process().listener(hear_only(eager(NameForm::Simple), move |_, event| {
            if let Event::Success { result: Some(result), .. } = event {
                sink.push(owned(result.infopoints()));
            }
        })));
    rig.run("suppliers odd");
    assert!(seen.take() == [Ok(ODD_STRINGS.to_vec())]);
}

#[test]
fn odd_strings_arrive_whole() {
    for builder in both() {
        let (seen, sink) = Seen::pair();
        let rig = Rig::tracing(builder.listener(hear(move |_, event| {
            if let Event::Success { result: Some(result), .. } = event {
                sink.push(owned(result.infopoints()));
            }
        })));
        rig.run("suppliers odd");
        assert!(seen.take() == [Ok(ODD_STRINGS.to_vec())]);
        let ticket = rig.go("suppliers odd; error");
        failure(&ticket);
        assert!(rig.history.trace(&ticket) == Some(ODD_STRINGS.concat()));
    }
}

#[test]
fn a_supplier_can_query_inside_the_lazy_call() {
    for rig in both().map(Rig::start) {
        let (seen, sink) = Seen::pair();
        let runtime = answers(|_, question| Ok([b"asked ", question].concat()));
        let task = Task::new("t", "suppliers query; frontend 1").compilable(runtime);
        text(
            &rig.submit(task.listener(asker(Interest::default(), NameForm::Simple, sink))).unwrap(),
        );
        assert_eq!(seen.take(), [Ok(vec!["asked from a supplier".to_owned()])]);
    }
}

#[test]
fn a_supplier_that_panics_or_dies_is_an_error_for_the_listener() {
    let (seen, sink) = Seen::pair();
    let rig = Rig::start(process().listener(asker(Interest::default(), NameForm::Simple, sink)));
    let spoilt = rig.run("suppliers panic; frontend 1; pid");
    assert_ne!(rig.run("pid"), spoilt);
    assert_eq!(failure(&rig.go("suppliers segv; frontend 1")).kind(), FailureKind::Crashed);
    assert_eq!(seen.take(), [Err(ErrorKind::SupplierFailed), Err(ErrorKind::SupplierFailed)]);
}
