//! What a hit looks like.

use super::{Folder, is_cached, task};
use crate::suite::{Seen, answers, hear, process};
use isojit::{
    Code, Compilable, Compilation, ErrorKind, Event, EventLog, Figure, NameForm, Refusal,
    StatisticsListener, TraceListener,
};
use isojit_tests::{PATIENCE, Rig, failure, text};
use std::sync::{Arc, mpsc};

const SCRIPT: &str = "frontend 5; warn unused; query why; backend 3";

struct Installs(Seen<Vec<u8>>, Result<(), Refusal>);

impl Compilable for Installs {
    fn query(&self, _: &Compilation<'_>, _: u32, _: &[u8]) -> Result<Vec<u8>, Refusal> {
        Ok("because".into())
    }

    fn install(&self, _: &Compilation<'_>, code: &Code) -> Result<(), Refusal> {
        self.0.push(code.to_vec());
        self.1.clone()
    }
}

#[test]
fn a_hit_is_heard_like_the_first_time_and_starts_no_isolate() {
    for manual in [false, true] {
        let folder = Folder::new();
        // Nobody listens to the compilation.
        let first = folder.builder().start().unwrap();
        first
            .submit(task(SCRIPT).compilable(answers(|_, _| Ok("because".into()))))
            .unwrap()
            .wait()
            .unwrap();
        drop(first);

        let ((installed, sink), (heard, ear)) = (Seen::pair(), Seen::pair());
        let rig = Rig::start(folder.builder().manual_dispatch(manual).listener(hear(
            move |compilation, event| {
                if let Event::Success { graph: Some(graph), result: Some(result), .. } = event {
                    let errors = [graph.node_types(NameForm::Simple), result.infopoints()]
                        .map(Result::unwrap_err);
                    let is_clear =
                        errors.iter().all(|it| it.to_string().contains("came from the cache"));
                    ear.push((
                        compilation.is_cached(),
                        result.data().get(Figure::TargetCodeSize),
                        is_clear,
                    ));
                }
            },
        )));
        let ticket = rig.submit(task(SCRIPT).compilable(Installs(sink, Ok(())))).unwrap();
        assert_eq!(text(&ticket), "because");
        assert_eq!(rig.history.of(&ticket), "queued, started, frontend 5, backend 3, success");
        assert_eq!(
            (installed.take(), heard.take()),
            (vec![b"because".into()], vec![(true, Some(64), true)])
        );
        let (summary, stats) = (ticket.summary().unwrap(), rig.stats());
        assert!(summary.is_cached() && summary.warnings().eq(["unused"]));
        assert_eq!((stats.cache_hits, stats.cache_misses, stats.isolates_started), (1, 0, 0));

        let refusing = Installs(Seen::pair().0, Err(Refusal::temporary("no room")));
        let refused = rig.submit(task(SCRIPT).compilable(refusing)).unwrap();
        assert_eq!(failure(&refused).to_string(), "bailout: no room");
    }
}

#[test]
fn the_log_the_trace_and_the_statistics_say_so() {
    let folder = Folder::new();
    let [log, trace] = ["log", "trace"].map(|name| folder.0.path().join(name));
    let statistics = Arc::new(StatisticsListener::detailed());
    let builder =
        folder.builder().listener(EventLog::create(&log).unwrap()).listener(statistics.clone());
    let rig =
        Rig::start(builder.listener(TraceListener::new(std::fs::File::create(&trace).unwrap())));
    assert_eq!(
        ["emit a", "emit a", "permanent no", "permanent no"].map(|it| is_cached(&rig, task(it))),
        [false, true, false, true]
    );
    let marked = |path, mark| {
        let lines = std::fs::read_to_string(path).unwrap();
        Vec::from_iter(lines.lines().enumerate().filter(|it| it.1.ends_with(mark)).map(|it| it.0))
    };
    assert_eq!(
        (marked(&log, r#","cached":true}"#), marked(&trace, "|Cached")),
        (vec![5, 11], vec![1, 3])
    );
    assert!(statistics.to_string().lines().any(|line| line.split_whitespace().eq(["cached", "2"])));
}

#[test]
fn a_permanent_bailout_and_a_file_come_back_as_they_were() {
    let folder = Folder::new();
    for cached in [false, true] {
        let rig = folder.rig();
        let tickets = [
            "permanent too large",
            "emit-many 700000; in-file",
            "emit-many 700000",
            "emit-many 1100000; in-file",
            "bare",
        ]
        .map(|it| rig.go(it));
        assert_eq!(failure(&tickets[0]).to_string(), "permanent bailout: too large");
        let codes = tickets[1..].iter().map(|it| it.wait_timeout(PATIENCE).unwrap());
        let shapes: Vec<_> = codes
            .map(|it| (it.iter().filter(|&&it| it == b'x').count(), it.file().is_some()))
            .collect();
        assert_eq!(shapes, [(700_000, true), (700_000, false), (1_100_000, true), (0, false)]);
        assert!(tickets.iter().all(|it| it.summary().unwrap().is_cached() == cached));
    }
}

#[test]
fn a_task_that_is_cancelled_while_it_is_looked_up_is_not_installed() {
    let rig = Rig::start(Folder::new().builder());
    text(&rig.submit(task("query q").compilable(answers(|_, _| Ok("a".into())))).unwrap());
    let ((asked, is_asked), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel());
    let may_go_on = std::sync::Mutex::new(may_go_on);
    let slow = answers(move |_, _| {
        asked.send(()).unwrap();
        may_go_on.lock().unwrap().recv().map(|()| "a".into()).map_err(|_| Refusal::temporary(""))
    });
    let ticket = rig.submit(task("query q").compilable(slow)).unwrap();
    is_asked.recv().unwrap();
    assert!(ticket.cancel());
    go_on.send(()).unwrap();
    assert_eq!(ticket.wait_timeout(PATIENCE).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(rig.history.of(&ticket), "queued, dequeued cancelled");
}

#[test]
fn hits_go_on_while_no_isolate_can_be_had() {
    let folder = Folder::new();
    folder.rig().run("emit kept");
    let broken = isojit::Isolate::pool(folder.0.path().join("nobody"));
    let rig = Rig::start(isojit::Client::builder(broken).cache(folder.cache()));
    assert_eq!(rig.run("emit kept"), "kept");
    assert_eq!(rig.log(), [""; 0]);
    assert_eq!(
        rig.go("emit new").wait_timeout(PATIENCE).unwrap_err().kind(),
        ErrorKind::Unavailable
    );
    assert_eq!(rig.run("emit kept"), "kept");
}

#[test]
fn check_mode_reports_each_difference_and_gives_the_new_outcome() {
    let folder = Folder::new();
    let switch = folder.0.path().join("switch");
    std::fs::write(&switch, "").unwrap();
    let scripts = ["emit same", "emit-job", &format!("read {}", switch.display())];
    let old = scripts.map(|it| folder.rig().run(it));
    std::fs::remove_file(&switch).unwrap();
    let rig = Rig::start(
        process().cache(folder.cache().check_hits(true)).on_failure(isojit::FailureAction::Silent),
    );
    assert_eq!(rig.run(scripts[0]), old[0]);
    assert_ne!(rig.run(scripts[1]), old[1]);
    failure(&rig.go(scripts[2]));
    assert_eq!((rig.stats().cache_hits, rig.stats().cache_differences), (3, 2));
    let log = rig.log();
    assert!(
        log.len() == 2
            && log[0].contains("emit-job again differs")
            && log[1].ends_with("it has failed"),
        "{log:?}"
    );
}
