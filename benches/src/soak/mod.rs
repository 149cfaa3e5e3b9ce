//! Everything at once, for as long as asked. Its clients live through the whole run: with and
//! without manual dispatch, scribbles on their shared memory, a wrapper and the sandbox.
//!
//! The seed fixes the tasks, and the order of the faults. Where they strike is up to the scheduler.

mod chaos;
mod pool;
mod runtime;
mod script;
mod shortage;

// Links to the tests' own files, since a package cannot depend on one that is never published.
mod grammar;
mod scribble;

pub use pool::{PoolPart, run_with_pool};
pub use script::{CLEAN, OTHER, SCRIBBLING, Soaked};

use crate::rounds::Report;
use crate::{Outcome, machine};
use fastrand::Rng;
use grammar::Grammar;
use isojit::{Client, Isolate, Sandbox, Shutdown};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// After each, every task has ended, and memory and handles are counted.
const ROUNDS: u32 = 10;
const SUBMITTERS: usize = 4;
/// Each of the 18 dispatchers may or may not hold a buffer of up to 1 MiB when the heap is measured.
const TOLERATED_HEAP_GROWTH: i64 = 24 << 20;

#[derive(Default)]
struct Tally {
    compilations: AtomicU64,
    successes: AtomicU64,
    kills: AtomicU64,
    stops: AtomicU64,
    shortages: AtomicU64,
    failed_for_shortage: AtomicU64,
    lost: AtomicU64,
    duplicated: AtomicU64,
    leaked_handles: AtomicU64,
    wrong_results: AtomicU64,
}

fn count(counter: &AtomicU64) {
    // Relaxed: a statistic.
    counter.fetch_add(1, Ordering::Relaxed);
}

struct Subject {
    client: Client,
    is_clean: bool,
}

/// Whether dispatch is manual, whether isolates are clean of scribbles, the sandbox, and a wrapper.
type Kind = (bool, bool, Sandbox, &'static str);

const KINDS: [Kind; 6] = [
    (false, true, Sandbox::Required, ""),
    (true, true, Sandbox::Off, ""),
    (false, false, Sandbox::Off, ""),
    (true, false, Sandbox::Off, ""),
    (false, true, Sandbox::Off, "unshare -Upf"),
    (true, true, Sandbox::Required, "bwrap --unshare-pid --dev-bind / /"),
];

fn start(kind: Kind, grammar: &Arc<Grammar>, bundles: &Path) -> Outcome<Subject> {
    let (manual, is_clean, sandbox, wrapper) = kind;
    let mut words = wrapper.split_whitespace();
    let isolate = match words.next() {
        Some(first) => {
            words.fold(Isolate::command(first), Isolate::arg).arg(std::env::current_exe()?)
        }
        None => Isolate::current_exe(),
    };
    let mut builder = Client::builder(isolate)
        .sandbox(sandbox)
        .message_limit(script::MESSAGE_LIMIT)
        .setup(if is_clean { CLEAN } else { SCRIBBLING })
        .isolates(3)
        .manual_dispatch(manual)
        .spare(manual)
        .queue_capacity(512)
        .deadline(Duration::from_millis(200))
        .grace(Duration::from_millis(100))
        .start_timeout(Duration::from_secs(5))
        .memory_limit(256 << 20)
        .recycle_after_tasks(20_000)
        .log(|_, _| {})
        .listener(grammar.clone())
        .listener(runtime::Bookkeeper);
    if manual == is_clean {
        builder = builder.diagnostics(bundles).problem_limit(u64::MAX).bundle_limit(64 << 10);
    }
    Ok(Subject { client: builder.start()?, is_clean })
}

/// Stands for the host's event loop. Submitters dispatch too, whenever they wait.
fn poll_once(client: &Client) {
    let descriptor = client.descriptor().expect("only for manual dispatch");
    let mut watched = [PollFd::from_borrowed_fd(descriptor, PollFlags::IN)];
    let _ = poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: 10_000_000 }));
    client.poll().expect("it is not in a callback");
    std::thread::sleep(Duration::from_micros(500));
}

fn round(subjects: &[Subject], length: Duration, random: &mut Rng, tally: &Tally) {
    let end = Instant::now() + length;
    std::thread::scope(|scope| {
        for Subject { client, is_clean } in subjects {
            for mut random in (0..SUBMITTERS).map(|_| random.fork()) {
                scope.spawn(move || {
                    while Instant::now() < end {
                        runtime::run_batch(client, *is_clean, &mut random, tally);
                    }
                });
            }
            scope.spawn(move || {
                while client.descriptor().is_some() && Instant::now() < end {
                    poll_once(client);
                }
            });
        }
        let mut random = random.fork();
        while Instant::now() < end {
            let _shortage = shortage::perhaps(&mut random, tally);
            chaos::strike(&mut random, tally);
        }
    });
}

/// The descriptors beyond `expected`, once the clients have had time to bury their dead.
fn extra_descriptors(subjects: &[Subject], expected: usize) -> Outcome<usize> {
    let start = Instant::now();
    while machine::descriptors()? > expected && start.elapsed() < Duration::from_secs(10) {
        let manual = subjects.iter().filter(|subject| subject.client.descriptor().is_some());
        manual.for_each(|subject| poll_once(&subject.client));
    }
    Ok(machine::descriptors()?.saturating_sub(expected))
}

pub fn run(seconds: u64, seed: u64) -> Outcome<Report> {
    let (mut random, tally) = (Rng::with_seed(seed), Tally::default());
    let (grammar, scratch) = (Arc::<Grammar>::default(), tempfile::tempdir()?);
    let (bundles, before) = (scratch.path().join("bundles"), machine::descriptors()?);
    // So that a wrapper's orphans come here, and count as leaks.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let subjects = KINDS.iter().map(|&kind| start(kind, &grammar, &bundles));
    let subjects = subjects.collect::<Outcome<Vec<_>>>()?;
    let (running, mut memory, mut live_handles) = (machine::descriptors()?, Vec::new(), 0);
    for _ in 0..ROUNDS {
        round(&subjects, Duration::from_secs(seconds) / ROUNDS, &mut random, &tally);
        let _ = std::fs::remove_dir_all(&bundles);
        chaos::reap_orphans();
        live_handles += subjects.iter().map(|it| it.client.stats().live_handles).sum::<usize>();
        memory.push((machine::heap() as i64, machine::resident("RssAnon")? as i64));
    }
    let (mut leaked_fds, mut leaked_processes) = (extra_descriptors(&subjects, running)?, 0);
    // Shutdown would wait for a lost task, and the report would never come. Relaxed: the threads are joined.
    if tally.lost.load(Ordering::Relaxed) > 0 {
        std::mem::forget(subjects);
    } else {
        subjects.into_iter().try_for_each(|subject| subject.client.shutdown(Shutdown::Cancel))?;
        leaked_fds += machine::descriptors()?.saturating_sub(before);
        leaked_processes = chaos::survivors();
    }

    let violations = grammar.violations();
    violations.iter().take(10).for_each(|violation| eprintln!("{violation}"));
    let mut report = Report::default();
    report.count("tasks", grammar.ended());
    report.count("compilations", tally.compilations.into_inner());
    report.count("successes", tally.successes.into_inner());
    report.count("kills", tally.kills.into_inner());
    report.count("stops", tally.stops.into_inner());
    report.count("shortages", tally.shortages.into_inner());
    report.count("failed_for_shortage", tally.failed_for_shortage.into_inner());
    for (name, faults) in [
        ("lost", tally.lost.into_inner()),
        ("duplicated", tally.duplicated.into_inner()),
        ("wrong_results", tally.wrong_results.into_inner()),
        ("grammar_violations", (violations.len() + grammar.unfinished()) as u64),
        ("leaked_handles", tally.leaked_handles.into_inner() + live_handles as u64),
        ("leaked_fds", leaked_fds as u64),
        ("leaked_processes", leaked_processes as u64),
    ] {
        report.count(name, faults);
        report.failed |= faults > 0;
    }
    // The first round warms up.
    let (first, last) = (memory[1], memory[memory.len() - 1]);
    report.count("heap_bytes", last.0);
    report.count("heap_growth_bytes", last.0 - first.0);
    report.count("memory_bytes", last.1);
    for (name, pick) in [("heap", 0), ("memory", 1)] {
        let mebibytes = memory.iter().map(|sample| [sample.0, sample.1][pick] >> 20);
        report.count(&format!("{name}_mib_by_round"), mebibytes.collect::<Vec<_>>());
    }
    report.count("memory_growth_bytes", last.1 - first.1);
    report.failed |= last.0 - first.0 > TOLERATED_HEAP_GROWTH;
    Ok(report)
}
