//! Equal tasks that are in flight at once.

use super::{Folder, task};
use isojit::{ErrorKind, FailureKind, Shutdown, Task};
use isojit_tests::{Gate, PATIENCE, Rig, eventually, failure, text};

#[test]
fn they_compile_once() {
    let (folder, gate) = (Folder::new(), Gate::default());
    let (rig, script) =
        (Rig::start(folder.builder().isolates(2)), format!("{}; emit-job", gate.step()));
    let tickets: Vec<_> = (0..50).map(|_| rig.go(&script)).collect();
    rig.history.await_event(&tickets[0], "started");
    assert_eq!(rig.stats().queued, 49);
    gate.open();
    assert!(tickets.iter().all(|it| text(it) == text(&tickets[0])));
    assert_eq!((rig.stats().cache_misses, rig.stats().cache_hits), (1, 49));
}

#[test]
fn the_next_takes_over_from_one_that_is_cancelled() {
    let (folder, gate) = (Folder::new(), Gate::default());
    let (rig, script) = (folder.rig(), format!("{}; emit-job", gate.step()));
    let [first, second, third, fourth] = [(); 4].map(|()| rig.go(&script));
    rig.history.await_event(&first, "started");
    assert!(second.cancel() && first.cancel_now());
    rig.history.await_event(&third, "started");
    gate.open();
    assert_eq!(text(&fourth), text(&third));
    assert!(
        [first, second]
            .iter()
            .all(|it| it.wait_timeout(PATIENCE).unwrap_err().kind() == ErrorKind::Cancelled)
    );
}

#[test]
fn each_has_its_own_try_after_a_crash() {
    let folder = Folder::new();
    let rig = folder.rig();
    let tickets = [(); 3].map(|()| rig.go("abort"));
    assert_eq!(tickets.map(|it| failure(&it).kind()), [FailureKind::Crashed; 3]);
}

#[test]
fn an_urgent_one_does_not_wait_at_the_priority_of_another() {
    let (folder, gate) = (Folder::new(), Gate::default());
    let rig = folder.rig();
    gate.hold(&rig);
    let go = |name, priority| rig.submit(Task::new(name, "").priority(priority)).unwrap();
    let tickets = [go("a", 0), go("b", 0), go("middle", 5), go("a", 8), go("b", 0), go("last", -1)];
    eventually(|| rig.stats().cache_misses == 5);
    assert!(tickets[4].set_priority(9));
    gate.open();
    tickets.iter().for_each(|it| drop(text(it)));
    let mut starts = rig.history.starts();
    // The hits fall anywhere after their equals.
    let mut seen = std::collections::HashSet::new();
    starts.retain(|name| seen.insert(name.clone()));
    assert_eq!(starts, ["gate", "b", "a", "middle", "last"]);
}

#[test]
fn a_shutdown_drains_or_cancels_those_that_wait() {
    let folder = Folder::new();
    let rig = folder.rig();
    let tickets = [(); 3].map(|()| rig.go("emit a"));
    rig.shutdown(Shutdown::Drain(PATIENCE)).unwrap();
    assert!(tickets.iter().all(|it| it.check().unwrap().is_ok()));
    let rig = folder.rig();
    let tickets = [(); 3].map(|()| rig.submit(task("heed-cancel")).unwrap());
    rig.history.await_event(&tickets[0], "started");
    rig.shutdown(Shutdown::Cancel).unwrap();
    assert_eq!(rig.history.of(&tickets[2]), "queued, dequeued shutdown");
}
