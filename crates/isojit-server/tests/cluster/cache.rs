//! A worker's cache, which all of its hosts share.

use crate::{client, host, worker};
use isojit::{Cache, CacheUse, Compilable, Compilation, Refusal, Task};
use isojit_tests::{Rig, eventually, failure, text};
use std::sync::{Arc, Mutex};

/// Answers with one word, and notes the questions.
struct Says(&'static str, Mutex<Vec<String>>);

impl Compilable for Says {
    fn query(&self, _: &Compilation<'_>, _: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        self.1.lock().unwrap().push(String::from_utf8_lossy(question).into());
        if self.0.is_empty() { Err(Refusal::temporary("not now")) } else { Ok(self.0.into()) }
    }
}

/// Its code, and whether that was cached. A later task on the same worker finds its entry.
fn run(rig: &Rig, task: Task) -> (String, bool) {
    let ticket = rig.submit(task).unwrap();
    (text(&ticket), ticket.summary().unwrap().is_cached())
}

#[test]
fn one_host_gets_what_was_compiled_for_another_and_also_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let options = format!("--cache={}", folder.path().join("cache").display());
    let (mut first, script) = (worker(&options), "warn odd; frontend 3; backend; pid; in-file");
    let (code, is_cached) = run(&host(&first), Task::new("t", script));
    assert!(!is_cached);
    first.signal(libc::SIGTERM);
    assert!(first.child.wait().unwrap().success());
    let second = worker(&options);
    let rig = host(&second);
    let ticket = rig.submit(Task::new("t", script)).unwrap();
    assert_eq!(
        (text(&ticket), rig.history.of(&ticket)),
        (code, "queued, started, frontend 3, backend, success".into())
    );
    let summary = ticket.summary().unwrap();
    assert!(
        summary.is_cached()
            && summary.warnings().eq(["odd"])
            && ticket.wait().unwrap().file().is_some()
    );
    for is_cached in [false, true] {
        let refused = rig.go("permanent never");
        assert!(
            failure(&refused).is_permanent() && refused.summary().unwrap().is_cached() == is_cached
        );
    }
    eventually(|| second.metric("cache_hits_total") == 2);
}

#[test]
fn an_entry_needs_the_same_answers_and_no_question_is_asked_out_of_place() {
    let folder = tempfile::tempdir().unwrap();
    let worker = worker(&format!("--cache={}", folder.path().join("cache").display()));
    let rig = host(&worker);
    // The second question is the first answer.
    let ask = |word| {
        let says = Arc::new(Says(word, Mutex::default()));
        let (code, is_cached) =
            run(&rig, Task::new("t", "query first; query-code").compilable(says.clone()));
        assert_eq!(code, word);
        let asked = says.1.lock().unwrap().join(" ");
        (is_cached, asked)
    };
    assert_eq!(ask("a"), (false, "first a".into()));
    assert_eq!(ask("b"), (false, "first first b".into()));
    assert_eq!(ask("b"), (true, "first b".into()));
    assert_eq!(ask("a"), (true, "first a".into()));
    for is_cached in [false, true] {
        let task = Task::new("t", "try-query").compilable(Says("", Mutex::default()));
        assert_eq!(run(&rig, task).1, is_cached);
    }
}

#[test]
fn a_tasks_own_terms_hold_and_what_needs_a_compiler_gets_one() {
    let folder = tempfile::tempdir().unwrap();
    let worker = worker(&format!("--cache={}", folder.path().join("cache").display()));
    let (rig, task) = (host(&worker), |name| Task::new(name, "frontend 1"));
    for (task, is_cached) in [
        (task("a"), false),
        (task("a"), true),
        (task("b"), false),
        (task("a").tier(2), false),
        (task("a").cache_salt("x"), false),
        (task("a").cache(CacheUse::Off), false),
        (task("c").cache(CacheUse::WithoutName), false),
        (task("d").cache(CacheUse::WithoutName), true),
    ] {
        assert_eq!(run(&rig, task).1, is_cached);
    }
    for builder in [
        client(&worker).setup("other"),
        client(&worker).dump(folder.path(), isojit::DumpFormat::Bgv),
    ] {
        assert!(!run(&Rig::start(builder), task("a")).1);
    }
    failure(
        &Rig::start(client(&worker).crash_at("a", isojit::Fault::Abort, false))
            .submit(task("a"))
            .unwrap(),
    );
}

#[test]
fn a_hosts_own_cache_must_name_a_remote_build() {
    let (worker, folder) = (worker(""), tempfile::tempdir().unwrap());
    let rig = Rig::start(client(&worker).cache(Cache::new(folder.path().join("cache"))));
    assert!(rig.go("").wait().unwrap_err().to_string().contains("Name the compiler's build"));
}
