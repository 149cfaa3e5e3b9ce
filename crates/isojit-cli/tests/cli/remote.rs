//! `--remote`.

use crate::{Folder, ISOJIT};
use isojit_tests::cluster::{Server, isojitd_beside};
use std::process::Command;

fn worker() -> Server {
    let mut command = Command::new(isojitd_beside(ISOJIT));
    Server::worker(command.args(["worker", "--listen=127.0.0.1:0", "--", ISOJIT]))
}

#[test]
fn a_worker_compiles_what_is_run_here() {
    let (folder, worker) = (Folder::new(), worker());
    let local = folder.isojit("run fib.clif");
    for tier in ["2", "1", "auto"] {
        let remote =
            folder.isojit(&format!("run fib.clif --tier {tier} --remote {}", worker.url()));
        remote.ends(0, local.out.lines().last().unwrap());
    }
    assert!(worker.metric(r#"tasks_total{outcome="success"}"#) >= 3);
}

#[test]
fn without_its_worker_it_says_so_or_falls_back() {
    let (folder, worker) = (Folder::new(), worker());
    // Stopped, it keeps its port from other tests.
    worker.signal(libc::SIGSTOP);
    let compile = format!("compile geometry.clif --remote {}", worker.url());
    let refused = folder.isojit(&compile);
    assert!(refused.status != 0 && refused.err.contains(&worker.url()), "{}", refused.err);
    let fallen = folder.isojit(&format!("{compile} --remote-fall-back"));
    assert!(fallen.status == 0 && fallen.out.ends_with(" 0 failed\n"), "{}", fallen.err);
}

#[test]
fn isojitd_is_looked_for_on_the_path_too() {
    let (folder, worker) = (Folder::new(), worker());
    std::os::unix::fs::symlink(isojitd_beside(ISOJIT), folder.path("isojitd")).unwrap();
    std::fs::create_dir(folder.path("alone")).unwrap();
    folder.run(Command::new("cp").args([ISOJIT, "alone"]));
    let with_path = |path: &str| {
        let mut command = Command::new(folder.path("alone/isojit"));
        command.args(["compile", "fib.clif", "--remote", &worker.url()]);
        folder.run(command.env("PATH", folder.path(path)))
    };
    let missing = with_path("alone");
    assert!(missing.status == 2 && missing.err.contains("isojitd"), "{}", missing.err);
    assert_eq!(with_path("").status, 0);
}
