//! Starting isolates, and replacing dead ones.

use crate::suite::{SCRIPTED, both, process, thread};
use isojit::{Client, ErrorKind, FailureKind, Isolate};
use isojit_tests::{Gate, Rig, Scripted, failure, text};

#[test]
fn a_command_gets_its_arguments_environment_directory_and_setup() {
    let isolate = Isolate::command(SCRIPTED)
        .arg("a b")
        .arg("$c")
        .env("GREETING", "hello")
        .current_dir("/usr");
    let rig = Rig::start(crate::suite::client_of(isolate).setup("x".repeat(1 << 20)));
    assert_eq!(rig.run("args; env GREETING; cwd"), "a b|$chello/usr");
    assert_eq!(rig.run("emit-setup").len(), 1 << 20);
    assert_ne!(rig.run("pid"), std::process::id().to_string());
}

#[test]
fn a_refused_setup_fails_the_start_with_its_message() {
    for builder in both() {
        let error = builder.setup("refuse").start().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.to_string().contains("no such target"), "{error}");
    }
}

#[test]
fn isolates_that_cannot_be_are_errors() {
    for (isolate, cause) in [
        (Isolate::current_exe(), "serve_if_isolate"),
        (Isolate::thread(Scripted::from_setup).arg("a"), "no arguments"),
        (Isolate::command("no-such-compiler"), "No such file"),
        (Isolate::command("/etc/passwd"), "Permission denied"),
        (Isolate::command(SCRIPTED).arg("nul\0"), "nul byte"),
        (Isolate::command(SCRIPTED).current_dir("/no/such/folder"), "/no/such/folder"),
    ] {
        let error = Client::builder(isolate).start().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_dead_isolate_fails_one_task_and_is_replaced() {
    let (rig, gate) = (Rig::start(process()), Gate::default());
    let before = rig.go(&format!("pid; {}", gate.step()));
    let (victim, after) =
        (rig.go("phase lower; frontend 2; segv"), [rig.go("pid"), rig.go("emit last")]);
    gate.open();
    assert_eq!(
        failure(&victim).to_string(),
        "crashed: the isolate was killed by SIGSEGV in phase lower"
    );
    assert_eq!(
        rig.history.of(&victim),
        "queued, started, phase lower, frontend 2, failure crashed"
    );
    assert_ne!(text(&after[0]), text(&before));
    assert_eq!(text(&after[1]), "last");
    assert_eq!(rig.history.starts()[2..], ["pid", "emit last"]);
}

#[test]
fn a_panic_has_a_backtrace_in_a_process_and_only_its_message_in_a_thread() {
    for (builder, whole) in [(crate::suite::lasting_process(), true), (thread(), false)] {
        let rig = Rig::tracing(builder);
        let (before, ticket) = (rig.run("pid"), rig.go("panic here"));
        assert_eq!(failure(&ticket).kind(), FailureKind::Error);
        let trace = rig.history.trace(&ticket).unwrap();
        assert!(trace.contains("scripted panic here"));
        assert_eq!(trace.contains("misdeeds.rs:") && trace.contains("Scripted"), whole, "{trace}");
        assert_eq!(rig.run("pid") != before, whole);
        assert_eq!(
            rig.stats().isolates_started,
            if whole && crate::suite::IS_REMOTE { 1 } else { 2 }
        );
    }
}

#[test]
fn isolates_compile_at_once_and_a_long_task_holds_up_no_other() {
    for builder in both() {
        let (rig, gate) = (Rig::start(builder.isolates(2)), Gate::default());
        let long = rig.go(&gate.step());
        let short: Vec<_> = (0..100).map(|_| rig.go("emit short")).collect();
        assert!(short.iter().all(|ticket| text(ticket) == "short"));
        assert!(long.check().is_none());
        gate.open();
        text(&long);
    }
}

#[test]
fn the_supervisor_never_finalises_a_thread_isolates_factory() {
    struct Tells(std::sync::mpsc::Sender<Option<String>>);

    impl Drop for Tells {
        fn drop(&mut self) {
            self.0.send(std::thread::current().name().map(Into::into)).unwrap();
        }
    }

    let (sender, dropped_on) = std::sync::mpsc::channel();
    let tells = Tells(sender);
    let isolate = Isolate::thread(move |setup| {
        let _ = &tells;
        isojit_tests::Scripted::from_setup(setup)
    });
    // With no isolate ever started, only the client and its supervisor hold the factory.
    drop(Client::builder(isolate).lazy_start(true).start().unwrap());
    assert_eq!(dropped_on.recv().unwrap().as_deref(), std::thread::current().name());
}
