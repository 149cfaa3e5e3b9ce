//! What a crash costs, and whether a large host pays more for it.

use crate::Outcome;
use crate::probe::{self, Drill, Order};
use crate::rounds::{Report, Rounds, median};
use isojit::{Client, ClientBuilder, Isolate};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use std::process::Command;
use std::time::Instant;

const ROUNDS: usize = 9;
const SAMPLES: usize = 40;
const HEAP_BYTES: usize = 4 << 30;

fn builder() -> ClientBuilder {
    Client::builder(Isolate::current_exe()).setup(probe::SETUP).log(|_, _| {})
}

/// The median of some samples, in microseconds.
pub fn sampled(mut sample: impl FnMut() -> Outcome<u64>) -> Outcome<f64> {
    Ok(median((0..SAMPLES).map(|_| Ok(sample()? as f64 / 1e3)).collect::<Outcome<_>>()?))
}

pub fn nanoseconds<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<u64> {
    let start = Instant::now();
    // What the work made is dropped after the clock is read.
    work().map(|_made| start.elapsed().as_nanos() as u64)
}

/// From the isolate's last clock reading before its segfault, to the next task's result.
fn crash_to_result(client: &Client, isolates: usize) -> Outcome<u64> {
    while client.stats().isolates < isolates {
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
    let last_words = std::sync::Arc::new(std::sync::OnceLock::new());
    let sink = last_words.clone();
    let task = |drill| Order { drill, count: 0, cpu: None }.task();
    let listener = probe::Posted(move |compilation: &isojit::Compilation<'_>| {
        _ = sink.set(compilation.time())
    });
    let (crashing, next) = (
        client.submit(task(Drill::Segfault)?.listener(listener))?,
        client.submit(task(Drill::Queries)?)?,
    );
    next.wait()?;
    let end = std::time::SystemTime::now();
    assert!(crashing.wait().is_err_and(|error| error.to_string().contains("SIGSEGV")));
    Ok(end.duration_since(*last_words.get().ok_or("no event before the crash")?)?.as_nanos() as u64)
}

fn with_large_heap<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let (access, flags) =
        (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::POPULATE);
    // SAFETY: a new mapping, which nothing refers to when it is unmapped.
    unsafe {
        let heap = mmap_anonymous(std::ptr::null_mut(), HEAP_BYTES, access, flags)?;
        let result = work();
        munmap(heap, HEAP_BYTES)?;
        result
    }
}

/// Starting and reaping the least of programs, in microseconds.
pub fn spawn_true() -> Outcome<f64> {
    sampled(|| nanoseconds(|| Ok(Command::new("/bin/true").status()?)))
}

pub fn measure() -> Outcome<Report> {
    let mut rounds = Rounds::default();
    let start = || sampled(|| nanoseconds(|| Ok(builder().start()?)));
    let recovery = |spare| {
        let client = builder().spare(spare).start()?;
        sampled(|| crash_to_result(&client, 1 + usize::from(spare)))
    };
    let sandboxed = || Ok(builder().sandbox(isojit::Sandbox::Required).start()?);
    rounds.run(
        ROUNDS,
        &mut [
            ("spawn_true_us", &spawn_true),
            ("crash_to_result_us", &|| recovery(false)),
            ("crash_to_result_with_spare_us", &|| recovery(true)),
            ("small_host_start_us", &start),
            ("sandboxed_start_us", &|| sampled(|| nanoseconds(sandboxed))),
            ("big_host_start_us", &|| with_large_heap(start)),
        ],
    )?;
    let mut report = rounds.report();
    report.ratio("crash_to_result_over_spawn", &rounds, "crash_to_result_us", "spawn_true_us");
    report.ratio(
        "with_spare_over_spawn",
        &rounds,
        "crash_to_result_with_spare_us",
        "spawn_true_us",
    );
    report.ratio("big_host_over_small_host", &rounds, "big_host_start_us", "small_host_start_us");
    report.ratio(
        "sandboxed_start_over_plain",
        &rounds,
        "sandboxed_start_us",
        "small_host_start_us",
    );
    Ok(report)
}
