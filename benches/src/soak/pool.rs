//! Many hosts and one pool, all of which are killed and stopped at random, as the isolates are.
//!
//! Each process signals only its own children. As any of them may be killed, each adds what it has counted
//! to one file as it goes.

use super::clients::PLAIN;
use super::grammar::Grammar;
use super::{CLEAN, Tally, chaos, freezes, runtime, script};
use crate::helper::Helper;
use crate::rounds::Report;
use crate::{Outcome, machine};
use fastrand::Rng;
use isojit::{Client, Isolate, Sandbox};
use isojit_pool::{Pool, PoolStatus};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Write, stdin};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const HOSTS: usize = 64;
const ISOLATES: usize = 3;
const STALL_LIMIT: Duration = Duration::from_millis(300);
const PATIENCE: Duration = Duration::from_secs(180);
const TOLERATED_GROWTH: usize = 8 << 20;
const FAULTS: [&str; 11] = [
    "lost",
    "duplicated",
    "wrong_results",
    "foreign_bytes",
    "grammar_violations",
    "over_the_cap",
    "leaked_handles",
    "leaked_fds",
    "leaked_mappings",
    "leaked_processes",
    "died_by_itself",
];

#[derive(clap::Subcommand)]
pub enum PoolPart {
    Pool { folder: PathBuf, seed: u64 },
    Host { folder: PathBuf, seed: u64 },
}

/// The file of counts.
struct Ledger(File);

impl Ledger {
    fn open(folder: &Path) -> Outcome<Self> {
        Ok(Self(File::options().append(true).create(true).open(folder.join("counts"))?))
    }

    fn add(&self, name: &str, count: impl TryInto<u64>) {
        if let Ok(count @ 1..) = count.try_into() {
            (&self.0).write_all(format!("{name} {count}\n").as_bytes()).expect("there is room");
        }
    }

    fn add_all(&self, tally: Tally) {
        for (name, count) in [
            ("compilations", tally.compilations),
            ("successes", tally.successes),
            ("isolates_killed", tally.kills),
            ("isolates_stopped", tally.stops),
            ("lost", tally.lost),
            ("duplicated", tally.duplicated),
            ("leaked_handles", tally.leaked_handles),
            ("wrong_results", tally.wrong_results),
        ] {
            self.add(name, count.into_inner());
        }
    }
}

pub type Counts = BTreeMap<String, u64>;

pub fn read_counts(folder: &Path) -> Outcome<Counts> {
    let text = std::fs::read_to_string(folder.join("counts"))?;
    let mut counts = Counts::from(FAULTS.map(|name| (name.into(), 0)));
    for (name, count) in text.lines().filter_map(|line| line.split_once(' ')) {
        *counts.entry(name.into()).or_default() += count.parse::<u64>()?;
    }
    Ok(counts)
}

fn channel_mappings(pid: u32) -> Outcome<usize> {
    Ok(std::fs::read_to_string(format!("/proc/{pid}/maps"))?.matches("memfd:isojit").count())
}

impl PoolPart {
    pub fn run(self) -> Outcome<()> {
        // A part that is stopped does not see its input end.
        set_parent_process_death_signal(Some(Signal::KILL))?;
        let input = std::thread::spawn(|| stdin().lines().for_each(drop));
        match self {
            Self::Pool { folder, seed } => {
                lend(&folder, Rng::with_seed(seed), || !input.is_finished())
            }
            Self::Host { folder, seed } => {
                borrow(&folder, Rng::with_seed(seed), || !input.is_finished())
            }
        }
    }
}

fn lend(folder: &Path, mut random: Rng, goes_on: impl Fn() -> bool) -> Outcome<()> {
    let ledger = Ledger::open(folder)?;
    // While this is locked, the pool's logger is stuck.
    let log = Arc::new(Mutex::new(()));
    let mut log_stopped = None;
    let _pool = Pool::builder(folder.join("pool"), Isolate::current_exe())
        .log({
            let log = log.clone();
            move |_, _| drop(log.lock())
        })
        .isolates(ISOLATES)
        .sandbox(if random.bool() { Sandbox::Required } else { Sandbox::Off })
        .memory_limit(256 << 20)
        .recycle_after_tasks(20_000)
        .stall_limit(STALL_LIMIT)
        .start_timeout(Duration::from_secs(2))
        .idle_timeout(Duration::from_secs(1))
        .start()?;
    println!("{}", machine::descriptors()?);
    while goes_on() {
        for _ in 0..20 {
            // One that is reaped while the list is read may be in it beside its successor.
            let is_there = |pid: &Pid| Path::new(&format!("/proc/{}", pid.as_raw_pid())).exists();
            ledger.add(
                "over_the_cap",
                chaos::children(false).into_iter().filter(is_there).count() > ISOLATES,
            );
            std::thread::sleep(Duration::from_millis(2));
        }
        if random.u32(..200) == 0 && log_stopped.take().is_none() {
            log_stopped = Some(log.lock());
            ledger.add("logs_stopped", 1);
        }
        let tally = Tally::default();
        chaos::strike(&mut random, &tally);
        ledger.add_all(tally);
    }
    Ok(())
}

fn borrow(folder: &Path, mut random: Rng, goes_on: impl Fn() -> bool) -> Outcome<()> {
    let (ledger, grammar) = (Arc::new(Ledger::open(folder)?), Arc::<Grammar>::default());
    let (before, pool) = (machine::descriptors()?, Isolate::pool(folder.join("pool")));
    let (checker, own_line) = (ledger.clone(), format!("host {}", std::process::id()));
    let check_output = move |bytes: &[u8]| {
        for line in String::from_utf8_lossy(bytes).lines().filter(|line| line.starts_with("host "))
        {
            checker.add(if line == own_line { "own_lines" } else { "foreign_bytes" }, 1);
        }
    };
    let isolate =
        if random.u32(..8) == 0 { pool.fall_back_to(Isolate::current_exe()) } else { pool };
    let mut builder = Client::builder(isolate)
        .setup(if random.u32(..8) == 0 { script::OTHER } else { CLEAN })
        .message_limit(script::MESSAGE_LIMIT)
        .isolates(random.usize(1..=2))
        .manual_dispatch(random.u32(..4) == 0)
        .lazy_start(true)
        .deadline(Duration::from_secs(1))
        .grace(Duration::from_millis(100))
        .log(|_, _| {})
        .output(check_output)
        .listener(grammar.clone())
        .listener(runtime::Bookkeeper);
    if random.bool() {
        builder = builder.diagnostics(folder.join("bundles")).bundle_limit(64 << 10);
    }
    let (client, mut violations) = (builder.start()?, 0);
    while goes_on() {
        let tally = Tally::default();
        runtime::run_batch(&client, PLAIN, &mut random, &tally);
        ledger.add_all(tally);
        let all = grammar.violations().len();
        ledger.add(
            "grammar_violations",
            all - std::mem::replace(&mut violations, all) + grammar.unfinished(),
        );
        ledger.add("leaked_handles", client.stats().live_handles);
    }
    drop(client);
    ledger.add("leaked_fds", machine::descriptors()?.saturating_sub(before));
    ledger.add("leaked_mappings", channel_mappings(std::process::id())?);
    Ok(())
}

/// A child, and when it is to go on if it is stopped.
struct Subject(Helper, Option<Instant>);

impl Subject {
    fn start(role: &str, folder: &Path, random: &mut Rng) -> Outcome<Self> {
        Ok(Self(
            Helper::start(&[&"pool-soak-part", &role, &folder, &random.u64(..).to_string()])?,
            None,
        ))
    }

    fn signal(&self, signal: Signal) -> Outcome<()> {
        Ok(kill_process(Pid::from_child(&self.0.child), signal)?)
    }

    fn resume_if(&mut self, is_due: impl FnOnce(&mut Instant) -> bool) -> Outcome<()> {
        self.1.take_if(is_due).map_or(Ok(()), |_| self.signal(Signal::CONT))
    }

    fn kill(mut self, ledger: &Ledger) -> Outcome<()> {
        ledger.add("died_by_itself", self.0.child.try_wait()?.is_some());
        Ok(())
    }
}

/// Gives the pool, with its descriptors while it has no host.
fn start_pool(folder: &Path, random: &mut Rng) -> Outcome<(Subject, usize)> {
    let mut pool = Subject::start("pool", folder, random)?;
    // Its own listing of them had one more, and hosts may have connected since.
    let descriptors = pool.0.hear()?.parse::<usize>()? - 1;
    Ok((pool, descriptors))
}

fn drive(folder: &Path, length: Duration, mut random: Rng, ledger: &Ledger) -> Outcome<usize> {
    let (mut pool, at_rest) = start_pool(folder, &mut random)?;
    let fresh_bytes = machine::size_of_process(pool.0.child.id(), "RssAnon")?;
    let mut hosts = (0..HOSTS)
        .map(|_| Subject::start("host", folder, &mut random))
        .collect::<Outcome<Vec<_>>>()?;
    let start = Instant::now();
    while start.elapsed() < length {
        std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        let until = Instant::now() + STALL_LIMIT.mul_f32(2.0 * random.f32());
        let at = random.usize(..HOSTS);
        match random.u32(..200) {
            // The last pool lives long enough to show a leak.
            0..2 if start.elapsed() < length / 2 => {
                pool.kill(ledger)?;
                std::thread::sleep(Duration::from_millis(random.u64(..200)));
                pool = start_pool(folder, &mut random)?.0;
                ledger.add("pools_killed", 1);
            }
            2 => {
                let until = Instant::now() + freezes::length(&mut random);
                pool.1 = pool.signal(Signal::STOP).map(|()| Some(until))?;
                ledger.add("pools_stopped", 1);
            }
            3..80 => {
                std::mem::replace(&mut hosts[at], Subject::start("host", folder, &mut random)?)
                    .kill(ledger)?;
                ledger.add("hosts_killed", 1);
            }
            _ => {
                hosts[at].1 = hosts[at].signal(Signal::STOP).map(|()| Some(until))?;
                ledger.add("hosts_stopped", 1);
            }
        }
        hosts
            .iter_mut()
            .chain([&mut pool])
            .try_for_each(|it| it.resume_if(|at| *at <= Instant::now()))?;
        chaos::reap_orphans();
    }
    hosts.iter_mut().chain([&mut pool]).try_for_each(|it| it.resume_if(|_| true))?;
    hosts.iter_mut().for_each(|host| host.0.child.stdin = None);
    for host in &mut hosts {
        ledger.add("died_by_itself", !host.0.child.wait()?.success());
    }
    let (pid, end) = (pool.0.child.id(), Instant::now() + PATIENCE);
    let status = loop {
        let status = PoolStatus::of(folder.join("pool"))?;
        if status.hosts + status.isolates.len() == 0 || Instant::now() > end {
            break status;
        }
        std::thread::sleep(Duration::from_millis(50));
    };
    ledger.add("leaked_processes", status.hosts + status.hosts_waiting + status.isolates.len());
    ledger.add("last_pools_leases", status.leases);
    ledger.add("last_pools_stalls", status.stalls);
    // It is still closing the last connection, and its own checks open files too.
    let end = Instant::now() + Duration::from_secs(10);
    let mut extra = usize::MAX;
    while extra > 0 && Instant::now() < end {
        extra = machine::descriptors_of(pid)?.saturating_sub(at_rest);
    }
    ledger.add("leaked_fds", extra);
    ledger.add("leaked_mappings", channel_mappings(pid)?);
    let growth = machine::size_of_process(pid, "RssAnon")?.saturating_sub(fresh_bytes);
    pool.kill(ledger).map(|()| growth)
}

pub fn run_with_pool(seconds: u64, seed: u64) -> Outcome<Report> {
    let scratch = tempfile::tempdir()?;
    let (folder, ledger) = (scratch.path(), Ledger::open(scratch.path())?);
    // So that the isolates of killed pools and hosts come to the main thread, and count as leaks if they stay.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let drive = || {
        drive(folder, Duration::from_secs(seconds), Rng::with_seed(seed), &ledger)
            .map_err(|it| it.to_string())
    };
    let growth = std::thread::scope(|scope| scope.spawn(drive).join())
        .map_err(|_| "the driver panicked")??;
    ledger.add("leaked_processes", chaos::survivors());

    let counts = read_counts(folder)?;
    let mut report = Report::default();
    counts.iter().for_each(|(name, &count)| report.count(name, count));
    report.count("pool_growth_bytes", growth);
    report.failed = FAULTS.iter().any(|name| counts[*name] > 0)
        || growth > TOLERATED_GROWTH
        || !counts.contains_key("own_lines");
    Ok(report)
}
