//! The built-in listeners.

use crate::suite::{Compilers, process};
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
    let pid =
        if crate::suite::IS_REMOTE { rig.history.await_event(&broken, "started") } else { pid };
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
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
        if line["event"] == "queued" {
            let mut take = |key| line.as_object_mut().unwrap().remove(key).unwrap();
            assert_eq!(
                (take("host"), take("host_pid")),
                (json!(host.trim()), json!(std::process::id()))
            );
        } else if let Some(time) = line.pointer_mut("/phases/0/1") {
            assert!(time.take().is_u64());
        }
        line
    };
    let lines: Vec<_> =
        std::fs::read_to_string(file.path()).unwrap().lines().map(particular).collect();
    let (queued, mut started) = (
        json!({"event": "queued", "queue_length": 1}),
        json!({"event": "started", "isolate": 0, "pid": pid}),
    );
    match crate::suite::COMPILERS {
        Compilers::Own => {}
        Compilers::Pooled => started["via"] = "pool".into(),
        Compilers::Remote => started["via"] = "cluster".into(),
    }
    let expected = json!([
        queued, started,
        {"event": "tier_finished", "stage": "frontend", "node_count": 3},
        {"event": "tier_finished", "stage": "backend"},
        {"event": "success", "node_count": 0, "target_code_size": 64, "infopoints_count": 2, "marks_count": 0,
         "phases": [["p", null, 1]]},
        queued, started,
        {"event": "failure", "kind": "error", "reason": "broken", "bailout": false, "permanent": false,
         "will_retry": false, "stack_trace": "at one\nat two\n"},
    ]);
    assert_eq!(json!(lines), expected);
}

#[test]
fn the_log_sums_phases_up_and_keeps_dumps_out_of_them() {
    let folder = tempfile::tempdir().unwrap();
    let log = EventLog::create(folder.path().join("log")).unwrap();
    let rig = Rig::start(process().listener(log).dump(folder.path(), isojit::DumpFormat::Salver));
    rig.run("phase a; burn-ms 20; phase b; dump-for-ms 50; phase a; backend; burn-ms 30");
    rig.run("many-phases");
    let log = std::fs::read_to_string(folder.path().join("log")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let phases = |line: &Value| {
        serde_json::from_value::<Vec<(String, u64, u64)>>(line["phases"].clone()).unwrap()
    };
    let [_, started, _, success, _, _, many] = &lines[..] else { panic!("{log}") };
    let number = |line: &Value, key| line[key].as_u64().unwrap();
    let (whole, dump) =
        (number(success, "time_ns") - number(started, "time_ns"), number(success, "dump_ns"));
    let [(a, in_a, 2), (b, in_b, 1)] = &phases(success)[..] else { panic!("{success}") };
    // The work is by the clock of the CPU, so these hold at any speed.
    assert!(a == "a" && b == "b" && *in_a >= 19_000_000 && dump >= 49_000_000, "{success}");
    assert!(in_a + in_b + dump + 29_000_000 <= whole, "{success} of {whole}");
    let many = phases(many);
    assert_eq!((many.len(), many.iter().map(|it| it.2).sum::<u64>()), (251, 30_000));
    assert!(many[250].0 == "(others)" && log.len() < 10_000);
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
