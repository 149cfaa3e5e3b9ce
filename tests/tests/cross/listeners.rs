//! The built-in listeners.

use crate::process;
use isojit::{EventKind, EventLog, StatisticsListener, Task, TraceListener};
use isojit_tests::{Rig, failure, text};
use serde_json::{Value, json};
use std::sync::Arc;

#[test]
fn the_trace_is_aligned_and_escaped() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rig = Rig::start(process().listener(TraceListener::new(file.reopen().unwrap())));
    text(&rig.submit(Task::new("fib", "frontend 14; backend 12").tier(2)).unwrap());
    failure(&rig.submit(Task::new("a\x1b[2J\nb", "permanent too\nbig")).unwrap());
    let printed = std::fs::read_to_string(file.path()).unwrap();
    let [done, failed] = printed.lines().collect::<Vec<_>>()[..] else { panic!("{printed}") };
    assert!(
        done.starts_with("opt done ") && done.ends_with("|Nodes    14/   12|CodeSize     64"),
        "{done}"
    );
    assert!(failed.starts_with("opt failed ") && failed.contains(r"a\u{1b}[2J\nb"), "{failed}");
    assert!(failed.ends_with(r"|Nodes     -/    -|Reason permanent bailout: too\nbig"), "{failed}");
    assert_eq!(done.find("|Tier"), failed.find("|Tier"));
}

#[test]
fn the_event_log_has_each_events_keys_and_omits_what_is_absent() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rig = Rig::start(process().listener(EventLog::create(file.path()).unwrap()));
    let pid: u32 =
        text(&rig.submit(Task::new("\"a\"\n", "phase p; frontend 3; backend; pid")).unwrap())
            .parse()
            .unwrap();
    let broken = rig.submit(Task::new("\"a\"\n", "error broken")).unwrap();
    failure(&broken);
    let pid = if crate::IS_REMOTE { rig.history.await_event(&broken, "started") } else { pid };
    let particular = |line: &str| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        let mut take = |key| line.as_object_mut().unwrap().remove(key).unwrap();
        assert_eq!(
            (take("name"), take("tier"), take("attempt")),
            (json!("\"a\"\n"), json!(1), json!(1))
        );
        assert!(take("id").is_u64() && take("time_ns").as_u64() > Some(1 << 60));
        assert_eq!(take("ecid").as_str().unwrap().len(), 8);
        let waited = line.as_object_mut().unwrap().remove("waited_ns");
        assert_eq!(waited.is_some_and(|waited| waited.is_u64()), line["event"] == "started");
        line
    };
    let lines: Vec<_> =
        std::fs::read_to_string(file.path()).unwrap().lines().map(particular).collect();
    let (queued, started) = (
        json!({"event": "queued", "queue_length": 1}),
        json!({"event": "started", "isolate": 0, "pid": pid}),
    );
    let expected = json!([
        queued, started,
        {"event": "tier_finished", "stage": "frontend", "node_count": 3},
        {"event": "tier_finished", "stage": "backend"},
        {"event": "success", "node_count": 0, "target_code_size": 64, "infopoints_count": 2, "marks_count": 0},
        queued, started,
        {"event": "failure", "kind": "error", "reason": "broken", "bailout": false, "permanent": false,
         "will_retry": false, "stack_trace": "at one\nat two\n"},
    ]);
    assert_eq!(json!(lines), expected);
}

#[test]
fn a_log_that_cannot_be_written_costs_no_compilation() {
    let log = Arc::new(EventLog::create("/dev/full").unwrap());
    assert_eq!(Rig::start(process().listener(log.clone())).run("emit ok"), "ok");
    assert!(log.check().unwrap_err().to_string().contains("No space"));
}

#[test]
fn statistics_sum_up_by_tier_and_skip_what_is_absent() {
    let statistics = Arc::new(StatisticsListener::detailed());
    let rig = Rig::start(process().listener(statistics.clone()));
    for (name, script) in [
        ("small", "frontend 1"),
        ("big", "frontend 4"),
        ("blind", "frontend; bare"),
        ("no", "bailout busy"),
    ] {
        let _ = rig.submit(Task::new(name, script).tier(3)).unwrap().wait();
    }
    assert_eq!(
        [EventKind::Success, EventKind::Failure].map(|event| statistics.count(event)),
        [3, 1]
    );
    let rows: Vec<_> = statistics
        .to_string()
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for row in [
        "frontend_nodes 2 5 1 2.5 4 big",
        "target_code_size 2 128 64 64.0 64 small",
        "1 busy",
        "2 Node0",
        "1 Node3",
        "2 safepoint",
    ] {
        assert!(rows.iter().any(|shown| shown == row), "no {row:?} in {rows:#?}");
    }
    assert!(!rows.iter().any(|row| row.contains("total_frame_size")));
}
