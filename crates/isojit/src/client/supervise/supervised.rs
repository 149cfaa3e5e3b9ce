//! One isolate as the supervisor has it, from its start to its end.

use super::launch::ProcessOrThread;
use super::meter::Meter;
use crate::client::schedule::OfferSlots;
use crate::client::state::{IsolateHandle, Shared};
use isojit_channel::linux::os::MemoryGauge;
use isojit_protocol::handshake::{Hello, PACKET_LIMIT, agree};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

/// What a readable descriptor of an isolate means.
#[derive(Clone, Copy)]
pub enum Readable {
    Output,
    Hello,
    Death,
}

/// How far its start has got.
pub enum Start {
    AwaitsHello,
    /// It has closed its socket without a word. Its death or the time-out will tell the rest.
    Silent,
    Refused(String),
    Up,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Alive,
    Killed,
    Dead,
}

pub struct SupervisedIsolate {
    pub handle: Arc<IsolateHandle>,
    runs_in: ProcessOrThread,
    pub start: Start,
    pub life: Life,
    pub gauge: Option<MemoryGauge>,
    pub meter: Meter,
    /// Charged while it starts, and again while it exits.
    pub waited: Duration,
    may_print: bool,
}

impl SupervisedIsolate {
    pub fn new(handle: IsolateHandle, runs_in: ProcessOrThread) -> Self {
        Self {
            handle: Arc::new(handle),
            runs_in,
            start: Start::AwaitsHello,
            life: Life::Alive,
            gauge: None,
            meter: Meter::default(),
            waited: Duration::ZERO,
            may_print: true,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.start, Start::Up)
    }

    /// Whether it counts towards the isolates that the client wants.
    pub fn is_staying(&self) -> bool {
        self.life == Life::Alive && self.handle.takes_work()
    }

    pub fn descriptors(&self) -> impl Iterator<Item = (Readable, BorrowedFd<'_>)> {
        let output = self.handle.output.as_ref().filter(|_| self.may_print);
        let hello = matches!(self.start, Start::AwaitsHello).then(|| self.handle.socket.as_fd());
        let death = match &self.runs_in {
            ProcessOrThread::Process(child) => child.as_fd(),
            ProcessOrThread::Thread(socket) => socket.as_fd(),
        };
        let all = [
            (Readable::Output, output.map(AsFd::as_fd)),
            (Readable::Hello, hello),
            (Readable::Death, Some(death)),
        ];
        all.into_iter().filter_map(|(meaning, fd)| Some((meaning, fd?)))
    }

    pub fn read_output(&mut self, shared: &Shared) {
        self.may_print = shared.collect_output(&self.handle);
    }

    /// Reads the isolate's half of the handshake. `identity` is what the client expects, if anything yet.
    pub fn read_hello(&mut self, identity: &mut Option<String>) {
        self.start = Start::Silent;
        let packet =
            self.handle.socket.receive(PACKET_LIMIT).map(|(packet, _)| packet).unwrap_or_default();
        if packet.is_empty() || self.life != Life::Alive {
            return;
        }
        match check_hello(&packet, identity) {
            Ok(hello) => {
                if let ProcessOrThread::Process(child) = &self.runs_in {
                    self.gauge = child.gauge(hello.pid).ok();
                }
                self.handle.identity.get_or_init(|| hello.identity);
                (self.start, self.waited) = (Start::Up, Duration::ZERO);
            }
            Err(reason) => self.refuse(reason),
        }
    }

    /// Fails its start. The first reason stands.
    pub fn refuse(&mut self, reason: String) {
        if !matches!(self.start, Start::Refused(_)) {
            self.start = Start::Refused(reason);
        }
        self.kill();
    }

    /// Why a dead isolate never came up.
    pub fn why_it_failed_to_start(&self) -> String {
        let mut cause = match &self.start {
            Start::Refused(reason) => reason.clone(),
            _ => format!("it {} before the handshake", self.handle.how_it_ended()),
        };
        if let Some(output) = self.handle.output_tail().filter(|output| !output.is_empty()) {
            cause += &format!("\nits output:\n{}", output.trim_end());
        }
        cause
    }

    /// A thread cannot be killed. It counts as dead, and is then told to stop.
    pub fn kill(&mut self) {
        match &self.runs_in {
            _ if self.life != Life::Alive => {}
            ProcessOrThread::Process(child) => {
                child.kill();
                self.life = Life::Killed;
            }
            ProcessOrThread::Thread(_) => self.life = Life::Dead,
        }
    }

    /// For a process that has outlived the kill of its group by a tick.
    pub fn kill_again(&self) {
        if let (Life::Killed, ProcessOrThread::Process(child)) = (self.life, &self.runs_in) {
            child.kill_directly();
        }
    }

    /// Collects what a dead isolate left, and closes its channel.
    pub fn reap(&mut self, shared: &Shared) {
        match &self.runs_in {
            ProcessOrThread::Process(child) => _ = self.handle.exit.get_or_init(|| child.reap()),
            ProcessOrThread::Thread(_) => self.handle.control().stop(),
        }
        self.read_output(shared);
        self.handle.control().close();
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
