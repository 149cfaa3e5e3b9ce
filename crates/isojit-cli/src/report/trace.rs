//! The Chrome trace format, which Perfetto opens: a process a client, and a thread an isolate.

use super::model::{Client, Report};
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
            // The cache has a thread of its own.
            let (pid, tid) =
                (compilation.client + 1, attempt.isolate.map_or(0, |it| it.saturating_add(1)));
            rows.insert((pid, tid));
            let mut slice = |name: &str, start: u64, end: u64, args: Value| {
                let [ts, dur] =
                    [start, end.saturating_sub(start)].map(|nanoseconds| nanoseconds as f64 / 1e3);
                events.push(json!({"ph": "X", "name": name, "cat": attempt.outcome, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}));
            };
            slice(&compilation.name, attempt.start, attempt.end, details.into());
            // Dumps are spread over the attempt, and shown together at its end.
            let (middle, dumped) = (attempt.start + attempt.front, attempt.end - attempt.dump);
            let parts = [
                ("frontend", attempt.start, middle),
                ("backend", middle, middle + attempt.back),
                ("dumps", dumped, attempt.end),
            ];
            for (name, start, end) in parts.into_iter().filter(|part| part.1 < part.2) {
                slice(name, start, end, json!({}));
            }
        }
    }
    for (pid, tid) in rows {
        let Client { ecid, host, .. } = &report.clients[pid - 1];
        let client =
            host.as_ref().map_or(format!("client {ecid}"), |(name, pid)| format!("{name}:{pid}"));
        let thread = tid.checked_sub(1).map_or("cache".into(), |index| format!("isolate {index}"));
        events
            .push(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": client}}));
        events.push(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": thread}}));
    }
    json!({"traceEvents": events, "displayTimeUnit": "ms"})
}
