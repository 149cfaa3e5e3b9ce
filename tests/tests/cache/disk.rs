//! A folder whose disk stops answering.

use isojit_tests::dead_disk::DeadDisk;
use isojit_tests::eventually;
use isojit_tests::one_task::outcome;

fn run(disk: &DeadDisk, script: &str) -> String {
    let option = format!("cache={}", disk.path("cache").display());
    outcome(disk.command(crate::SCRIPTED).args(["--runs", script, &option])).1
}

#[test]
fn a_disk_that_never_answers_is_a_miss_and_the_host_exits() {
    let Some(disk) = DeadDisk::new() else { return };
    disk.stop_from_the_start();
    assert_eq!(run(&disk, "emit compiled"), "compiled");
}

#[test]
fn a_host_exits_though_its_entry_is_never_written() {
    let Some(disk) = DeadDisk::new() else { return };
    let marks = tempfile::tempdir().unwrap();
    let [begun, go_on] = ["begun", "go-on"].map(|name| marks.path().join(name));
    let script = format!("touch {}; await {}; emit compiled", begun.display(), go_on.display());
    let ignored = format!("ignored={}/*", marks.path().display());
    let option = format!("cache={}", disk.path("cache").display());
    let mut host = disk.command(crate::SCRIPTED);
    host.args(["--runs", &script, &option, &ignored]);
    std::thread::scope(|scope| {
        let host = scope.spawn(|| host.output().unwrap());
        eventually(|| begun.exists());
        disk.stop();
        std::fs::write(&go_on, "").unwrap();
        let output = host.join().unwrap();
        assert!(output.status.success() && output.stdout == b"false compiled\n", "{output:?}");
    });
}
