//! isojit, through its public API. Each measurement has a fresh client, as each peer has fresh memory.

use crate::Outcome;
use crate::probe::{self, Drill, Echo, Order};
use isojit::{ClientBuilder, Compilation, Event, EventKind, Interest, Listener, NameForm, Task};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Adds up node counts, so that the benchmark can check that no event was lost.
struct Counter {
    waits: bool,
    nodes: AtomicU64,
}

impl Listener for Counter {
    fn interest(&self) -> Interest {
        let interest = Interest::only(&[EventKind::TierFinished]);
        if self.waits { interest } else { interest.counts_only() }
    }

    fn on_event(&self, _: &Compilation<'_>, event: &Event<'_>) {
        if let Event::TierFinished { graph: Some(graph), .. } = event {
            // Relaxed: one task's events never overlap, and its ticket publishes the sum.
            self.nodes
                .store(self.nodes.load(Ordering::Relaxed) + graph.node_count(), Ordering::Relaxed);
        }
    }
}

fn builder() -> ClientBuilder {
    crate::limited(isojit::Isolate::current_exe()).setup(probe::SETUP)
}

fn run(order: Order, listener: impl Listener + 'static) -> Outcome<Vec<u64>> {
    order.run(&builder().listener(listener).start()?, |task| task.compilable(Echo))
}

fn counter(waits: bool) -> Arc<Counter> {
    Arc::new(Counter { waits, nodes: 0.into() })
}

pub fn event(cpu: usize, waits: bool, count: u64) -> Outcome<f64> {
    let counter = counter(waits);
    let times = run(Order { drill: Drill::Events, count, cpu: Some(cpu) }, counter.clone())?;
    // Relaxed: the task has ended.
    assert_eq!(counter.nodes.load(Ordering::Relaxed), count + count / 10, "events were lost");
    Ok(times[0] as f64 / count as f64)
}

pub fn queries(cpu: usize) -> Outcome<Vec<u64>> {
    run(Order { drill: Drill::Queries, count: 20_000, cpu: Some(cpu) }, counter(true))
}

pub fn spaced_events(
    cpu: usize,
    count: u64,
    spacing: Duration,
    spin: Option<Duration>,
) -> Outcome<Vec<u64>> {
    let client = spin.into_iter().fold(builder(), ClientBuilder::spin).listener(counter(true));
    Order { drill: Drill::SpacedEvents(spacing), count, cpu: Some(cpu) }
        .run(&client.start()?, |task| task)
}

/// From `submit` until `wait` returns, with no listener.
pub fn empty_task(cpu: usize, count: u32) -> Outcome<f64> {
    let client = builder().start()?;
    // This pins the isolate.
    Order { drill: Drill::Queries, count: 0, cpu: Some(cpu) }.run(&client, |task| task)?;
    let run = |count| {
        (0..count)
            .try_for_each(|_| Outcome::Ok(client.submit(Task::new("", ""))?.wait().map(drop)?))
    };
    run(count / 10)?;
    Ok(crate::recovery::nanoseconds(|| run(count))? as f64 / f64::from(count))
}

pub fn lazy_strings(cpu: usize) -> Outcome<Vec<u64>> {
    let times = Arc::new(Mutex::new(Vec::new()));
    let sink = times.clone();
    run(
        Order { drill: Drill::Events, count: 20_000, cpu: Some(cpu) },
        move |_: &Compilation<'_>, event: &Event<'_>| {
            if let Event::TierFinished { graph: Some(graph), .. } = event {
                let start = Instant::now();
                graph.node_types(NameForm::Simple).expect("the probe has node types");
                let time = start.elapsed().as_nanos() as u64;
                sink.lock().expect("nothing panics under the lock").push(time);
            }
        },
    )?;
    Ok(std::mem::take(&mut times.lock().expect("nothing panics under the lock")))
}
