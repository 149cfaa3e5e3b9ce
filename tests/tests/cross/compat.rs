//! What was written against a release, or stored by it, against today's code. `tests/compat` has a
//! folder for each release, whose files never change.

use crate::c_abi::{Program, succeeds};
use isojit_tests::{decode, open_dump};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/compat/0.1");
const CLIENT: &str = env!("CARGO_BIN_EXE_client-0-1");
pub const PEER: &str = env!("CARGO_BIN_EXE_peer-0-1");

fn frozen(name: &str) -> String {
    format!("{FROZEN}/{name}")
}

fn run(program: &str, arguments: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    succeeds(Command::new(program).args(arguments).current_dir(&folder));
    folder
}

#[test]
fn the_released_files_are_unchanged() {
    succeeds(Command::new("sha256sum").args(["--check", "../0.1.sha256"]).current_dir(FROZEN));
}

#[test]
fn the_rust_client_works_and_its_log_keeps_every_field() {
    let folder = run(CLIENT, &[]);
    let read = |path: &Path| -> Vec<Value> {
        let text = std::fs::read_to_string(path.join("events.jsonl")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let (then, now) = (read(FROZEN.as_ref()), read(folder.path()));
    assert_eq!(then.len(), now.len());
    for (then, now) in then.iter().zip(now) {
        for (key, value) in then.as_object().unwrap() {
            let varies = ["time_ns", "waited_ns", "ecid", "pid"].contains(&key.as_str());
            assert!(
                now[key] == *value || varies && !now[key].is_null(),
                "{key}: {then} is now {now}"
            );
        }
    }
}

#[test]
fn the_c_client_works_with_its_own_header() {
    Program::build(&["../compat/0.1/client"]).run(&[]);
}

#[test]
fn the_header_has_only_grown() {
    // Without comments and white space, a declaration or a struct's fields so far must stand as they did.
    let read = |path: &str| -> String {
        let text = std::fs::read_to_string(path).unwrap();
        let lines = text.lines().skip_while(|line| !line.starts_with('#')).map(str::trim);
        let code = lines.filter(|line| !line.starts_with("//"));
        code.map(|line| line.replace(' ', "") + if line.starts_with('#') { "\n" } else { "" })
            .collect()
    };
    let now = read(concat!(env!("CARGO_MANIFEST_DIR"), "/../ffi/include/isojit.h"));
    let (then, mut depth) = (read(&frozen("isojit.h")).replace("extern\"C\"{", ""), 0);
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
fn a_released_isolate_works_with_this_client() {
    run(CLIENT, &["--isolate", PEER, &frozen("exchange.txt")]);
}

#[test]
fn a_released_client_works_with_this_isolate() {
    run(PEER, &[&frozen("exchange.txt"), CLIENT]);
}

#[test]
fn the_bundle_replays_and_its_graph_is_still_written_alike() {
    run(CLIENT, &["--replay", &frozen("bundle")]);
    let folder = run(CLIENT, &[]);
    let graphs = |bundle: &Path| {
        let textual = decode::salver(open_dump(bundle, "json"));
        textual.chain(decode::bgv(open_dump(bundle, "bgv"))).collect::<Vec<_>>()
    };
    let then = graphs(frozen("bundle").as_ref());
    let today = folder.path().join("bundles/4-bad");
    assert_eq!((then.len(), &then), (2, &graphs(&today)));
}
