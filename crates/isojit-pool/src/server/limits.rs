//! Holding isolates and leases to the pool's limits, by sampling.

use super::isolate::PooledIsolate;
use super::stalls::{Allowed, Overdue};
use super::state::{Counter, State};
use crate::options::Options;
use crate::status::IsolateState;
use isojit::FailureKind;
use isojit_channel::linux::memory::MemoryGuard;
use isojit_process::{Activity, Elapsed, Signs, Verdict, guard_memory};

impl State {
    /// Ends an isolate that is about to use up the memory of the pool's cgroup or machine.
    pub fn guard_memory(&mut self, guard: &mut MemoryGuard) {
        let isolates = self.isolates.iter_mut().map(|isolate| &mut isolate.supervised);
        if let Some(killed) = guard_memory(guard, isolates)
            && let (Some(pid), Some(verdict)) = (killed.pid(), killed.fate.verdict())
        {
            let message = format!("isolate {pid} was killed: {}", verdict.reason);
            self.report(|counts| &mut counts.over_memory, message);
        }
    }

    /// Charges the time since the last tick.
    pub fn charge(&mut self, elapsed: Elapsed) {
        let is_wanted = !self.queue.is_empty();
        for at in 0..self.isolates.len() {
            let isolate = &mut self.isolates[at];
            isolate.supervised.pass_time(elapsed);
            if isolate.state() == IsolateState::Lent
                && let Some((counter, verdict)) =
                    offence(isolate, elapsed, is_wanted, &self.options)
            {
                let message = format!("isolate {} was killed: {}", isolate.pid(), verdict.reason);
                isolate.supervised.kill(verdict);
                self.report(counter, message);
            }
        }
    }
}

fn offence(
    isolate: &mut PooledIsolate,
    elapsed: Elapsed,
    is_wanted: bool,
    options: &Options,
) -> Option<(Counter, Verdict)> {
    // The host times each task. To the pool, all that an isolate does is one.
    let activity = Activity::Working { serial: 0, limits: options.spec.limits, should_stop: false };
    if let Some(verdict) = isolate.supervised.charge(activity, Signs::default(), elapsed) {
        return Some((|counts| &mut counts.over_memory, verdict));
    }
    let allowed = Allowed { stall: options.stall_limit, cancel_grace: options.spec.cancel_grace() };
    Some(match isolate.lease.as_mut()?.charge(elapsed.running, is_wanted, allowed)? {
        Overdue::Abandoned => {
            let verdict =
                Verdict::new(FailureKind::Cancelled, "its host had gone, and it did not stop");
            (|counts| &mut counts.killed_for_hosts, verdict)
        }
        Overdue::Stalled(what) => {
            let reason = format!(
                "the pool took the isolate back, as {what} for {:?} while others waited",
                allowed.stall
            );
            (|counts| &mut counts.stalls, Verdict::new(FailureKind::Bailout, reason))
        }
    })
}
