//! The commands and the stored files of each release in `tests/compat`.

use crate::Folder;

pub const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/compat/0.1");

#[test]
fn released_commands_work_on_released_files() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(FROZEN, folder.path("stored")).unwrap();
    for line in folder.read("stored/commands.txt").lines().filter(|line| !line.starts_with('#')) {
        let (status, words) = line.split_once(" isojit ").unwrap();
        let ran = folder.isojit(words);
        assert_eq!(ran.status.to_string(), status, "{line}: {}", ran.err);
    }
    let page = folder.read("stored.html");
    for part in ["unsupported", "at-fail", "retrying", "parsed", "\"inc\""] {
        assert!(page.contains(part), "the report lacks {part}");
    }
}
