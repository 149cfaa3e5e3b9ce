//! Time and the client's memory at a usual size and at ten times that, and how quick a refusal is.

use crate::probe::{self, Drill, Echo, Order};
use crate::rounds::{Report, Rounds};
use crate::{Outcome, machine};
use fastrand::Rng;
use isojit::{
    Client, ClientBuilder, Compilation, DumpFormat, Error, ErrorKind, Event, Isolate, NameForm,
    ProfileLayout, ProfileStore, RecordKind, Task,
};
use std::process::Command;
use std::time::Instant;

const ROUNDS: usize = 7;

/// A name, the usual size, and the work at a size.
type Load = (&'static str, u64, fn(u64) -> Outcome<()>);

const LOADS: [Load; 4] = [
    ("queue", 16_384, queue),
    ("graph", 20_000, graph),
    ("message", 16 << 20, message),
    ("profiles", 100_000, profiles),
];

fn builder() -> ClientBuilder {
    Client::builder(Isolate::current_exe()).setup(probe::SETUP)
}

fn task(drill: Drill, count: u64) -> Outcome<Task> {
    Order { drill, count, cpu: None }.task()
}

/// Nothing is dispatched until all wait. Then a third are cancelled, and a third change priority.
fn queue(tasks: u64) -> Outcome<()> {
    let client = builder().manual_dispatch(true).queue_capacity(tasks as usize).start()?;
    let mut random = Rng::with_seed(1);
    let submit = |_| Ok(client.submit(task(Drill::Queries, 0)?.priority(random.i32(..)))?);
    let tickets = (0..tasks).map(submit).collect::<Outcome<Vec<_>>>()?;
    for three in tickets.chunks_exact(3) {
        three[0].cancel();
        three[1].set_priority(random.i32(..));
    }
    tickets.iter().for_each(|ticket| _ = ticket.wait());
    Ok(())
}

/// Its node types are fetched, and it is dumped in both formats.
fn graph(nodes: u64) -> Outcome<()> {
    let folder = tempfile::tempdir()?;
    let fetch = move |_: &Compilation<'_>, event: &Event<'_>| {
        if let Event::Success { graph: Some(graph), .. } = event {
            std::hint::black_box(graph.node_types(NameForm::Simple)).expect("it has them");
        }
    };
    let dumping =
        builder().dump(folder.path(), DumpFormat::Salver).dump(folder.path(), DumpFormat::Bgv);
    let client = dumping.listener(fetch).start()?;
    client.submit(task(Drill::Graph, nodes)?)?.wait()?;
    assert_eq!(client.stats().dumps_lost, 0);
    Ok(())
}

/// A request, a question, an answer and code of this size.
fn message(bytes: u64) -> Outcome<()> {
    let mut task = task(Drill::Mirror, 0)?.compilable(Echo);
    task.request_mut().resize(bytes as usize, 7);
    assert_eq!(builder().start()?.submit(task)?.wait()?.len() as u64, bytes);
    Ok(())
}

/// Each is made, counted in and viewed. They are freed in random order, which leaves the most gaps.
fn profiles(count: u64) -> Outcome<()> {
    let (store, mut layout) = (ProfileStore::new(1 << 30)?, ProfileLayout::new(16));
    layout.record(1, RecordKind::Branch).record(2, RecordKind::TypeCheck);
    let mut all = (0..count).map(|_| store.allocate(&layout)).collect::<Result<Vec<_>, _>>()?;
    for profile in &all {
        profile.record(1).ok_or("no record")?.count_branch(true);
        store.view(profile.id()).ok_or("no view")?;
    }
    Rng::with_seed(1).shuffle(&mut all);
    Ok(())
}

/// Microseconds until `refuse` has given its error.
fn refusal<T, E: Into<Error>>(kind: ErrorKind, refuse: impl FnOnce() -> Result<T, E>) -> f64 {
    let start = Instant::now();
    let refused = refuse();
    let time = start.elapsed();
    assert_eq!(refused.err().map(|error| error.into().kind()), Some(kind));
    time.as_secs_f64() * 1e6
}

fn refusals(rounds: &mut Rounds) -> Outcome<()> {
    let client = builder().manual_dispatch(true).start()?;
    while client.submit(task(Drill::Queries, 0)?).is_ok() {}
    let (one_more, huge) = (task(Drill::Queries, 0)?, Task::new("huge", vec![7; 257 << 20]));
    rounds.add("refuse_task_us", refusal(ErrorKind::QueueFull, || client.submit(one_more)));
    rounds.add("refuse_request_us", refusal(ErrorKind::TooLarge, || client.submit(huge)));
    let (store, layout) = (ProfileStore::new(16 << 20)?, ProfileLayout::new(0));
    let _full: Vec<_> = std::iter::from_fn(|| store.allocate(&layout).ok()).collect();
    rounds.add("refuse_profile_us", refusal(ErrorKind::TooLarge, || store.allocate(&layout)));
    Ok(())
}

/// Prints one load's milliseconds, and the mebibytes by which it raised resident memory at its peak.
pub fn sample(name: &str, size: u64) -> Outcome<()> {
    let (.., work) = LOADS.into_iter().find(|load| load.0 == name).ok_or("no such load")?;
    let (before, start) = (machine::resident("VmRSS")?, Instant::now());
    work(size)?;
    let time = start.elapsed().as_secs_f64() * 1e3;
    println!("[{time},{}]", (machine::resident("VmHWM")? - before) as f64 / f64::from(1 << 20));
    Ok(())
}

pub fn measure() -> Outcome<Report> {
    let mut rounds = Rounds::default();
    for _ in 0..ROUNDS {
        for (name, usual, _) in LOADS {
            let mut factors = [1, 10];
            rounds.shuffle(&mut factors);
            for factor in factors {
                // In a fresh process, so that no size finds memory that another has left warm.
                let sample = Command::new(std::env::current_exe()?)
                    .args(["load", name, &(usual * factor).to_string()])
                    .output()?;
                let (ms, mib) = serde_json::from_slice(&sample.stdout)
                    .map_err(|_| String::from_utf8_lossy(&sample.stderr).into_owned())?;
                rounds.add(&format!("{name}_{factor}x_ms"), ms);
                rounds.add(&format!("{name}_{factor}x_mib"), mib);
            }
        }
        refusals(&mut rounds)?;
    }
    let mut report = rounds.report();
    for (name, ..) in LOADS {
        for (what, unit) in [("time", "ms"), ("memory", "mib")] {
            let [over, under] = [10, 1].map(|factor| format!("{name}_{factor}x_{unit}"));
            report.ratio(&format!("{name}_{what}_10x_over_1x"), &rounds, &over, &under);
        }
    }
    Ok(report)
}
