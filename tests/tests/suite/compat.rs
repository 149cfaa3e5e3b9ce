//! What was written against a release, or stored by it, against today's code. `tests/compat` has a
//! folder for each release, whose files never change.

use crate::suite::c_abi::{Program, succeeds};
use isojit_cache::{Outcome, Place, Record, Store, Subject};
use isojit_tests::{decode, open_dump};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

const COMPAT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/compat");
const CLIENT: &str = env!("CARGO_BIN_EXE_client-0-1");
pub const PEER: &str = env!("CARGO_BIN_EXE_peer-0-1");
const SECOND_CLIENT: &str = env!("CARGO_BIN_EXE_client-0-2");
const THIRD_CLIENT: &str = env!("CARGO_BIN_EXE_client-0-3");
const RELEASES: [&str; 3] = ["0.1", "0.2", "0.3"];

fn frozen(release: &str, name: &str) -> String {
    format!("{COMPAT}/{release}/{name}")
}

fn run(program: &str, arguments: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    succeeds(Command::new(program).args(arguments).current_dir(&folder));
    folder
}

#[test]
fn the_released_files_are_unchanged() {
    for release in RELEASES {
        let list = format!("../{release}.sha256");
        succeeds(
            Command::new("sha256sum").args(["--check", &list]).current_dir(frozen(release, "")),
        );
    }
}

/// Each object of a file of JSON lines has the keys that it had, with the same values or at least with some.
fn keeps_every_field(then: &str, now: &Path, compares: impl Fn(&str) -> bool) {
    let read = |path: &Path| -> Vec<Value> {
        let text = std::fs::read_to_string(path).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let (then, now) = (read(then.as_ref()), read(now));
    assert_eq!(then.len(), now.len());
    for (then, now) in then.iter().zip(now) {
        for (key, value) in then.as_object().unwrap() {
            let has_some = now.get(key).is_some_and(|it| !it.is_null() || key == "last_failure");
            let is_kept = now.get(key) == Some(value) || !compares(key) && has_some;
            assert!(is_kept, "{key}: {then} is now {now}");
        }
    }
}

#[test]
fn the_rust_clients_work_and_their_logs_keep_every_field() {
    let varying = ["time_ns", "waited_ns", "ecid", "pid"];
    let folder = run(CLIENT, &[]);
    let log = folder.path().join("events.jsonl");
    keeps_every_field(&frozen("0.1", "events.jsonl"), &log, |key| !varying.contains(&key));

    let is_fixed = |key: &str| {
        !varying.contains(&key)
            && !["host", "host_pid", "reason", "stack_trace", "phases"].contains(&key)
    };
    let folder = run(SECOND_CLIENT, &[]);
    keeps_every_field(
        &frozen("0.2", "events.jsonl"),
        &folder.path().join("events.jsonl"),
        is_fixed,
    );
    for release in ["0.2", "0.3"] {
        let status = folder.path().join("pool.json");
        keeps_every_field(&frozen(release, "pool.json"), &status, |key| key == "capacity");
    }
}

#[test]
fn a_log_of_tasks_with_inputs_keeps_every_field() {
    let folder = run(THIRD_CLIENT, &[]);
    let is_fixed = |key: &str| ["event", "id", "name", "attempt", "kind", "reason"].contains(&key);
    keeps_every_field(
        &frozen("0.3", "events.jsonl"),
        &folder.path().join("events.jsonl"),
        is_fixed,
    );
}

#[test]
fn the_c_clients_work_with_their_own_headers() {
    for release in RELEASES {
        Program::build(&[&format!("../compat/{release}/client")]).run(&[]);
    }
}

/// The record and the code of a release's one cache entry.
fn cache_entry(release: &str) -> (Record, Vec<u8>) {
    // Its key is that of one CPU, so a client cannot be made to hit it.
    let (stored, folder) = (frozen(release, "cache"), tempfile::tempdir().unwrap());
    succeeds(Command::new("cp").args(["-r", &stored]).arg(folder.path()));
    succeeds(Command::new("chmod").args(["-R", "go-w"]).arg(folder.path()));
    let folder = folder.path().join("cache");
    let cache = isojit::Cache::new(&folder);
    assert!(cache.usage().unwrap().entries == 1 && cache.verify().unwrap().is_empty());

    let name = std::fs::read_dir(&folder).unwrap().next().unwrap().unwrap().file_name();
    let byte = |at| u8::from_str_radix(&name.to_str().unwrap()[2 * at..][..2], 16).unwrap();
    let place = Place { key: std::array::from_fn(byte), slot: 0 };
    let mut entry = Store::open(&folder).unwrap().read(place, false).unwrap().unwrap();
    let mut code = Vec::new();
    entry.copy_code(&mut code).unwrap();
    (entry.record, code)
}

#[test]
fn a_cache_entry_with_reads_opens_whole() {
    let (Record { reads, outcome, .. }, code) = cache_entry("0.3");
    assert_eq!(code, b"1");
    assert_eq!(outcome, Outcome::Code { nodes: Some(1), figures: None, in_file: false });
    let subjects: Vec<_> = reads.into_iter().map(|read| read.subject).collect();
    let included = Subject::File(b"/missing/included".into());
    assert_eq!(subjects, [Subject::Location, included, Subject::Command]);
}

#[test]
fn the_first_cache_entry_opens_whole() {
    let (Record { queries, stages, warnings, .. }, code) = cache_entry("0.2");
    assert_eq!(
        (&code[..], stages, warnings),
        (&b"CODE"[..], vec![(2, None)], vec!["unused".into()])
    );
    assert_eq!((queries.len(), queries[0].kind, &queries[0].question[..]), (1, 1, &b"code"[..]));
    assert_eq!(
        Some(queries[0].answer),
        isojit_cache::hash_reply(isojit_protocol::down::ANSWER, b"CODE")
    );
}

#[test]
fn the_header_has_only_grown() {
    RELEASES.iter().for_each(|release| has_only_grown(&frozen(release, "isojit.h")));
}

fn has_only_grown(header: &str) {
    // Without comments and white space, a declaration or a struct's fields so far must stand as they did.
    let read = |path: &str| -> String {
        let text = std::fs::read_to_string(path).unwrap();
        let lines = text.lines().skip_while(|line| !line.starts_with('#')).map(str::trim);
        let code = lines.filter(|line| !line.starts_with("//"));
        code.map(|line| line.replace(' ', "") + if line.starts_with('#') { "\n" } else { "" })
            .collect()
    };
    let now = read(concat!(env!("CARGO_MANIFEST_DIR"), "/../ffi/include/isojit.h"));
    let (then, mut depth) = (read(header).replace("extern\"C\"{", ""), 0);
    let ends_a_piece = |character| {
        depth += i32::from(character == '{');
        character == '}' && std::mem::take(&mut depth) >= 0
            || depth == 0 && ";\n".contains(character)
    };
    let pieces: Vec<_> = then.split_inclusive(ends_a_piece).collect();
    assert!(pieces.len() > 300);
    for piece in pieces {
        let may_grow = piece.contains("{uint32_tstruct_size;");
        assert!(
            now.contains(if may_grow { piece.trim_end_matches('}') } else { piece }),
            "{piece}"
        );
    }
}

#[test]
fn the_bundle_replays_and_its_graph_is_still_written_alike() {
    run(CLIENT, &["--replay", &frozen("0.1", "bundle")]);
    let folder = run(CLIENT, &[]);
    let graphs = |bundle: &Path| {
        let textual = decode::salver(open_dump(bundle, "json"));
        textual.chain(decode::bgv(open_dump(bundle, "bgv"))).collect::<Vec<_>>()
    };
    let then = graphs(frozen("0.1", "bundle").as_ref());
    let today = folder.path().join("bundles/4-bad");
    assert_eq!((then.len(), &then), (2, &graphs(&today)));
}

#[test]
fn the_bundle_of_a_crash_replays() {
    run(SECOND_CLIENT, &["--replay", &frozen("0.2", "bundle")]);
}

#[test]
fn the_bundle_of_a_task_with_inputs_replays() {
    run(THIRD_CLIENT, &["--replay", &frozen("0.3", "bundle")]);
}
