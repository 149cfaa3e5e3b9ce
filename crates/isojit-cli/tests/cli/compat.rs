//! The commands and the stored files of each release in `tests/compat`.

use crate::Folder;
use std::process::Command;

pub const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/compat/0.1");

/// Gives the report that the last command has written.
fn run_commands(release: &str, folder: &Folder) -> String {
    std::os::unix::fs::symlink(format!("{FROZEN}/../{release}"), folder.path("stored")).unwrap();
    for line in folder.read("stored/commands.txt").lines().filter(|line| !line.starts_with('#')) {
        let (status, words) = line.split_once(" isojit ").unwrap();
        let ran = folder.isojit(words);
        assert_eq!(ran.status.to_string(), status, "{line}: {}", ran.err);
    }
    folder.read("stored.html")
}

#[test]
fn released_commands_work_on_released_files() {
    let page = run_commands("0.1", &Folder::new());
    for part in ["unsupported", "at-fail", "retrying", "parsed", "\"inc\""] {
        assert!(page.contains(part), "the report lacks {part}");
    }

    for (release, parts) in [
        ("0.2", &["SIGABRT"][..]),
        ("0.3", &["SIGABRT", "Invalid register", "culprit", "out_of_memory"]),
    ] {
        let (folder, mut copy) = (Folder::new(), Command::new("sh"));
        copy.args(["-c", r#"umask 077; cp -r "$0/../$1/cache" ."#, FROZEN, release])
            .current_dir(folder.path(""));
        assert!(copy.status().unwrap().success());
        let page = run_commands(release, &folder);
        parts.iter().for_each(|part| assert!(page.contains(part), "the report lacks {part}"));
    }
}

#[test]
#[ignore = "it needs ISOJIT_LLVM to name isojit-llvm"]
fn llvm_replays_its_released_bundle() {
    let (folder, compiler) = (Folder::new(), std::env::var("ISOJIT_LLVM").unwrap());
    let bundle = format!("{FROZEN}/../0.3/llvm-bundle");
    let ran = folder.run(Command::new(crate::ISOJIT).args(["replay", &bundle, "--", &compiler]));
    assert_eq!(ran.status, 1, "{}{}", ran.out, ran.err);
}

#[test]
fn released_flags_are_still_there() {
    isojit_tests::has_released_flags(crate::ISOJIT, "isojit");
}
