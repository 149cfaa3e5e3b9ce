//! Killing and stopping this process's own isolates, at whatever they are doing.

use super::{Tally, count};
use fastrand::Rng;
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, waitid,
};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

/// The children of the main thread, or of all the others. The library starts none on the main thread,
/// and the kernel gives it the orphans.
pub fn children(of_main: bool) -> Vec<Pid> {
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let lists: String = threads
        .filter(|thread| of_main == (thread.file_name() == *std::process::id().to_string()))
        .flat_map(|thread| std::fs::read_to_string(thread.path().join("children")))
        .collect();
    lists.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}

/// Does for killed wrappers' children what `init` would.
pub fn reap_orphans() {
    for pid in children(true) {
        let _ = waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOHANG);
    }
}

/// The processes that are left after shutdown, once a wrapper's helpers have had time to end.
pub fn survivors() -> usize {
    let start = Instant::now();
    while !children(true).is_empty() && start.elapsed() < Duration::from_secs(10) {
        reap_orphans();
        std::thread::sleep(Duration::from_millis(10));
    }
    children(true).len() + children(false).len()
}

/// The id may have been reused by now. Only a parent can wait, so this proves it a living child.
fn hold(pid: Pid) -> Option<OwnedFd> {
    let process = pidfd_open(pid, PidfdFlags::empty()).ok()?;
    let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(waitid(WaitId::PidFd(process.as_fd()), look), Ok(None)).then_some(process)
}

pub fn strike(random: &mut Rng, tally: &Tally) {
    let pause = |random: &mut Rng| std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
    pause(random);
    let Some(victim) = random.choice(children(false)).and_then(hold) else { return };
    let (signal, counter) = match random.u32(..5) {
        0 => (Signal::STOP, &tally.stops),
        _ => (Signal::KILL, &tally.kills),
    };
    if pidfd_send_signal(&victim, signal).is_ok() {
        count(counter);
    }
    // The others stay stopped, until their client ends them.
    if signal == Signal::STOP && random.u32(..8) != 0 {
        pause(random);
        let _ = pidfd_send_signal(&victim, Signal::CONT);
    }
}
