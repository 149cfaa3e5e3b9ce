//! A host's request for an isolate, and then its hold on one.

use super::setups::Setup;
use crate::options::Options;
use isojit_channel::linux::os::now;
use isojit_channel::{LeaseControl, Progress};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// An isolate with no offer stays this long, in case its host has more soon and nobody else waits.
const LINGER: Duration = Duration::from_millis(10);

slotmap::new_key_type! {
    /// Names a connection, and no later one.
    pub struct HostId;
}

pub struct Request {
    pub host: HostId,
    /// The host's number for it.
    pub number: u64,
    pub setup: Rc<Setup>,
    pub needs_fresh: bool,
    pub asked_at: Instant,
    pub control: LeaseControl,
    /// For the isolate.
    pub fds: Vec<OwnedFd>,
}

/// Why an isolate will not come back by itself.
pub enum Overdue {
    /// Its host has gone, and it does not give the task up.
    Abandoned,
    Stalled(&'static str),
}

pub struct Lease {
    pub host: HostId,
    pub number: u64,
    control: LeaseControl,
    /// On the monotonic clock.
    began: u64,
    /// How long ago its host has let go of it.
    released: Option<Duration>,
    last: Progress,
    /// For how long the host has shown no sign of life.
    silent: Duration,
    /// For how long the isolate has waited for one answer.
    blocked: Duration,
    /// For how long the isolate has been between the same two tasks.
    idle: Duration,
}

impl Lease {
    pub fn new(Request { host, number, control, .. }: Request) -> Self {
        let (released, last, silent, blocked, idle) = Default::default();
        Self { host, number, control, began: now(), released, last, silent, blocked, idle }
    }

    /// Its host still wants to hear of it.
    pub fn is_held(&self) -> bool {
        self.released.is_none()
    }

    pub fn release(&mut self) {
        self.released.get_or_insert_default();
        self.control.stop();
    }

    /// `slice` is how long the host may go on beginning tasks, or `None` if nobody wants the isolate.
    pub fn limit(&self, slice: Option<Duration>) {
        let end = |slice: Duration| {
            self.began.saturating_add(slice.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        self.control.want_from(slice.map(end).or((self.idle >= LINGER).then_some(u64::MAX)));
    }

    /// Charges the time since the last tick.
    pub fn charge(
        &mut self,
        time: Duration,
        is_wanted: bool,
        options: &Options,
    ) -> Option<Overdue> {
        let progress = self.control.progress();
        let last = std::mem::replace(&mut self.last, progress);
        let count = |so_far: &mut Duration, goes_on| {
            *so_far = if goes_on { *so_far + time } else { Duration::ZERO }
        };
        let is_in_job = progress.is_in_job();
        count(&mut self.silent, is_in_job && progress.heartbeat == last.heartbeat);
        count(&mut self.blocked, is_in_job && progress.has_slept_since(last));
        count(&mut self.idle, !is_in_job && progress.has_job_of(last));
        if let Some(released) = &mut self.released {
            // The host may have scribbled over the first request.
            self.control.stop();
            let limit = if is_in_job {
                options.cancel_grace
            } else {
                options.cancel_grace.max(options.stall_limit)
            };
            let is_over = *released >= limit;
            *released += time;
            return is_over.then_some(Overdue::Abandoned);
        }
        let stalls = [
            (self.blocked, "its host left the compiler waiting"),
            (self.silent, "its host was stopped"),
            (self.idle.saturating_sub(LINGER), "it neither worked nor came back"),
        ];
        let stall = stalls.into_iter().find(|&(time, _)| is_wanted && time >= options.stall_limit);
        stall.map(|(_, what)| Overdue::Stalled(what))
    }
}
