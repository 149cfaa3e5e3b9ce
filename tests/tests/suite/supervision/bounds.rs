//! No guard has a gap, and nothing that a compiler grows is without a bound.

use super::{MIB, SHORT};
use crate::suite::c_abi::succeeds;
use crate::suite::{SCRIPTED, Seen, answers, hear, hear_only, process};
use isojit::{
    DumpFormat, ErrorKind, Event, EventKind, EventLog, FailureKind, Interest, Isolate,
    ProfileStore, Replay, Shutdown, StatisticsListener, Task,
};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, is_gone, text};
use std::io::{self, Read, Write};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[test]
fn limits_hold_until_compile_has_returned() {
    for (misdeed, cause) in [("allocate", "out_of_memory"), ("spin", "timed_out")] {
        let deadline = (misdeed == "spin").then_some(10 * SHORT);
        let rig = Rig::start(process().memory_limit(64 * MIB).deadline(deadline));
        let pid = rig.run(&format!("pid; succeed-then {misdeed}"));
        eventually(|| crate::suite::log_of(&rig).iter().any(|message| message.contains(cause)));
        assert!(is_gone(pid.parse().unwrap()));
        assert_eq!(rig.run("emit next"), "next");
    }
}

#[test]
fn the_memory_limit_holds_after_the_main_thread_has_exited() {
    let isolate = Isolate::command(SCRIPTED).arg("--main-exits");
    let rig =
        Rig::start(crate::suite::client_of(isolate).memory_limit(64 * MIB).deadline(500 * SHORT));
    assert_eq!(failure(&rig.go("allocate")).kind(), FailureKind::OutOfMemory);
}

#[test]
fn no_task_waits_behind_a_compiler_that_has_not_returned() {
    let rig =
        Rig::start(process().isolates(2).deadline(None).start_timeout(10 * PATIENCE).grace(SHORT));
    let stuck = rig.run("pid; succeed-then sleep");
    for _ in 0..20 {
        assert_ne!(rig.run("pid"), stuck);
    }
    // A worker ends one that is in the way of the next task.
    assert!(crate::suite::IS_REMOTE || !is_gone(stuck.parse().unwrap()));
}

#[test]
fn an_isolate_gets_work_again_once_compile_has_returned() {
    // A worker does not wait for that.
    let builder = if crate::suite::IS_REMOTE { crate::suite::own_process() } else { process() };
    let (rig, gate) = (Rig::start(builder.isolates(2)), Gate::default());
    let slow = rig.run(&format!("pid; succeed-then {}", gate.step()));
    assert_ne!(rig.run("pid"), slow);
    gate.open();
    // A pool may have taken it back, and then lends it only to a client that has work for two.
    let is_back = || {
        [rig.go("pid; burn-ms 20"), rig.go("pid")].iter().any(|it| isojit_tests::text(it) == slow)
    };
    eventually(|| {
        rig.run("pid") == slow
            || crate::suite::COMPILERS == crate::suite::Compilers::Pooled && is_back()
    });
}

#[test]
fn a_supplier_that_queries_without_end_gets_no_answer_after_shutdown() {
    let rig = Rig::tracing(process().grace(SHORT).deadline(None));
    let (queries, gate) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (counted, is_shut_down) = (queries.clone(), gate.clone());
    let runtime = answers(move |_, _| {
        eventually(|| {
            counted.fetch_max(1, SeqCst);
            is_shut_down.load(SeqCst)
        });
        counted.fetch_add(1, SeqCst);
        Ok(Vec::new())
    });
    let _ticket =
        rig.submit(Task::new("t", "suppliers query-forever; error").compilable(runtime)).unwrap();
    eventually(|| queries.load(SeqCst) > 0);
    std::thread::scope(|scope| {
        scope.spawn(|| rig.shutdown(Shutdown::Cancel).unwrap());
        eventually(|| {
            rig.submit(Task::new("t", "")).is_err_and(|it| it.error().kind() == ErrorKind::Shutdown)
        });
        gate.store(true, SeqCst);
    });
    assert_eq!(queries.load(SeqCst), 2, "only the query that was under way is answered");
}

#[test]
fn a_cancelled_compiler_dumps_no_more() {
    let viewer = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = viewer.local_addr().unwrap().to_string();
    let rig = Rig::start(process().dump_to(address, DumpFormat::Salver).grace(PATIENCE));
    let ticket = rig.go("dump-100-kb-times 1000");
    let mut stream = viewer.accept().unwrap().0;
    assert!(ticket.cancel());
    let reader = std::thread::spawn(move || io::copy(&mut stream, &mut io::sink()).unwrap());
    assert_eq!(failure(&ticket).kind(), FailureKind::Cancelled);
    drop(rig);
    assert!(reader.join().unwrap() < 50_000_000, "more than buffers hold");
}

#[test]
fn dumps_to_a_slow_listener_do_not_outlast_a_cancel() {
    let viewer = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = viewer.local_addr().unwrap().to_string();
    let rig =
        Rig::start(process().dump_to(address, DumpFormat::Salver).grace(5 * SHORT).deadline(None));
    let ticket = rig.go("dump-100-kb-times 1000000000");
    let (mut stream, mut after_cancel) = (viewer.accept().unwrap().0, 0);
    assert!(stream.read(&mut [0; 64]).unwrap() > 0 && ticket.cancel());
    stream.set_read_timeout(Some(SHORT)).unwrap();
    while ticket.check().is_none() {
        after_cancel += 1;
        std::thread::sleep(Duration::from_millis(2));
        let _ = stream.read(&mut [0; 64 << 10]);
        assert!(after_cancel < 5000, "the compiler is still dumping");
    }
    assert_eq!(failure(&ticket).kind(), FailureKind::Cancelled);
}

#[test]
fn a_bundle_says_that_its_recording_was_cut_short() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::start(process().diagnostics(folder.path()).bundle_limit(MIB));
    let large = answers(|_, _| Ok(vec![0; 2 * MIB as usize]));
    failure(&rig.submit(Task::new("t", "query; error").compilable(large)).unwrap());
    let bundle = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let notes = std::fs::read_to_string(bundle.join("retry.log")).unwrap();
    assert!(notes.contains("This bundle is incomplete"), "{notes}");
    assert!(rig.log().iter().any(|message| message.contains("is incomplete")));
    let error = Replay::open(bundle).unwrap().run(process()).unwrap_err();
    assert!(error.to_string().starts_with("the bundle is incomplete"), "{error}");
}

#[test]
fn the_clean_pages_of_a_library_are_not_charged() {
    // Not in the temporary folder, which may be memory.
    let mut library = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    library.write_all(&vec![1; 64 * MIB as usize]).unwrap();
    let rig = Rig::start(
        crate::suite::lasting_process()
            .setup(format!("!map-file {}", library.path().display()))
            .memory_limit(48 * MIB),
    );
    let (gate, first) = (Gate::default(), rig.run("pid"));
    let measured = rig.go(&format!("phase measured; {}; pid", gate.step()));
    rig.history.await_event(&measured, "phase measured");
    gate.open();
    assert_eq!((text(&measured), rig.log()), (first, vec![]));
}

#[test]
fn a_fresh_isolate_that_is_due_for_recycling_earns_a_warning() {
    let rig = Rig::start(
        crate::suite::lasting_process().setup("!leak-mib 16").recycle_above_memory(8 * MIB),
    );
    assert_ne!(rig.run("pid"), rig.run("pid"));
    eventually(|| !crate::suite::log_of(&rig).is_empty());
    assert!(
        matches!(&crate::suite::log_of(&rig)[..], [only] if only.contains("will run only one task"))
    );
}

#[test]
fn reasons_phases_and_rows_are_bounded() {
    let (statistics, (heard, lengths)) = (Arc::new(StatisticsListener::new()), Seen::pair());
    let phases = hear_only(Interest::only(&[EventKind::Phase]), move |_, event| {
        if let Event::Phase { name, .. } = event {
            heard.push(name.len());
        }
    });
    let rig = Rig::start(process().listener(statistics.clone()).listener(phases));
    let reason =
        failure(&rig.go("emit-many 4000000; phase-code; emit-many 4000000; error-with-code"));
    assert_eq!((reason.reason().len(), lengths.take()), (64 << 10, vec![64 << 10]));
    assert!(statistics.to_string().len() < 4096);
}

#[test]
fn shared_memory_stays_out_of_core_dumps() {
    let store = ProfileStore::new(64 << 20).unwrap();
    let rig = Rig::start(process().profiles(&store));
    let isolate = rig.history.await_event(&rig.go("heed-cancel"), "started");
    for process in [&*isolate.to_string(), "self"] {
        let maps = std::fs::read_to_string(format!("/proc/{process}/smaps")).unwrap();
        let ours = maps.split("/memfd:isojit-profiles").skip(1);
        let flags: Vec<_> =
            ours.map(|it| it.lines().find(|it| it.starts_with("VmFlags")).unwrap()).collect();
        // Another test's store may be between its mapping and the advice.
        assert!(flags.iter().any(|flags| flags.contains(" dd")), "{flags:?}");
    }
}

#[test]
fn a_panic_of_the_library_ends_the_client_with_an_error() {
    /// The library drops a listener's panic outside its guard.
    struct PanicsAgain;
    impl Drop for PanicsAgain {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new("a defect"));
        }
    }
    for manual in [false, true] {
        let (logged, log) = Seen::pair();
        let builder = process()
            .manual_dispatch(manual)
            .log(move |_, message| logged.push(message.to_owned()));
        let (client, gate) = (builder.start().unwrap(), Gate::default());
        let breaks = hear(|_, event| {
            if let Event::Success { .. } = event {
                std::panic::resume_unwind(Box::new(PanicsAgain));
            }
        });
        let first = client.submit(Task::new("t", gate.step()).listener(breaks)).unwrap();
        let rest: Vec<_> =
            (0..40).map(|_| client.submit(Task::new("t", "sleep")).unwrap()).collect();
        gate.open();
        for ticket in rest.iter().chain([&first]) {
            assert_eq!(ticket.wait_timeout(PATIENCE).unwrap_err().kind(), ErrorKind::Unavailable);
        }
        let refusal = client.submit(Task::new("t", "")).unwrap_err().to_string();
        assert_eq!(refusal, "the client ended, as isojit panicked: a defect");
        client.shutdown(Shutdown::Drain(10 * PATIENCE)).unwrap();
        assert!(log.take().contains(&refusal));
    }
}

#[test]
fn cancelled_tasks_count_towards_the_queue_until_they_are_released() {
    let client = process().manual_dispatch(true).queue_capacity(4).start().unwrap();
    let submit = || client.submit(Task::new("t", "heed-cancel"));
    let cancelled: Vec<_> =
        (0..100).map_while(|_| submit().ok()).filter(|it| it.cancel()).collect();
    assert_eq!((cancelled.len(), submit().unwrap_err().error().kind()), (4, ErrorKind::QueueFull));
    cancelled.iter().for_each(|ticket| drop(ticket.wait_timeout(PATIENCE)));
    submit().unwrap();
}

#[test]
fn isolates_are_let_go_though_the_last_results_were_never_polled() {
    let (client, gate) = (
        process().manual_dispatch(true).lazy_start(true).idle_timeout(SHORT).start().unwrap(),
        Gate::default(),
    );
    let tickets: Vec<_> = (0..40)
        .map(|_| client.submit(Task::new("t", gate.step() + "; emit kept")).unwrap())
        .collect();
    eventually(|| client.stats().isolates == 1);
    gate.open();
    eventually(|| client.stats().isolates == 0);
    assert!(tickets.iter().all(|ticket| text(ticket) == "kept"));
}

#[test]
fn a_task_runs_though_its_isolate_was_let_go_before_the_first_poll() {
    let client =
        crate::suite::own_process().manual_dispatch(true).idle_timeout(SHORT).start().unwrap();
    eventually(|| client.stats().isolates == 0);
    let ticket = client.submit(Task::new("t", "emit late")).unwrap();
    eventually(
        || matches!(client.stats(), stats if stats.isolates_started == 2 && stats.isolates == 0),
    );
    assert_eq!(text(&ticket), "late");
}

#[test]
fn a_poll_does_not_run_slow_listeners_without_end() {
    let (heard, events) = Seen::pair();
    let slow = hear_only(Interest::only(&[EventKind::Phase, EventKind::Dequeued]), move |_, _| {
        std::thread::sleep(Duration::from_millis(1));
        heard.push(());
    });
    let (client, folder) = (
        process().manual_dispatch(true).listener(slow).start().unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let posted = folder.path().join("posted");
    let script = format!("{} touch {}; heed-cancel", "phase p;".repeat(200), posted.display());
    let _running = client.submit(Task::new("t", script)).unwrap();
    eventually(|| posted.exists());
    (0..200).for_each(|_| assert!(client.submit(Task::new("t", "")).unwrap().cancel()));
    let mut total = 0;
    while total < 400 {
        client.poll().unwrap();
        let count = events.take().len();
        assert!(count <= 4, "{count} listeners of 1 ms in one poll");
        total += count;
    }
}

#[test]
fn the_event_log_outlives_a_stream_that_would_block() {
    /// Takes a few bytes at a time, and only while it is open.
    #[derive(Clone, Default)]
    struct Pipe(Arc<(AtomicBool, Mutex<Vec<u8>>)>);
    impl Write for Pipe {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let mut taken = self.0.1.lock().unwrap();
            match self.0.0.load(SeqCst) || taken.is_empty() {
                true => taken.write(&bytes[..bytes.len().min(7)]),
                false => Err(io::ErrorKind::WouldBlock.into()),
            }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let pipe = Pipe::default();
    let log = Arc::new(EventLog::new(pipe.clone()));
    let rig = Rig::start(process().listener(log.clone()));
    rig.run("");
    assert!(log.check().is_err());
    pipe.0.0.store(true, SeqCst);
    rig.run("");
    log.check().unwrap();
    let text = String::from_utf8(pipe.0.1.lock().unwrap().clone()).unwrap();
    assert_eq!(text.lines().flat_map(serde_json::from_str::<serde_json::Value>).count(), 6);
}

#[test]
fn a_program_that_forgets_to_serve_is_refused_at_the_first_level() {
    let error = crate::suite::client_of(Isolate::command(SCRIPTED).arg("--forgets-to-serve"))
        .start()
        .unwrap_err();
    let (message, cause) = (error.to_string(), "call serve_if_isolate first");
    let levels = 1 + usize::from(crate::suite::IS_REMOTE);
    assert!(
        message.contains(cause) && message.matches("cannot start").count() == levels,
        "{message}"
    );
}

#[test]
fn a_compiler_that_serves_may_have_clients_of_its_own() {
    let rig = Rig::start(process());
    assert_eq!(rig.run("host-itself host-itself emit deep"), "deep");
    assert_eq!(rig.run("on-a-thread host-itself emit beside"), "beside");
}

#[test]
fn a_host_that_was_started_through_the_loader_runs_itself() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let loader = maps.split_whitespace().find(|word| word.contains("/ld-")).unwrap();
    assert_eq!(
        succeeds(Command::new(loader).args(["--inhibit-cache", SCRIPTED, "--hosts-itself"])),
        "served\n"
    );
}

#[test]
fn an_isolate_is_not_named_after_a_descriptor() {
    // What a kernel before 6.14 does by itself, a file of that name does on any.
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(SCRIPTED, folder.path().join("5")).unwrap();
    let script = format!("exec -a /any/compiler {}/5", folder.path().display());
    let rig = Rig::start(crate::suite::client_of(Isolate::command("bash").arg("-c").arg(script)));
    assert_eq!(rig.run("read /proc/self/comm"), "compiler\n");
}
