//! Serving from inside a test leaves the harness running its other tests in the isolate.

use isojit::{Client, Isolate};
use isojit_tests::{Scripted, eventually};

/// In the isolate, this stands for two tests on two threads: one serves, and one starts a client.
#[test]
fn other_tests_in_the_isolate_cannot_start_more_isolates() {
    let Some(report) = std::env::var_os("HARNESS_REPORT") else {
        let folder = tempfile::tempdir().unwrap();
        let report = folder.path().join("report");
        isojit::serve_if_isolate(Scripted::from_setup);
        let _client =
            Client::builder(Isolate::current_exe().env("HARNESS_REPORT", &report)).start().unwrap();
        let read = || std::fs::read_to_string(&report).unwrap_or_default();
        eventually(|| !read().is_empty());
        return assert!(read().contains("would start itself again without end"), "{}", read());
    };
    // This bounds the damage if nothing else does.
    assert!(std::env::var_os("HARNESS_NESTED").is_none());
    let (serves, is_serving) = std::sync::mpsc::channel();
    let server = std::thread::spawn(move || {
        isojit::serve_if_isolate(|setup| {
            serves.send(()).map(|()| Scripted::from_setup(setup)).unwrap()
        })
    });
    is_serving.recv().unwrap();
    let started = Client::builder(Isolate::current_exe().env("HARNESS_NESTED", "")).start();
    std::fs::write(report, format!("{started:?}")).unwrap();
    server.join().unwrap();
}
