//! Everything at once, for as long as asked. Its clients live through the whole run: with own, pooled and
//! remote isolates, a cache, manual dispatch, scribbles on their shared memory, a wrapper and the sandbox.
//!
//! The seed fixes the tasks, and the order of the faults. Where they strike is up to the scheduler.

mod chaos;
mod clients;
mod freezes;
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
use clients::{KINDS, Place, Servers, Subject};
use fastrand::Rng;
use grammar::Grammar;
use isojit::{Client, Shutdown};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// After each, every task has ended, and memory and handles are counted.
const ROUNDS: u32 = 10;
const SUBMITTERS: usize = 4;
/// Each of the 33 dispatchers may or may not hold a buffer of up to 1 MiB when the heap is measured.
const TOLERATED_HEAP_GROWTH: i64 = 24 << 20;
/// For the isolates and leases that are there only on demand. After shutdown, not one may be left.
const DESCRIPTORS_ON_DEMAND: usize = 48;

#[derive(Default)]
struct Tally {
    compilations: AtomicU64,
    pooled: AtomicU64,
    remote: AtomicU64,
    unwatched: AtomicU64,
    hits: AtomicU64,
    successes: AtomicU64,
    kills: AtomicU64,
    stops: AtomicU64,
    freezes: AtomicU64,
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

/// Stands for the host's event loop. Submitters dispatch too, whenever they wait.
fn poll_once(client: &Client) {
    let descriptor = client.descriptor().expect("only for manual dispatch");
    let mut watched = [PollFd::from_borrowed_fd(descriptor, PollFlags::IN)];
    let _ = poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: 10_000_000 }));
    client.poll().expect("it is not in a callback");
    std::thread::sleep(Duration::from_micros(500));
}

fn round(
    subjects: &[Subject],
    servers: &Servers,
    length: Duration,
    random: &mut Rng,
    tally: &Tally,
) {
    let end = Instant::now() + length;
    std::thread::scope(|scope| {
        for &Subject { ref client, kind } in subjects {
            // A waiting thread takes a result only from an isolate that has no other task.
            let submitters =
                if kind.is_watched && kind.place != Place::Cluster { SUBMITTERS } else { 2 };
            for mut random in (0..submitters).map(|_| random.fork()) {
                scope.spawn(move || {
                    while Instant::now() < end {
                        match kind.is_watched {
                            true => runtime::run_batch(client, kind, &mut random, tally),
                            false => runtime::run_unwatched(client, kind, &mut random, tally),
                        }
                    }
                });
            }
            scope.spawn(move || {
                while client.descriptor().is_some() && Instant::now() < end {
                    poll_once(client);
                }
            });
        }
        let for_freezes = random.fork();
        scope.spawn(move || servers.freeze_until(end, for_freezes, tally));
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
    let (mut random, mut tally) = (Rng::with_seed(seed), Tally::default());
    let (grammar, scratch) = (Arc::<Grammar>::default(), tempfile::tempdir()?);
    let (bundles, before) = (scratch.path().join("bundles"), machine::descriptors()?);
    // So that a wrapper's orphans come here, and count as leaks.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mut servers = Servers::start(scratch.path(), seed)?;
    let subjects = KINDS.iter().map(|&kind| servers.client(kind, &grammar, &bundles));
    let subjects = subjects.collect::<Outcome<Vec<_>>>()?;
    let (running, mut memory, mut live_handles) = (machine::descriptors()?, Vec::new(), 0);
    let mut pooled = Vec::new();
    for _ in 0..ROUNDS {
        round(&subjects, &servers, Duration::from_secs(seconds) / ROUNDS, &mut random, &tally);
        pooled.push(std::mem::take(tally.pooled.get_mut()));
        let _ = std::fs::remove_dir_all(&bundles);
        // First, or a server's status would be lost with the orphans'.
        servers.count_dead()?;
        chaos::reap_orphans();
        subjects.iter().for_each(|subject| subject.client.flush_cache());
        live_handles += subjects.iter().map(|it| it.client.stats().live_handles).sum::<usize>();
        memory.push((machine::heap() as i64, machine::resident("RssAnon")? as i64));
    }
    let mut leaked_fds = extra_descriptors(&subjects, running + DESCRIPTORS_ON_DEMAND)?;
    // Shutdown would wait for a lost task, and the report would never come. Relaxed: the threads are joined.
    let can_shut_down = tally.lost.load(Ordering::Relaxed) == 0;
    if can_shut_down {
        subjects.into_iter().try_for_each(|subject| subject.client.shutdown(Shutdown::Cancel))?;
    } else {
        std::mem::forget(subjects);
    }
    let (of_servers, mut leaked_processes) = (servers.finish()?, 0);
    if can_shut_down {
        leaked_fds += machine::descriptors()?.saturating_sub(before);
        leaked_processes = chaos::survivors();
    }
    let in_pool = |name| of_servers.get(name).copied().unwrap_or(0);

    let violations = grammar.violations();
    violations.iter().take(10).for_each(|violation| eprintln!("{violation}"));
    let mut report = Report::default();
    report.count("tasks", grammar.ended());
    report.count("compilations", tally.compilations.into_inner());
    report.count("pooled_compilations", pooled.iter().sum::<u64>());
    report.count("pooled_compilations_by_round", pooled);
    report.count("remote_compilations", tally.remote.into_inner());
    report.count("unwatched_compilations", tally.unwatched.into_inner());
    report.count("cache_hits", tally.hits.into_inner());
    report.count("successes", tally.successes.into_inner());
    report.count("kills", tally.kills.into_inner() + in_pool("isolates_killed"));
    report.count("stops", tally.stops.into_inner() + in_pool("isolates_stopped"));
    report.count("freezes", tally.freezes.into_inner() + in_pool("logs_stopped"));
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
        ("over_the_cap", in_pool("over_the_cap")),
        ("died_by_itself", in_pool("died_by_itself")),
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
