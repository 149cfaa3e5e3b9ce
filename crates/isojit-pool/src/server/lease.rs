//! A host's request for an isolate, and then its hold on one.

use super::setups::Setup;
use super::stalls::{Allowed, Overdue, Stalls};
use isojit_channel::LeaseControl;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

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

pub struct Lease {
    pub host: HostId,
    pub number: u64,
    control: LeaseControl,
    /// On the monotonic clock.
    began: u64,
    stalls: Stalls,
}

impl Lease {
    /// `began` is the time on the monotonic clock, which the isolate reads too.
    pub fn new(Request { host, number, control, .. }: Request, began: u64) -> Self {
        Self { host, number, control, began, stalls: Stalls::default() }
    }

    /// Its host still wants to hear of it.
    pub fn is_held(&self) -> bool {
        self.stalls.released.is_none()
    }

    pub fn release(&mut self) {
        self.stalls.released.get_or_insert_default();
        self.control.stop();
    }

    /// `slice` is how long the host may go on beginning tasks, or `None` if nobody wants the isolate.
    pub fn limit(&self, slice: Option<Duration>) {
        let end = |slice: Duration| {
            self.began.saturating_add(slice.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        self.control.want_from(slice.map(end).or(self.stalls.has_lingered().then_some(u64::MAX)));
    }

    /// Charges the time since the last tick.
    pub fn charge(&mut self, time: Duration, is_wanted: bool, allowed: Allowed) -> Option<Overdue> {
        if !self.is_held() {
            // The host may have scribbled over the first request.
            self.control.stop();
        }
        self.stalls.charge(self.control.progress(), time, is_wanted, allowed)
    }
}
