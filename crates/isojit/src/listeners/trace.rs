//! One line a finished compilation.

use super::lines::Lines;
use crate::{Compilation, Event, EventKind, Figure, Interest, Listener, Stage};
use isojit_channel::linux::fork_lock::ForkLock;
use isojit_dump::Escaped;
use std::collections::HashMap;
use std::io::Write;
use std::time::Duration;

/// Prints one aligned line a finished attempt: the time in all and in each stage, the nodes after
/// each stage, and the code size or the reason. What a compiler does not report shows as `-`. A line from
/// the cache ends with `|Cached`.
///
/// ```text
/// opt done   id=1     %fib                     |Tier 2|Time    0.31(   0.12+0.19   )ms|Nodes    14/   12|CodeSize     71
/// ```
pub struct TraceListener {
    lines: Lines,
    stages: ForkLock<HashMap<u64, Stages>>,
}

#[derive(Default)]
struct Stages {
    frontend_time: Option<Duration>,
    frontend_nodes: Option<u64>,
    backend_nodes: Option<u64>,
}

impl TraceListener {
    /// Prints to `out`.
    pub fn new(out: impl Write + Send + 'static) -> Self {
        Self { lines: Lines::new(out), stages: ForkLock::default() }
    }

    /// Prints to standard error.
    pub fn stderr() -> Self {
        Self::new(std::io::stderr())
    }

    fn print(&self, compilation: &Compilation<'_>, verb: &str, ending: &str) {
        let stages = self.stages.lock().remove(&compilation.id()).unwrap_or_default();
        let total = compilation.compile_time();
        let milliseconds = |time: Option<Duration>| {
            time.map_or("-".into(), |time| format!("{:.2}", time.as_secs_f64() * 1e3))
        };
        let line = format!(
            "opt {verb:<6} id={:<5} {:<24} |Tier {}|Time {:>7}({:>7}+{:<7})ms|Nodes {:>5}/{:>5}|{ending}{}\n",
            compilation.id(),
            Escaped(compilation.name()),
            compilation.tier(),
            milliseconds(Some(total)),
            milliseconds(stages.frontend_time),
            milliseconds(stages.frontend_time.map(|frontend| total.saturating_sub(frontend))),
            count(stages.frontend_nodes),
            count(stages.backend_nodes),
            if compilation.is_cached() { "|Cached" } else { "" },
        );
        self.lines.write(line.as_bytes());
    }
}

fn count(value: Option<u64>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

impl Listener for TraceListener {
    fn interest(&self) -> Interest {
        Interest::only(&[EventKind::TierFinished, EventKind::Success, EventKind::Failure])
            .counts_only()
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        match *event {
            Event::TierFinished { stage, graph } => {
                let mut all = self.stages.lock();
                let (stages, nodes) = (
                    all.entry(compilation.id()).or_default(),
                    graph.map(|graph| graph.node_count()),
                );
                match stage {
                    Stage::Frontend => {
                        (stages.frontend_time, stages.frontend_nodes) =
                            (Some(compilation.compile_time()), nodes)
                    }
                    Stage::Backend => stages.backend_nodes = nodes,
                }
            }
            Event::Success { result, .. } => {
                let size = result.and_then(|result| result.data().get(Figure::TargetCodeSize));
                self.print(compilation, "done", &format!("CodeSize {:>6}", count(size)));
            }
            Event::Failure { failure, .. } => {
                self.print(
                    compilation,
                    "failed",
                    &format!("Reason {}", Escaped(&failure.to_string())),
                );
            }
            _ => {}
        }
    }
}
