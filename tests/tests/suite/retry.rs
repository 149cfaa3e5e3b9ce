//! The retry policy, bundles and replay.

use crate::suite::{Seen, answers, both, hear, process, thread};
use isojit::{
    ClientBuilder, DumpFormat, ErrorKind, Event, FailureAction, FailureKind, Refusal, Replay, Task,
};
use isojit_tests::{Gate, Rig, decode, failure, open_dump, text};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

struct Bundles(tempfile::TempDir);

impl Bundles {
    fn start(builder: ClientBuilder) -> (Rig, Self) {
        let folder = tempfile::tempdir().unwrap();
        (Rig::start(builder.diagnostics(folder.path())), Self(folder))
    }

    fn all(&self) -> Vec<PathBuf> {
        std::fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    fn only(&self) -> PathBuf {
        let [bundle] = &self.all()[..] else { panic!("{:?}", self.all()) };
        bundle.clone()
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.only().join("retry.log")).unwrap()
    }
}

#[test]
fn the_first_row_that_fits_decides() {
    use FailureAction::*;
    let folder = tempfile::tempdir().unwrap();
    let limited = |builder: ClientBuilder| builder.memory_limit(32 << 20);
    // The client, the script, the message, whether there is a bundle, and whether a retry.
    let rows: [(&dyn Fn(ClientBuilder) -> ClientBuilder, _, _, _, _); 10] = [
        (&|builder| builder, "permanent", None, false, false),
        (&|builder| builder.on_failure(Silent), "error x", None, false, false),
        (&|builder| builder.on_failure(Print), "error x", Some("t (id"), false, false),
        (
            &|builder| builder.dump(folder.path(), DumpFormat::Bgv),
            "error x",
            Some("dumps are already on"),
            false,
            false,
        ),
        (
            &|builder| builder.diagnostics("/dev/null/no"),
            "error x",
            Some("\"/dev/null/no\": Not a directory"),
            false,
            false,
        ),
        (
            &|builder| builder.deadline(Duration::from_millis(30)),
            "spin",
            Some("timed_out"),
            true,
            false,
        ),
        (&limited, "allocate", Some("out_of_memory"), true, false),
        (&|builder| builder, "error x", Some("error: x; see"), true, true),
        (&|builder| builder, "segv", Some("crashed"), true, true),
        (&|builder| builder, "forge 200 8 0", Some("protocol"), true, true),
    ];
    for (options, script, message, bundle, retry) in rows {
        let bundles = Bundles(tempfile::tempdir().unwrap());
        let rig = Rig::start(options(process().diagnostics(bundles.0.path())));
        let ticket = rig.submit(Task::new("t", script)).unwrap();
        failure(&ticket);
        assert_eq!(
            (bundles.all().len() == 1, rig.history.of(&ticket).contains("retry")),
            (bundle, retry),
            "{script}"
        );
        assert_eq!(rig.log().len(), message.iter().len(), "{:?}", rig.log());
        assert!(message.is_none_or(|message| rig.log()[0].contains(message)), "{:?}", rig.log());
    }
}

#[test]
fn a_retry_runs_first_in_a_fresh_isolate_and_its_code_is_used() {
    for builder in [crate::suite::lasting_process(), thread()] {
        let ((rig, bundles), gate) = (Bundles::start(builder), Gate::default());
        rig.go(&format!("suppliers; attach before; {}", gate.step()));
        let ticket = rig.go("emit-supplied; log working; attach ../ir.txt; dump 2; 1:error flaky");
        let later = rig.go("emit-supplied");
        gate.open();
        assert_eq!((text(&ticket).as_str(), text(&later).as_str()), ("0", "2"));
        assert_eq!(rig.history.of(&ticket), "queued, started, failure error, retry, success");
        let log = bundles.log();
        assert!(
            ["error: flaky", "at one\nat two", "working\n", "The retry succeeded"]
                .iter()
                .all(|part| log.contains(part)),
            "{log}"
        );
        assert_eq!(
            std::fs::read(bundles.only().join("attachment-1-___ir.txt")).unwrap(),
            b"attached"
        );
        assert_eq!(std::fs::metadata(bundles.only()).unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn a_failed_retry_reports_the_first_cause_and_keeps_what_came_before_its_crash() {
    let (rig, bundles) = Bundles::start(process());
    let ticket = rig.go("dump 1; dump 2; 1:error first; say printed; abort");
    assert_eq!(failure(&ticket).to_string(), "error: first");
    assert_eq!(rig.history.of(&ticket), "queued, started, failure error, retry, failure crashed");
    assert!(
        bundles.log().contains("printed") && bundles.log().contains("The retry failed: crashed")
    );
    assert_eq!(decode::bgv(open_dump(&bundles.only(), "bgv")).count(), 2);
    assert_eq!(decode::salver(open_dump(&bundles.only(), "json")).count(), 2);
}

#[test]
fn an_announced_retry_happens_even_if_it_is_cancelled_or_cannot_start() {
    let (rig, _bundles) = Bundles::start(process());
    let own = std::sync::Arc::new(std::sync::OnceLock::<isojit::Ticket>::new());
    let (ticket, (cancels, sink)) = (own.clone(), Seen::pair());
    let cancel = hear(move |_, event| {
        _ = matches!(event, Event::Failure { will_retry: true, .. })
            .then(|| sink.push(ticket.wait().cancel()))
    });
    let ticket = own.get_or_init(|| rig.submit(Task::new("t", "segv").listener(cancel)).unwrap());
    assert_eq!((failure(ticket).kind(), cancels.take()), (FailureKind::Cancelled, vec![true]));
    assert_eq!(
        rig.history.of(ticket),
        "queued, started, failure crashed, retry, failure cancelled"
    );

    let licence = tempfile::NamedTempFile::new().unwrap();
    let (rig, bundles) =
        Bundles::start(process().setup(format!("!read {}", licence.path().display())));
    drop(licence);
    let ticket = rig.go("error first");
    assert_eq!(failure(&ticket).reason(), "first");
    assert!(
        rig.history.of(&ticket).ends_with("retry, failure crashed")
            && bundles.log().contains("cannot start")
    );
}

#[test]
fn the_action_steps_down_and_systemic_failure_is_named_once() {
    let (rig, bundles) = Bundles::start(process().problem_limit(2));
    (0..30).for_each(|_| _ = failure(&rig.go("error x")));
    let count = |part| rig.log().iter().filter(|message| message.contains(part)).count();
    assert_eq!((bundles.all().len(), count("failed: error")), (2, 4));
    assert_eq!(["down to print", "down to silent", "systemic"].map(count), [1; 3]);
}

#[test]
fn any_name_stays_inside_and_collides_with_nothing() {
    let (rig, bundles) = Bundles::start(thread().problem_limit(100));
    let names = [
        "",
        "..",
        "../../up",
        "/etc/x",
        "a\0b\n\x1b[2J",
        "漢字",
        &"n".repeat(10_000),
        "same",
        "same",
    ];
    names.iter().for_each(|name| _ = failure(&rig.submit(Task::new(*name, "error x")).unwrap()));
    assert!(
        bundles.all().len() == names.len()
            && bundles.all().iter().all(|bundle| bundle.join("recording.bin").is_file())
    );
    assert!(
        rig.log().iter().all(|message| !message.contains(char::is_control) && message.len() < 500)
    );
}

#[test]
fn a_bundle_is_capped_and_says_so() {
    let (rig, bundles) = Bundles::start(process().bundle_limit(100_000));
    assert_eq!(rig.run("1:error x; dump 5; dump 20000; print-mib 1; emit ok"), "ok");
    let size: u64 = std::fs::read_dir(bundles.only())
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    assert!(
        size <= 100_000
            && bundles.log().contains("incomplete")
            && bundles.log().ends_with("The retry succeeded.\n")
    );
    assert!(
        rig.log()[1].contains("size limit")
            && decode::bgv(open_dump(&bundles.only(), "bgv")).count() == 1
    );
}

#[test]
fn a_compiler_that_queries_replays_without_its_runtime() {
    let ((rig, bundles), asked) = (Bundles::start(process().setup("the setup")), AtomicU32::new(0));
    let runtime = answers(move |_, question| match question {
        b"no" => Err(Refusal::temporary("refused")),
        _ => Ok(asked.fetch_add(1, Ordering::SeqCst).to_string().into()),
    });
    let script = "emit-setup; query n; try-query no; query n; mood; error-with-code";
    let first = failure(&rig.submit(Task::new("t", script).compilable(runtime)).unwrap());
    assert_eq!(first.reason(), "the setup0bailout: refused1");
    drop(rig);
    let replay = Replay::open(bundles.only()).unwrap();
    for builder in both() {
        assert_eq!(replay.run(builder).unwrap().to_string(), format!("the same failure: {first}"));
    }
    for (mood, outcome) in [
        ("repaired", "success"),
        ("worse", "another failure: crashed"),
        ("curious", "a query that was never recorded"),
    ] {
        let changed = crate::suite::client_of(
            isojit::Isolate::command(crate::suite::SCRIPTED).env("SCRIPTED_MOOD", mood),
        );
        assert!(replay.run(changed).unwrap().to_string().starts_with(outcome));
    }

    let path = bundles.only().join("recording.bin");
    let whole = std::fs::read(&path).unwrap();
    for index in 0..whole.len() {
        let mut edited = whole.clone();
        edited[index] ^= 1;
        for damaged in [&whole[..index], &edited] {
            std::fs::write(&path, damaged).unwrap();
            assert_eq!(Replay::open(bundles.only()).err().unwrap().kind(), ErrorKind::Damaged);
        }
    }
}

#[test]
fn a_replay_takes_another_request_and_leaves_a_bundle_of_it() {
    let (rig, bundles) = Bundles::start(process());
    let task = Task::new("t", "phase p; query q; error v12 = add %a: cannot select");
    failure(&rig.submit(task.compilable(answers(|_, _| Ok(b"answer".into())))).unwrap());
    let mut replay = Replay::open(bundles.only()).unwrap();
    let again = Bundles(tempfile::tempdir().unwrap());
    let is_same = |replay: &Replay| {
        matches!(replay.run(process()).unwrap(), isojit::Replayed::SameFailure(_))
    };
    let smaller = "query q; error v3 = add %b: cannot select";
    for (request, same) in
        [("", false), ("error v12 = mul %a: cannot select", false), (smaller, true)]
    {
        replay.set_request(request);
        assert_eq!(is_same(&replay), same, "{request}");
    }
    replay.set_diagnostics(again.0.path());
    assert!(is_same(&replay));
    let replay = Replay::open(again.only()).unwrap();
    assert!(replay.request() == smaller.as_bytes() && is_same(&replay));
}
