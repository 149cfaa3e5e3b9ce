//! A runtime, a pool and a compiler, as written against what isojit 0.2 added. It writes into the current
//! directory.
//!
//! Usage: `client` | `client --replay BUNDLE`

use isojit::{
    Cache, CacheUse, Client, ClientBuilder, Compilable, Compilation, CompileError, Compiler,
    ErrorKind, Event, EventLog, FailureKind, Finished, Isolate, Job, Refusal, Replay, Replayed,
    Sandbox, Shutdown, Stage, Task,
};
use isojit_pool::{Pool, PoolStatus};
use std::sync::mpsc::channel;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(120);

struct Sample;

impl Compiler for Sample {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        job.phase("parse")?;
        job.warn("unused")?;
        match job.request() {
            b"crash" => std::process::abort(),
            b"hang" => loop {
                std::thread::park();
            },
            request => {
                let code = job.query(1, request)?;
                job.tier_finished(Stage::Backend, None)?;
                job.succeed(&code, None, None)
            }
        }
    }
}

isojit::register_compiler!(|_: &[u8]| Ok(Sample));

struct Upper;

impl Compilable for Upper {
    fn query(&self, _: &Compilation<'_>, _: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        Ok(question.to_ascii_uppercase())
    }
}

fn task(request: &str) -> Task {
    Task::new(request, request).compilable(Upper).cpu_limit(PATIENCE)
}

fn own() -> ClientBuilder {
    Client::builder(Isolate::current_exe())
        .sandbox(Sandbox::BestEffort)
        .sandbox_read("/usr")
        .sandbox_env("LANG")
        .cpu_limit(PATIENCE)
        .cancel_grace(PATIENCE)
        .code_file_limit(1 << 20)
}

fn summaries_and_a_cache() -> Result<(), isojit::Error> {
    let cache = Cache::new("cache")
        .size(1 << 20)
        .build_name("1")
        .depends_on("/bin/sh")
        .salt("s")
        .check_hits(false);
    let client = own()
        .detailed_summaries(true)
        .diagnostics("bundles")
        .cache(cache.clone())
        .listener(EventLog::create("events.jsonl")?)
        .start()?;
    for is_hit in [false, true] {
        let ticket = client.submit(task("code").cache(CacheUse::WithoutName).cache_salt("t"))?;
        let (sender, resolved) = channel();
        ticket.on_resolved(move |outcome| sender.send(outcome).unwrap());
        assert_eq!(&resolved.recv().unwrap()?[..], b"CODE");
        assert_eq!(&ticket.wait_interruptible(PATIENCE)?[..], b"CODE");
        let summary = ticket.summary().unwrap();
        assert_eq!((summary.is_cached(), summary.warnings().collect()), (is_hit, vec!["unused"]));
        assert!(is_hit || summary.cpu_time().is_some() && summary.peak_memory().is_some());
        assert!(is_hit || summary.phases().eq([("parse", summary.phases().next().unwrap().1)]));
        assert!(summary.queue_time() + summary.wall_time() < PATIENCE);
        client.flush_cache();
    }
    let crashed = client.submit(task("crash"))?;
    assert_eq!(crashed.wait().unwrap_err().failure().unwrap().kind(), FailureKind::Crashed);
    let summary = crashed.summary().unwrap();
    assert_eq!(summary.failed_phase(), Some("parse"));
    assert!(summary.trace().is_some() && summary.bundle().unwrap().is_dir());
    let stats = client.stats();
    assert_eq!(
        [stats.cache_hits, stats.cache_misses, stats.cache_errors, stats.cache_differences],
        [1, 2, 0, 0]
    );
    assert!(stats.isolates_confined <= stats.isolates_started);
    let usage = cache.usage()?;
    assert!(usage.entries == 1 && usage.bytes > 0);
    assert!(cache.verify()?.iter().map(|it| (&it.path, &it.reason)).next().is_none());
    client.shutdown(Shutdown::Drain(PATIENCE))
}

fn a_pool() -> Result<(), isojit::Error> {
    let pool = Pool::builder("pool", Isolate::current_exe())
        .isolates(1)
        .warm(1)
        .setup("")
        .waiting_hosts(4)
        .memory_limit(1 << 30)
        .recycle_after_tasks(100)
        .recycle_above_memory(1 << 29)
        .time_slice(PATIENCE)
        .stall_limit(PATIENCE)
        .cancel_grace(PATIENCE)
        .start_timeout(PATIENCE)
        .idle_timeout(PATIENCE)
        .sandbox(Sandbox::Off)
        .sandbox_read("/usr")
        .sandbox_env("LANG")
        .allow_user(65534)
        .adopt_orphans(false)
        .log(|_, _| {})
        .start()?;
    let isolate = Isolate::pool("pool").pool_user(65534).fall_back_to(Isolate::current_exe());
    let client = Client::builder(isolate).start()?;
    let (sender, started) = channel();
    let hung =
        client.submit(task("hang").listener(move |_: &Compilation<'_>, event: &Event<'_>| {
            if let Event::Started { .. } = event {
                sender.send(()).unwrap();
            }
        }))?;
    started.recv().unwrap();
    assert!(hung.cancel_now());
    assert_eq!(hung.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(&client.submit(task("lent"))?.wait()?[..], b"LENT");
    let status = PoolStatus::of("pool")?;
    assert!(status.capacity == 1 && status.leases >= 1 && pool.status()?.hosts == 1);
    assert!(status.isolates.iter().all(|it| it.pid != 0 && !it.confined));
    std::fs::write("pool.json", status.to_json()).unwrap();
    pool.shutdown(Shutdown::Cancel)
}

fn main() -> Result<(), isojit::Error> {
    let Some(bundle) = std::env::args().nth(2) else {
        return summaries_and_a_cache().and_then(|()| a_pool());
    };
    let mut replay = Replay::open(bundle)?;
    assert_eq!(replay.request(), b"crash");
    assert!(matches!(replay.run(own())?, Replayed::SameFailure(_)));
    replay.set_request("other");
    replay.set_diagnostics("bundles");
    assert!(!matches!(replay.run(own())?, Replayed::SameFailure(_)));
    Ok(())
}
