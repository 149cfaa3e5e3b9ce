//! The Chrome trace format, which Perfetto opens: a process a client, and a thread an isolate.

use super::model::Report;
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub fn chrome_trace(report: &Report) -> Value {
    let (mut events, mut rows) = (Vec::new(), BTreeSet::new());
    for compilation in &report.compilations {
        let mut endings = compilation
            .events
            .iter()
            .filter(|event| matches!(event.0.as_str(), "success" | "failure"));
        for attempt in &compilation.attempts {
            let mut details = endings.next().map(|event| event.2.clone()).unwrap_or_default();
            details.extend([
                ("id".into(), compilation.id.into()),
                ("tier".into(), compilation.tier.into()),
            ]);
            let Some(isolate) = attempt.isolate else { continue };
            let (pid, tid) = (compilation.client + 1, isolate.saturating_add(1));
            rows.insert((pid, tid));
            let mut slice = |name: &str, start: u64, end: u64, args: Value| {
                let [ts, dur] =
                    [start, end.saturating_sub(start)].map(|nanoseconds| nanoseconds as f64 / 1e3);
                events.push(json!({"ph": "X", "name": name, "cat": attempt.outcome, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}));
            };
            slice(&compilation.name, attempt.start, attempt.end, details.into());
            if let Some(middle) = attempt.middle {
                slice("frontend", attempt.start, middle, json!({}));
                slice("backend", middle, attempt.end, json!({}));
            }
        }
    }
    for (pid, tid) in rows {
        events.push(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": format!("client {}", report.clients[pid - 1])}}));
        events.push(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": format!("isolate {}", tid - 1)}}));
    }
    json!({"traceEvents": events, "displayTimeUnit": "ms"})
}
