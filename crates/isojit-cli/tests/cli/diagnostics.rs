//! Dumps, bundles and replay.

use crate::Folder;
use isojit_tests::{check_dumps, decode, files_in, open_dump};
use std::path::PathBuf;
use std::process::Command;

fn bundles(folder: &Folder) -> Vec<PathBuf> {
    std::fs::read_dir(folder.path("bundles")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn dumps_agree_with_the_ir_and_the_events() {
    let folder = Folder::new();
    folder
        .isojit("run primes.clif --dump d --dump-format salver,bgv --events log")
        .ends(0, "4 passed, 0 failed");
    assert_eq!(check_dumps(&folder.path("primes.clif"), &folder.path("log"), &folder.path("d")), 3);
    folder
        .isojit("compile primes.clif --dump few --dump-filter *_prime")
        .ends(0, "3 compiled, 0 failed");
    assert!(
        decode::salver(open_dump(&folder.path("few"), "json"))
            .all(|graph| graph.scopes == ["%is_prime"])
    );
    assert!(files_in(&folder.path("few"), "bgv").is_empty());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_panic_leaves_one_bundle_that_replays_anywhere() {
    let folder = Folder::new();
    folder
        .isojit("run mixed.clif --diagnostics bundles --events log")
        .ends(1, "2 passed, 0 failed, 2 did not compile");
    let log = folder.json_lines("log");
    let heard = log
        .iter()
        .filter(|line| line["name"] == "%wide_convert" && line["event"] != "tier_finished");
    assert!(
        heard
            .map(|line| &line["event"])
            .eq(["queued", "started", "failure", "retry", "failure"].iter())
    );
    let [bundle] = &bundles(&folder)[..] else { panic!("{:?}", bundles(&folder)) };
    assert!(bundle.to_str().unwrap().ends_with("wide_convert"));
    assert_eq!(decode::bgv(open_dump(bundle, "bgv")).last().unwrap().title, "after egraph");

    std::fs::rename(bundle, folder.path("moved")).unwrap();
    std::fs::remove_file(folder.path("mixed.clif")).unwrap();
    assert!(folder.read("moved/retry.log").contains("panicked at"));
    for flags in ["", " --isolate thread", concat!(" -- ", env!("CARGO_BIN_EXE_isojit"))] {
        let ran = folder.isojit(&format!("replay moved{flags}"));
        assert!(
            ran.status == 1 && ran.out.starts_with("the same failure: error"),
            "{}{}",
            ran.out,
            ran.err
        );
    }
    folder.isojit("compile moved/attachment-1-input.clif").ends(1, "0 compiled, 1 failed");
    folder.write(
        "moved/recording.bin",
        &std::fs::read(folder.path("moved/recording.bin")).unwrap()[..50],
    );
    let ran = folder.isojit("replay moved");
    assert!(ran.status == 2 && ran.err.contains("damaged bundle"));
}

#[test]
fn crashes_are_retried_and_leave_their_dumps() {
    let folder = Folder::new();
    folder
        .isojit("run primes.clif fib.clif --diagnostics bundles --crash-at *:segv:once")
        .ends(0, "7 passed, 0 failed");
    assert_eq!(bundles(&folder).len(), 5);

    let folder = Folder::new();
    folder
        .isojit("run fib.clif --diagnostics bundles --crash-at %fib:segv")
        .ends(1, "1 passed, 2 failed, 1 did not compile");
    let bundle = bundles(&folder).remove(0);
    assert!(
        decode::salver(open_dump(&bundle, "json")).map(|graph| graph.title).eq(["after verify"])
    );
    assert_eq!(folder.isojit(&format!("replay {}", bundle.display())).status, 1);
}

#[test]
fn a_full_disk_costs_the_bundle_and_the_dumps_and_nothing_else() {
    let folder = Folder::new();
    let full = "mkdir -p disk && mount -t tmpfs -o size=4k none disk && head -c 4096 /dev/zero >disk/filler";
    let run = |rest: &str| {
        let mut unshare = Command::new("unshare");
        unshare
            .args(["-Urm", "sh", "-c", &format!("{full} && {rest}"), env!("CARGO_BIN_EXE_isojit")])
            .current_dir(&folder.0)
            .output()
    };
    if !run("true").is_ok_and(|output| output.status.success()) {
        assert!(std::env::var_os("CI").is_none(), "CI must be able to mount a small disk");
        return eprintln!("skipped: this user may not make a mount namespace");
    }
    for flags in ["--diagnostics disk --crash-at '*:segv:once'", "--dump disk"] {
        let output = run(&format!("\"$0\" run -q fib.clif {flags}")).unwrap();
        assert!(
            output.status.success()
                && String::from_utf8_lossy(&output.stderr).contains("No space left"),
            "{output:?}"
        );
    }
}
