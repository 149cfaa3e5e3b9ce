//! `report`, as far as it needs no browser. The rest is in `tests/browser`.

use crate::Folder;
use serde_json::Value;

#[test]
fn a_cut_off_input_is_read_up_to_its_last_whole_line() {
    let folder = Folder::new();
    folder.isojit("run fib.clif --events log --dump d").ends(0, "3 passed, 0 failed");
    let dump =
        std::fs::read_to_string(&isojit_tests::files_in(&folder.path("d"), "json")[0]).unwrap();
    let log = format!("\u{feff}{}", folder.read("log").replace('\n', "\r\n\r\n"));
    folder.write("log", &log[..log.len() - 30]);
    folder.write("dump", &dump[..dump.len() - 200]);
    let ran = folder.isojit("report log dump -o r.html");
    assert_eq!((ran.status, ran.err.matches("is cut off").count()), (0, 2), "{}", ran.err);
    assert!(
        ["\"unfinished\"}", "after egraph", "is cut off"]
            .iter()
            .all(|part| folder.read("r.html").contains(part))
    );

    folder.write("bad", log.replacen("\"tier\"", "tier", 1));
    folder.write("quoted", log.replacen("\"id\":1,", "\"id\":\"1\",", 1));
    for (words, cause) in [
        ("quoted", "quoted:1: an event needs whole numbers"),
        ("bad", "bad:1: not a JSON object"),
        ("fib.clif", "fib.clif:1:"),
        ("x.bgv", "not BGV"),
        ("log -o log", "is an input"),
    ] {
        let ran = folder.isojit(&format!("report {words}"));
        assert!(ran.status == 2 && ran.err.contains(cause), "{}", ran.err);
    }
}

#[test]
fn a_large_graph_is_listed_and_the_report_says_so() {
    let folder = Folder::new();
    let body: String = (1..500).map(|n| format!("v{n} = imul v{0}, v{0}\n", n - 1)).collect();
    folder.write(
        "a.clif",
        format!("function %f(i64) -> i64 {{\nblock0(v0: i64):\n{body}return v499\n}}"),
    );
    folder.isojit("compile -q a.clif --report r.html").ends(0, "1 compiled, 0 failed");
    assert!(
        folder
            .read("r.html")
            .contains("not drawn, having over 400 nodes or ten times as many edges: 4")
    );
}

#[test]
fn a_trace_has_a_slice_an_attempt_on_its_isolates_thread() {
    let folder = Folder::new();
    folder
        .isojit("run fib.clif --events log --diagnostics b --crash-at %fib:segv:once")
        .ends(0, "3 passed, 0 failed");
    folder.isojit("report log --format trace -o t.json").ends(0, "");
    let trace: Value = serde_json::from_str(&folder.read("t.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let attempts: Vec<_> = events.iter().filter(|event| event["name"] == "%fib").collect();
    assert!(attempts.iter().map(|slice| &slice["cat"]).eq(["crashed", "success"].iter()));
    assert!(
        attempts.iter().all(|slice| slice["ph"] == "X"
            && slice["dur"].as_f64() > Some(0.0)
            && slice["tid"] == 1)
    );
    assert!(events.iter().any(|event| event["ph"] == "M" && event["args"]["name"] == "isolate 0"));
}
