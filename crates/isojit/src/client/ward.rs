//! One isolate in the supervisor's care, from its start to its end.

use super::config::Config;
use super::launch::Body;
use super::link::Link;
use super::meter::Meter;
use super::shared::{Shared, State};
use crate::protocol::handshake::{Hello, PACKET_LIMIT, agree};
use isojit_channel::os::MemoryGauge;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

/// What a descriptor of a ward can tell.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    Output,
    Hello,
    Death,
}

pub(super) struct Ward {
    pub link: Arc<Link>,
    body: Body,
    gauge: Option<MemoryGauge>,
    meter: Meter,
    /// Its handshake was accepted.
    pub up: bool,
    /// Why its start failed, once that is known.
    pub refusal: Option<String>,
    /// Charged while it starts, and again while it exits.
    pub waited: Duration,
    killed: bool,
    pub dead: bool,
    awaits_hello: bool,
    prints: bool,
}

impl Ward {
    pub fn new(link: Link, body: Body) -> Self {
        Self {
            link: Arc::new(link),
            body,
            gauge: None,
            meter: Meter::default(),
            up: false,
            refusal: None,
            waited: Duration::ZERO,
            killed: false,
            dead: false,
            awaits_hello: true,
            prints: true,
        }
    }

    /// Whether it counts towards the isolates that the client wants.
    pub fn is_staying(&self) -> bool {
        !self.killed && self.link.takes_work()
    }

    pub fn signs(&self) -> impl Iterator<Item = (Sign, BorrowedFd<'_>)> {
        let socket = self.link.socket.as_fd();
        let output = self
            .link
            .output
            .as_ref()
            .filter(|_| self.prints)
            .map(|output| (Sign::Output, output.as_fd()));
        let hello = self.awaits_hello.then_some((Sign::Hello, socket));
        let death = match &self.body {
            Body::Process(child) => child.as_fd(),
            Body::Thread(socket) => socket.as_fd(),
        };
        output.into_iter().chain(hello).chain([(Sign::Death, death)])
    }

    pub fn read_output(&mut self, shared: &Shared) {
        self.prints = self.link.drain_output(shared);
    }

    /// Reads the isolate's half of the handshake, and says whether it is now up.
    pub fn read_hello(&mut self, identity: &mut Option<String>) -> bool {
        self.awaits_hello = false;
        let packet =
            self.link.socket.receive(PACKET_LIMIT).map(|(packet, _)| packet).unwrap_or_default();
        // With nothing said, its death or the time-out tells the rest.
        if packet.is_empty() || self.killed {
            return false;
        }
        match check_hello(&packet, identity) {
            Ok(hello) => {
                if let Body::Process(child) = &self.body {
                    self.gauge = child.gauge(hello.pid).ok();
                }
                let _ = self.link.identity.set(hello.identity);
                (self.up, self.waited) = (true, Duration::ZERO);
            }
            Err(reason) => self.refuse(reason),
        }
        self.up
    }

    pub fn refuse(&mut self, reason: String) {
        self.refusal.get_or_insert(reason);
        self.kill();
    }

    /// Charges a tick to the task in its lane.
    pub fn meter_tick(
        &mut self,
        state: &mut State,
        lane: usize,
        charge: Duration,
        config: &Config,
    ) {
        self.meter.tick(state, lane, charge, self.gauge.as_ref(), config);
    }

    /// A thread cannot be killed. It is told to stop, and counts as dead.
    pub fn kill(&mut self) {
        if !std::mem::replace(&mut self.killed, true) {
            match &self.body {
                Body::Process(child) => child.kill(),
                Body::Thread(_) => self.dead = true,
            }
        }
    }

    /// For a process that has outlived its kill by a tick.
    pub fn insist(&self) {
        if let (true, Body::Process(child)) = (self.killed, &self.body) {
            child.kill_directly();
        }
    }

    /// Collects what a dead isolate left, and tells its channel.
    pub fn reap(&mut self, shared: &Shared) {
        match &self.body {
            Body::Process(child) => _ = self.link.exit.set(child.reap()),
            Body::Thread(_) => self.link.control.stop(),
        }
        self.read_output(shared);
        self.link.control.close();
    }
}

fn check_hello(packet: &[u8], identity: &mut Option<String>) -> Result<Hello, String> {
    let mut hello = Hello::decode(packet).map_err(|violation| violation.to_string())?;
    agree(&Hello::ours("", None), &hello)?;
    if let Some(reason) = hello.refusal.take() {
        return Err(reason);
    }
    let expected = identity.get_or_insert_with(|| hello.identity.clone());
    if *expected != hello.identity {
        return Err(format!(
            "its identity is {:?}, and the client expects {expected:?}",
            hello.identity
        ));
    }
    Ok(hello)
}
