//! Imports run one way: from each folder only to those below it, and in no circle between files.

use std::collections::BTreeMap;
use std::path::Path;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The names and the code of a folder's files, without `mod.rs`.
fn files(folder: &str) -> BTreeMap<String, String> {
    let paths =
        std::fs::read_dir(Path::new(WORKSPACE).join(folder)).unwrap().map(|it| it.unwrap().path());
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

#[test]
fn the_client() {
    let (root, folders) = (
        "crates/isojit/src/client",
        ["api", "dispatch", "supervise", "state", "schedule", "model"],
    );
    check_folders(root, "crate::client::", &folders);
    // The crate's root exports the API, which would be a way round.
    let api = ["Client", "ClientBuilder", "ClientStats", "Isolate", "Replay", "Shutdown", "Ticket"];
    for folder in folders.map(|folder| format!("{root}/{folder}")) {
        // `Client::builder` gives a builder, which gives a client.
        check_files(&folder, &[("client", "builder")]);
        for (file, code) in files(&folder) {
            assert!(named_after(&code, "crate::").iter().all(|name| !api.contains(name)), "{file}");
        }
    }
    for (file, code) in files(&format!("{root}/schedule")) {
        assert!(
            !["Mutex", "Instant", "linux::"].iter().any(|it| code.contains(it)),
            "{file} is not plain data"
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
