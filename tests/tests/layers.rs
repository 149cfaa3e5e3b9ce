//! Imports run one way: from each folder only to those below it, and in no circle between files. Each part
//! is also kept from what it must not know. `docs/architecture.md` has the map.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The names and the code of a folder's files, without `mod.rs`.
fn files(folder: &str) -> BTreeMap<String, String> {
    let paths =
        std::fs::read_dir(Path::new(WORKSPACE).join(folder)).unwrap().map(|it| it.unwrap().path());
    let paths = paths.filter(|path| path.is_file());
    let read = |path: std::path::PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let code: Vec<_> =
            text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        (path.file_stem().unwrap().to_str().unwrap().to_owned(), code.join("\n"))
    };
    let mut files: BTreeMap<_, _> = paths.map(read).collect();
    files.remove("mod");
    assert!(!files.is_empty());
    files
}

/// The words that follow `prefix`, one by one or in braces.
fn named_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let names = |rest: &'a str| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(str::trim).collect(),
        None => vec![rest.split(|character| !is_in_word(character)).next().unwrap()],
    };
    code.split(prefix).skip(1).flat_map(names).collect()
}

/// `folders` are in `root`, highest first, and `prefix` is the path by which they name each other.
fn check_folders(root: &str, prefix: &str, folders: &[&str]) {
    for (level, folder) in folders.iter().enumerate() {
        for (file, code) in files(&format!("{root}/{folder}")) {
            assert!(!code.contains("super::super::"), "{folder}/{file} hides an import");
            for name in named_after(&code, prefix).into_iter().filter(|it| it != folder) {
                assert!(folders[level + 1..].contains(&name), "{folder}/{file} imports {name}");
            }
        }
    }
}

/// Takes away files that import nothing that is left, until none is. `allowed` imports do not count.
fn check_files(folder: &str, allowed: &[(&str, &str)]) {
    let mut left = files(folder);
    while !left.is_empty() {
        let is_free = |(file, code): &(&String, &String)| {
            let mut imports = named_after(code, "super::").into_iter();
            imports.all(|name| !left.contains_key(name) || allowed.contains(&(file, name)))
        };
        let free = left.iter().find(is_free).map(|(file, _)| file.clone());
        left.remove(
            &free.unwrap_or_else(|| panic!("a circle in {folder}, among {:?}", left.keys())),
        );
    }
}

const CLIENT: &str = "crates/isojit/src/client";

#[test]
fn the_client() {
    let folders = ["api", "cache", "dispatch", "source", "supervise", "state", "schedule", "model"];
    check_folders(CLIENT, "crate::client::", &folders);
    check_folders(CLIENT, "crate::client::", &[&["source/pool"], &folders[3..]].concat());
    // The crate's root exports the API, which would be a way round.
    let api = ["Client", "ClientBuilder", "ClientStats", "Isolate", "Replay", "Shutdown", "Ticket"];
    // `Client::builder` gives a builder, which gives a client. A seam's methods are given the state that holds it.
    let circles = [
        ("client", "builder"),
        ("source", "shared"),
        ("source", "isolate"),
        ("front_stage", "shared"),
    ];
    for folder in folders.into_iter().chain(["source/pool"]) {
        check_files(&format!("{CLIENT}/{folder}"), &circles);
        for (file, code) in files(&format!("{CLIENT}/{folder}")) {
            assert!(named_after(&code, "crate::").iter().all(|name| !api.contains(name)), "{file}");
        }
    }
}

/// The words of some code in lower case, with names taken apart.
fn words(code: &str) -> BTreeSet<String> {
    let mut spaced = String::new();
    for (character, before) in code.chars().zip(" ".chars().chain(code.chars())) {
        if character.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(Into::into).collect()
}

fn must_not_know(folder: &str, unknown: &[&[&str]]) {
    for (file, code) in files(folder) {
        let words = words(&code);
        for word in unknown.concat() {
            assert!(!words.contains(word), "{folder}/{file} knows of {word:?}");
        }
    }
}

#[test]
fn each_part_is_spared_what_it_must_not_know() {
    let sources =
        &["pool", "lease", "leases", "grant", "relay", "cluster", "worker", "launcher"][..];
    let cache = &["cache", "cached", "caching", "miss", "draft"][..];
    let forwarding = &["forward", "forwards", "forwarding", "forwarder"][..];
    let events = &["event", "listener", "callbacks", "compilable"][..];
    let client = |folder| format!("{CLIENT}/{folder}");
    must_not_know(&client("api"), &[forwarding]);
    must_not_know(&client("cache"), &[sources, forwarding]);
    must_not_know(&client("dispatch"), &[sources, cache, forwarding]);
    must_not_know(&client("source"), &[events, forwarding]);
    must_not_know(&client("source/pool"), &[events, cache, forwarding]);
    must_not_know(&client("supervise"), &[sources, cache, forwarding]);
    must_not_know(&client("state"), &[sources, cache, forwarding]);
    must_not_know(
        &client("schedule"),
        &[sources, cache, &["mutex", "lock", "instant", "now", "linux"]],
    );
    must_not_know(&client("model"), &[sources, forwarding]);
    must_not_know("crates/isojit/src/compiler", &[sources, cache, forwarding]);
}

#[test]
fn no_owner_is_built_on_another_and_their_common_part_is_told_the_time() {
    for folder in ["isojit-server/src/worker", "isojit-server/src/relay", "isojit-pool/src/server"]
    {
        for (file, code) in files(&format!("crates/{folder}")) {
            assert!(!named_after(&code, "isojit::").contains(&"Client"), "{folder}/{file}");
        }
    }
    for folder in ["", "/client/api", "/client/model", "/compiler"] {
        for (file, code) in files(&format!("crates/isojit/src{folder}")) {
            assert!(!code.contains("pub fn __") && !code.contains("pub mod __"), "{folder}/{file}");
        }
    }
    let mut files = files("crates/isojit-process/src");
    // Its waits are for a real thread.
    files.remove("log_queue");
    for (file, code) in files {
        let product = code.split("#[cfg(test)]").next().unwrap();
        assert!(
            !product.contains("now()") && !product.contains(".elapsed()"),
            "{file} reads a clock"
        );
    }
}

#[test]
fn the_c_interface() {
    for side in ["client", "compiler"] {
        check_folders("ffi/src", "crate::", &[side, "common"]);
    }
    ["client", "compiler", "common"]
        .iter()
        .for_each(|folder| check_files(&format!("ffi/src/{folder}"), &[]));
}

#[test]
fn the_tiered_jit() {
    let root = "crates/isojit-cranelift/src/tiered";
    for (side, other) in [("host", "isolate"), ("isolate", "host")] {
        let folder = format!("{root}/{side}");
        check_files(&folder, &[]);
        assert!(
            files(&folder).values().all(|code| !named_after(code, "tiered::").contains(&other))
        );
    }
}
