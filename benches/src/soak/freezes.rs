//! Stopping what hosts depend on without ending it: a pool, a worker, or whoever reads a log.

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use std::process::Child;
use std::time::{Duration, Instant};

/// Mostly short. A long one outlasts the silence after which hosts give a pool or a worker up.
pub fn length(random: &mut Rng) -> Duration {
    Duration::from_millis(if random.u32(..5) == 0 {
        random.u64(4500..7000)
    } else {
        random.u64(..600)
    })
}

/// It goes on when this is dropped.
pub struct Frozen(Vec<Pid>);

impl Frozen {
    /// Stops a child. With `wholly` its own children stop too, as in a container that is frozen.
    pub fn new(child: &Child, wholly: bool) -> Self {
        let mut frozen = Self(Vec::new());
        frozen.stop(Pid::from_child(child));
        let threads = || {
            std::fs::read_dir(format!("/proc/{}/task", child.id())).into_iter().flatten().flatten()
        };
        let read =
            |name| threads().flat_map(move |it| std::fs::read_to_string(it.path().join(name)));
        // Once it has stopped it reaps no child, so no id can pass to another process.
        let has_stopped =
            || read("stat").all(|stat| stat.contains(") T ") || stat.contains(") Z "));
        let start = Instant::now();
        while wholly && !has_stopped() && start.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_millis(1));
        }
        if wholly && has_stopped() {
            for pid in read("children").collect::<String>().split_whitespace() {
                frozen.stop(Pid::from_raw(pid.parse().expect("a number")).expect("not 0"));
            }
        }
        frozen
    }

    fn stop(&mut self, process: Pid) {
        self.0.extend(kill_process(process, Signal::STOP).ok().map(|()| process));
    }
}

impl Drop for Frozen {
    /// The children go first, while their ids still stand.
    fn drop(&mut self) {
        for &process in self.0.iter().rev() {
            // It fails only for one that has been killed meanwhile.
            let _ = kill_process(process, Signal::CONT);
        }
    }
}
