//! What an owner does for all of its isolates together.

use crate::fate::Verdict;
use crate::life::Life;
use crate::supervised::{Readable, Supervised};
use isojit_channel::linux::memory::MemoryGuard;
use isojit_channel::wait_readable;
use isojit_protocol::FailureKind;
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// What has become readable.
pub struct Ready {
    /// With the isolates' indices, in order.
    pub isolates: Vec<(usize, Readable)>,
    /// One for each of the other descriptors. One that was missing is false.
    pub others: Vec<bool>,
}

/// Sleeps until an isolate has news, one of the `others` is readable, or `timeout` has passed.
pub fn wait_for<'a>(
    isolates: impl Iterator<Item = &'a Supervised>,
    others: &[Option<BorrowedFd<'a>>],
    timeout: Option<Duration>,
) -> Ready {
    let mut meanings = Vec::new();
    let mut fds = Vec::new();
    for (index, isolate) in isolates.enumerate() {
        for (meaning, fd) in isolate.descriptors() {
            meanings.push((index, meaning));
            fds.push(fd);
        }
    }
    fds.extend(others.iter().flatten());
    let mut readable = wait_readable(&fds, timeout).into_iter();
    let mut next_is_readable = || readable.next() == Some(true);
    meanings.retain(|_| next_is_readable());
    let others = others.iter().map(|fd| fd.is_some() && next_is_readable()).collect();
    Ready { isolates: meanings, others }
}

/// If a look is due, kills the child that is about to use up the memory of the owner's cgroup or machine.
pub fn guard_memory<'a>(
    guard: &mut MemoryGuard,
    isolates: impl Iterator<Item = &'a mut Supervised>,
) -> Option<&'a Supervised> {
    if !guard.until_look().is_zero() {
        return None;
    }
    let can_grow = |isolate: &&mut Supervised| {
        isolate.child().is_some() && !matches!(isolate.life(), Life::Killed(_) | Life::Dead)
    };
    let mut children: Vec<_> = isolates.filter(can_grow).collect();
    let gauges: Vec<_> = children.iter().map(|child| child.gauges.as_ref()).collect();
    let (index, reason) = guard.look(&gauges)?;
    let culprit = children.swap_remove(index);
    culprit.kill(Verdict::new(FailureKind::OutOfMemory, reason));
    Some(culprit)
}
