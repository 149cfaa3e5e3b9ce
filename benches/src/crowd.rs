//! Whether spinning does harm when there are more runnable threads than cores.

use crate::Outcome;
use crate::corpus::{self, CHUNK, Contender, Hears};
use crate::probe::{self, Drill, Echo, Order};
use crate::rounds::{Report, Rounds};
use isojit::{Client, ClientBuilder, Compilation, Event};
use isojit_cranelift::Target;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Beside busy threads, one round says more of where the scheduler put it than of spinning.
const ROUNDS: usize = 40;
/// A name, the isolates, and the threads that compute beside them.
const CROWDS: [(&str, usize, usize); 4] =
    [("eight", 8, 0), ("eight_busy", 8, 2), ("one_busy", 1, 2), ("one_half_busy", 1, 1)];

fn with_neighbours<T>(neighbours: usize, work: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..neighbours {
            // Relaxed, here and below: it guards no data.
            scope.spawn(|| while !std::hint::black_box(&done).load(Ordering::Relaxed) {});
        }
        let result = work();
        done.store(true, Ordering::Relaxed);
        result
    })
}

/// Tasks that do nothing but wait for the client, which is where spinning counts most.
fn chatter(client: &Client) -> Outcome<()> {
    let order = Order { drill: Drill::Queries, count: 50, cpu: None };
    let submit = |_| Ok(client.submit(order.task()?.compilable(Echo))?);
    let tickets = (0..CHUNK).map(submit).collect::<Outcome<Vec<_>>>()?;
    tickets.iter().try_for_each(|ticket| Ok(ticket.wait().map(drop)?))
}

/// Tasks that work for a while between events, which is where a dispatcher spins longest.
fn spaced(client: &Client) -> Outcome<()> {
    let drill = Drill::SpacedEvents(Duration::from_micros(200));
    let order = Order { drill, count: 10, cpu: None };
    let listener = |_: &Compilation<'_>, _: &Event<'_>| {};
    (0..20).try_for_each(|_| order.run(client, |task| task.listener(listener)).map(drop))
}

pub fn measure(path: &Path) -> Outcome<Report> {
    let (functions, target) = (corpus::read(path)?, Target::new(&*corpus::isa()?));
    let (mut rounds, mut names) = (Rounds::default(), std::collections::BTreeSet::new());
    for (crowd, isolates, neighbours) in CROWDS {
        let mut sides = Vec::new();
        for side in ["spinning", "sleeping"] {
            let options = |builder: ClientBuilder| match side {
                "spinning" => builder.isolates(isolates),
                _ => builder.isolates(isolates).spin(Duration::ZERO),
            };
            let contenders = [
                Contender::new("counts", Hears::Counts, CHUNK, options)?,
                Contender::new("details", Hears::Details, CHUNK, options)?,
                Contender::new("one_at_a_time", Hears::Counts, 1, options)?,
                Contender::new("one_at_a_time_details", Hears::Details, 1, options)?,
            ];
            sides.push((
                side,
                contenders,
                options(crate::limited(isojit::Isolate::current_exe()).setup(probe::SETUP))
                    .start()?,
            ));
        }
        with_neighbours(neighbours, || {
            for chunk in functions.chunks(CHUNK / 2).cycle().take(ROUNDS) {
                let mut loads = [0, 1, 2, 3, 4, 5];
                rounds.shuffle(&mut loads);
                for load in loads {
                    rounds.shuffle(&mut sides);
                    for (side, contenders, probe) in &sides {
                        let start = Instant::now();
                        let load = match contenders.get(load) {
                            Some(it) => it.compile(&target, chunk, drop).map(|()| it.name)?,
                            None if load == 4 => spaced(probe).map(|()| "spaced")?,
                            None => chatter(probe).map(|()| "chatter")?,
                        };
                        let name = format!("{crowd}_{load}");
                        rounds
                            .add(&format!("{name}_{side}_ms"), start.elapsed().as_secs_f64() * 1e3);
                        names.insert(name);
                    }
                }
            }
            Outcome::Ok(())
        })?;
    }
    let (mut report, mut worst) = (rounds.report(), 0f64);
    for name in names {
        let [key, over, under] = ["spinning_over_sleeping", "spinning_ms", "sleeping_ms"]
            .map(|what| format!("{name}_{what}"));
        worst = worst.max(report.ratio(&key, &rounds, &over, &under));
    }
    report.figure("worst_spinning_over_sleeping", worst);
    Ok(report)
}
