//! A compiler that does nothing but cross the boundary, and times that.

use crate::{Outcome, machine};
use isojit::{
    Client, Compilable, Compilation, CompileError, Compiler, Event, EventKind, Finished, Graph,
    Interest, Job, Listener, NameForm, NodeClass, Refusal, Stage, Supply, Task,
};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

pub const SETUP: &[u8] = b"probe";

#[derive(Serialize, Deserialize)]
pub enum Drill {
    /// Tier events in a row, up to when the listener has heard them all. Gives one time.
    Events,
    /// Gives each query's time.
    Queries,
    /// Tier events, each after so much work. Gives each one's time.
    SpacedEvents(Duration),
    /// One tier event, and then a real fault.
    Segfault,
    /// Dumps a chain of nodes, and shows it to listeners.
    Graph,
    /// Asks the whole request as a question, and the answer is the code.
    Mirror,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub drill: Drill,
    pub count: u64,
    pub cpu: Option<usize>,
}

impl Order {
    pub fn task(&self) -> Outcome<Task> {
        Ok(Task::new("probe", postcard::to_stdvec(self)?))
    }

    /// Runs it, and returns nanoseconds.
    pub fn run(&self, client: &Client, dress: impl FnOnce(Task) -> Task) -> Outcome<Vec<u64>> {
        let code = client.submit(dress(self.task()?))?.wait()?;
        Ok(postcard::from_bytes(&code)?)
    }
}

/// Answers each query with its question.
pub struct Echo;

impl Compilable for Echo {
    fn query(&self, _: &Compilation<'_>, _: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        Ok(question.to_vec())
    }
}

/// Hears tier events without making the compiler wait.
pub struct Posted<F>(pub F);

impl<F: Fn(&Compilation<'_>) + Send + Sync> Listener for Posted<F> {
    fn interest(&self) -> Interest {
        Interest::only(&[EventKind::TierFinished]).counts_only()
    }

    fn on_event(&self, compilation: &Compilation<'_>, _: &Event<'_>) {
        self.0(compilation);
    }
}

pub struct Probe;

struct Nodes(usize);

impl Graph for Nodes {
    fn node_count(&self) -> usize {
        self.0
    }

    fn node_types(&self, _: NameForm, out: &mut Supply<'_>) -> Result<(), CompileError> {
        (0..self.0).for_each(|_| out.push("a node type of 24 bytes."));
        Ok(())
    }
}

impl Compiler for Probe {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        if job.request().is_empty() {
            return job.succeed(&[], None, None);
        }
        let Order { drill, count, cpu } = postcard::from_bytes(job.request())?;
        cpu.into_iter().for_each(machine::pin);
        let events = |job: &mut Job<'_>, count| {
            (0..count).try_for_each(|_| job.tier_finished(Stage::Frontend, Some(&Nodes(1))))
        };
        let times: Result<Vec<u64>, _> = match drill {
            Drill::Events => {
                // Messages keep their order, so an answer shows that all before it was delivered.
                let mut heard =
                    |count| events(job, count).and_then(|()| job.query(0, &[]).map(drop));
                heard(count / 10)?;
                timed(|| heard(count)).map(|time| vec![time])
            }
            Drill::Segfault => events(job, 1).map(|()| {
                // SAFETY: it is not safe, which is the point; nothing runs after it.
                unsafe { std::hint::black_box(8 as *mut u8).write_volatile(1) };
                Vec::new()
            }),
            Drill::Graph => {
                job.dump("a chain", |graph| {
                    let class = graph
                        .class(NodeClass::new("Link", "probe.Link").input("previous", "Value"));
                    for id in 0..count as u32 {
                        graph
                            .node(id, class)
                            .property("label", id.to_string())
                            .edge("previous", id / 2);
                    }
                });
                return job.succeed(&[], Some(&Nodes(count as usize)), None);
            }
            Drill::Mirror => {
                let answer = job.query(0, job.request())?;
                return job.succeed(&answer, None, None);
            }
            Drill::Queries => {
                (0..count).map(|_| timed(|| job.query(0, &[7; 16]).map(drop))).collect()
            }
            Drill::SpacedEvents(spacing) => spaced(count, spacing, || events(job, 1)),
        };
        job.succeed(&postcard::to_stdvec(&times?)?, None, None)
    }
}

/// Times `count` calls, and keeps the CPU busy for `spacing` before each.
pub fn spaced<E>(
    count: u64,
    spacing: Duration,
    mut call: impl FnMut() -> Result<(), E>,
) -> Result<Vec<u64>, E> {
    let time = |_| {
        let start = Instant::now();
        while start.elapsed() < spacing {}
        timed(&mut call)
    };
    (0..count).map(time).collect()
}

fn timed<E>(work: impl FnOnce() -> Result<(), E>) -> Result<u64, E> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_nanos() as u64)
}
