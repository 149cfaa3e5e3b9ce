//! Holding isolates and leases to the pool's limits, by sampling.

use super::isolate::PooledIsolate;
use super::lease::Overdue;
use super::state::{Counter, State};
use crate::options::Options;
use crate::status::IsolateState;
use isojit::FailureKind;
use isojit_channel::linux::memory::MemoryGuard;
use isojit_protocol::mib;
use std::time::Duration;

/// How long an isolate gets to exit, or a wrapper to follow its isolate.
const EXIT_GRACE: Duration = Duration::from_secs(1);

impl State {
    /// Ends an isolate that is about to use up the memory of the pool's cgroup or machine.
    pub fn guard_memory(&mut self, guard: &mut MemoryGuard) {
        let mut living: Vec<_> =
            self.isolates.iter_mut().filter(|it| it.killed.is_none()).collect();
        let gauges: Vec<_> = living.iter().map(|it| it.up.as_ref().map(|up| &up.gauges)).collect();
        if let Some((index, reason)) = guard.look(&gauges) {
            let message = format!("isolate {} was killed: {reason}", living[index].pid());
            living[index].kill(FailureKind::OutOfMemory, reason);
            self.report(|counts| &mut counts.over_memory, message);
        }
    }

    /// Charges the time since the last tick.
    pub fn charge(&mut self, time: Duration) {
        let is_wanted = !self.queue.is_empty();
        for at in 0..self.isolates.len() {
            let (isolate, options) = (&mut self.isolates[at], &self.options);
            isolate.waited += time;
            match isolate.state() {
                IsolateState::Starting if isolate.waited >= options.start_timeout => {
                    let reason = format!(
                        "it did not answer the handshake within {:?}",
                        options.start_timeout
                    );
                    isolate.kill(FailureKind::TimedOut, reason);
                }
                IsolateState::Ending
                    if isolate.child.may_be_answering()
                        && options.memory_limit.is_none_or(|it| isolate.memory() <= Some(it)) => {}
                IsolateState::Ending
                    if isolate.killed.is_some() || isolate.waited >= EXIT_GRACE =>
                {
                    isolate.child.kill();
                    isolate.child.kill_directly();
                }
                IsolateState::Lent => {
                    if let Some((counter, kind, reason)) =
                        offence(isolate, time, is_wanted, options)
                    {
                        let message = format!("isolate {} was killed: {reason}", isolate.pid());
                        isolate.kill(kind, reason);
                        self.report(counter, message);
                    }
                }
                _ => {}
            }
        }
    }
}

fn offence(
    isolate: &mut PooledIsolate,
    time: Duration,
    is_wanted: bool,
    options: &Options,
) -> Option<(Counter, FailureKind, String)> {
    if let Some(limit) = options.memory_limit
        && let Some(held) = isolate.memory().filter(|&held| held > limit)
    {
        let (held, limit) = (held.div_ceil(1 << 20), mib(limit));
        let reason = format!("the isolate held {held} MiB, over the pool's limit of {limit} MiB");
        return Some((|counts| &mut counts.over_memory, FailureKind::OutOfMemory, reason));
    }
    Some(match isolate.lease.as_mut()?.charge(time, is_wanted, options)? {
        Overdue::Abandoned => (
            |counts| &mut counts.killed_for_hosts,
            FailureKind::Cancelled,
            "its host had gone, and it did not stop".into(),
        ),
        Overdue::Stalled(what) => {
            let reason = format!(
                "the pool took the isolate back, as {what} for {:?} while others waited",
                options.stall_limit
            );
            (|counts| &mut counts.stalls, FailureKind::Bailout, reason)
        }
    })
}
