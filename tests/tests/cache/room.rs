//! A folder that is full, or is not the host's to write.

use crate::{SCRIPTED, shell};
use isojit::Cache;
use isojit_tests::one_task::outcome;
use std::os::unix::process::CommandExt;
use std::process::Command;

#[test]
fn the_size_holds_when_each_process_writes_one_entry_and_exits() {
    const SIZE: u64 = 256 << 10;
    let folder = tempfile::tempdir().unwrap();
    for number in 0..40 {
        let script = format!("emit {number}; emit-many 20000");
        let options = ["--runs", &script, "cache=.", &format!("size={SIZE}")];
        outcome(Command::new(SCRIPTED).current_dir(folder.path()).args(options));
        assert!(Cache::new(folder.path()).usage().unwrap().bytes <= SIZE, "after {number}");
    }
}

#[test]
fn a_full_disk_evicts() {
    let folder = tempfile::tempdir().unwrap();
    let on_a_small_disk = |script: &str| {
        let script = format!("mount -t tmpfs -o size=256k,mode=700 none \"$1\"; {script}");
        let mut command = Command::new("unshare");
        command.args(["-Urm", "sh", "-ec", &script, SCRIPTED]).arg(folder.path()).output().unwrap()
    };
    if !on_a_small_disk("").status.success() {
        return eprintln!("SKIPPED: this user cannot mount a file system in a namespace");
    }
    let output = on_a_small_disk(
        r#"for n in $(seq 12) 12; do "$0" --runs "emit $n; emit-many 50000" "cache=$1"; done"#,
    );
    assert!(
        output.stdout.ends_with(b"true 50002 bytes\n") && output.stderr.is_empty(),
        "{output:?}"
    );
}

#[test]
fn a_folder_that_cannot_be_made_is_a_miss() {
    let options = ["--runs", "emit code", "cache=/proc/no/such/folder"];
    let output = Command::new(SCRIPTED).args(options).output().unwrap();
    assert_eq!(output.stdout, b"false code\n");
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(log.lines().count() == 1 && log.contains("/proc/no/such/folder"), "{log}");
}

#[test]
fn what_root_has_put_into_an_image_hits_for_its_user() {
    // SAFETY: it only reads a number.
    if unsafe { libc::geteuid() } != 0 {
        return eprintln!("SKIPPED: only root can become another user");
    }
    let folder = tempfile::tempdir().unwrap();
    shell(folder.path(), r#"chmod 755 .; cp "$0" app"#);
    let run = |user| {
        let mut host = Command::new(folder.path().join("app"));
        host.uid(user).gid(user).current_dir(folder.path());
        outcome(host.args(["--runs", "emit code", "cache=var/cache"]))
    };
    assert_eq!([run(0), run(65534)], [false, true].map(|is_hit| (is_hit, "code".into())));
}
