//! `--cache`, and `isojit cache`.

use crate::{Folder, Ran};
use std::process::Command;

/// How many tasks came from the cache, and how many did not.
#[track_caller]
fn counts(ran: &Ran) -> (usize, usize) {
    assert_eq!(ran.status, 0, "{}{}", ran.out, ran.err);
    let lines = || ran.err.lines().filter(|line| line.starts_with("opt done"));
    let cached = lines().filter(|line| line.ends_with("|Cached")).count();
    (cached, lines().count() - cached)
}

#[test]
fn a_second_run_compiles_nothing_unless_a_flag_differs() {
    let folder = Folder::new();
    let run = |more: &str| folder.isojit(format!("run fib.clif --cache cache {more}").trim_end());
    let cold = run("");
    let (0, all @ 1..) = counts(&cold) else { panic!("{}", cold.err) };
    let warm = run("--report report.html");
    assert_eq!((counts(&warm), warm.out.lines().next()), ((all, 0), cold.out.lines().next()));
    assert!(folder.read("report.html").contains(r#""cached":true"#));
    for flags in ["--tier 1", "--set preserve_frame_pointers=true", "--cache-check"] {
        assert_eq!(counts(&run(flags)), (0, all), "{flags}");
    }
    assert!(run("--isolate thread").err.contains("(--cache-build NAME)"));
    assert_eq!(
        [(); 2].map(|()| counts(&run("--isolate thread --cache-build 1"))),
        [(0, all), (all, 0)]
    );
    assert_eq!(run("--tier auto").status, 2);
}

#[test]
fn another_cpu_is_a_miss() {
    let folder = Folder::new();
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let compile_on = |description: &str| {
        folder.write("cpu", description);
        let mut command = Command::new("bwrap");
        command.args([
            "--dev-bind",
            "/",
            "/",
            "--ro-bind",
            "cpu",
            "/proc/cpuinfo",
            env!("CARGO_BIN_EXE_isojit"),
        ]);
        counts(&folder.run(command.args(["compile", "fib.clif", "--cache", "cache"]))).0 > 0
    };
    let cpus = [&cpu, &format!("flags : one_more\n{cpu}"), &format!("cpu MHz : 1\n{cpu}")];
    assert_eq!(cpus.map(|it| compile_on(it)), [false, false, true]);
}

#[test]
fn a_disk_that_takes_nothing_costs_one_warning() {
    let folder = Folder::new();
    let mut command = Command::new("bwrap");
    command
        .args(["--dev-bind", "/", "/", "--perms", "0700", "--size", "4096", "--tmpfs"])
        .arg(folder.path("cache"));
    command.args([
        "sh",
        "-c",
        r#"echo >cache/other; exec "$0" "$@""#,
        env!("CARGO_BIN_EXE_isojit"),
    ]);
    let ran = folder
        .run(command.args("run fib.clif source-locations.clif --quiet --cache cache".split(' ')));
    assert!(
        ran.status == 0 && ran.err.lines().count() == 1 && ran.err.contains("No space left"),
        "{}",
        ran.err
    );
}

#[test]
fn a_cache_is_shown_verified_and_cleared() {
    let folder = Folder::new();
    folder.write("one.clif", "function %one() {\nblock0:\nreturn\n}");
    assert!(folder.isojit("cache cache").err.contains("No such file"));
    assert_eq!(folder.isojit("cache one.clif --clear").status, 2);
    folder.isojit("compile one.clif --cache cache").ends(0, "1 compiled, 0 failed");
    folder.isojit("cache cache").ends(0, "1 entry, 4.0 KiB");
    folder.isojit("cache cache --verify").ends(0, "1 entry, 4.0 KiB, 0 unusable");
    let entry = std::fs::read_dir(folder.path("cache")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(&entry, "cut").unwrap();
    let verified = folder.isojit("cache cache --verify");
    verified.ends(1, "1 entry, 4.0 KiB, 1 unusable");
    assert!(verified.out.starts_with(&format!("{}: it is cut short", entry.display())));
    folder.write("cache/notes", "mine");
    folder.isojit("cache cache --clear").ends(0, "removed 1 entry, 4.0 KiB");
    assert_eq!(folder.read("cache/notes"), "mine");
}
