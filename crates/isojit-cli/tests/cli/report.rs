//! `report`, as far as it needs no browser. The rest is in `tests/browser`.

use crate::Folder;
use serde_json::Value;
use std::path::Path;
use std::process::Command;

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
        ["\"unfinished\"", "after egraph", "is cut off"]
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
fn inputs_may_come_twice_in_parts_and_through_pipes() {
    let folder = Folder::new();
    folder.isojit("run primes.clif --events log --dump d").ends(0, "4 passed, 0 failed");
    folder.isojit("report log d -o plain.html").ends(0, "");
    let log = folder.read("log");
    let lines = Vec::from_iter(log.split_inclusive('\n'));
    folder.write("head", lines[..lines.len() - 3].concat());
    folder.write("tail", lines[lines.len() - 6..].concat());
    let script = "cat d/*.json | \"$0\" report /dev/stdin head <(cat tail) ./head <(cat log) d -o twice.html";
    folder.run(Command::new("bash").args(["-c", script, crate::ISOJIT])).ends(0, "");
    assert!(folder.read("twice.html") == folder.read("plain.html"));
}

#[test]
fn a_bundle_of_0_1_goes_only_to_its_own_compilation() {
    let folder = Folder::new();
    let frozen =
        |name: &str| std::fs::read_to_string(Path::new(crate::compat::FROZEN).join(name)).unwrap();
    folder.write("old", frozen("events.jsonl"));
    // Another run, in which the same task fails in another way.
    folder.write(
        "other",
        frozen("events.jsonl").replace("BwCvhuss", "another").replace("None,X", "Y"),
    );
    std::fs::create_dir(folder.path("undumped")).unwrap();
    folder.write("undumped/retry.log", frozen("bundle/retry.log"));
    std::os::unix::fs::symlink(format!("{}/bundle", crate::compat::FROZEN), folder.path("dumped"))
        .unwrap();
    for bundle in ["dumped", "undumped"] {
        folder.isojit(&format!("report other old {bundle}")).ends(0, "");
        let page = folder.read("report.html");
        let data =
            page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
        let data: Value = serde_json::from_str(data).unwrap();
        let all = data["compilations"].as_array().unwrap();
        let owners = Vec::from_iter(
            all.iter().enumerate().filter(|it| it.1["bundle"].is_array()).map(|it| it.0),
        );
        assert_eq!((all.len(), owners), (8, vec![7]), "{bundle}");
    }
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
