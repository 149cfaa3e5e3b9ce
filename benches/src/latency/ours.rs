//! isojit, through its public API. Each measurement has a fresh client, as each peer has fresh memory.

use crate::Outcome;
use crate::probe::{self, Drill, Echo, Order};
use isojit::{Compilation, Event, EventKind, Interest, Listener, NameForm};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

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

fn run(order: Order, listener: impl Listener + 'static) -> Outcome<Vec<u64>> {
    let client = crate::limited(isojit::Isolate::current_exe())
        .setup(probe::SETUP)
        .listener(listener)
        .start()?;
    order.run(&client, |task| task.compilable(Echo))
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

pub fn events_when_asleep(cpu: usize) -> Outcome<Vec<u64>> {
    run(Order { drill: Drill::EventsAfterPause, count: 100, cpu: Some(cpu) }, counter(true))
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
