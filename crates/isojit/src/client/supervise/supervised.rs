//! One isolate as the supervisor has it, from its start to its end.

use super::hello::{Accepted, check_hello};
use super::launch::ProcessOrThread;
use super::meter::Meter;
use crate::client::model::Config;
use crate::client::schedule::OfferSlots;
use crate::client::state::{IsolateHandle, Shared};
use isojit_channel::linux::process::Gauges;
use isojit_protocol::handshake::PACKET_LIMIT;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What a readable descriptor of an isolate means.
#[derive(Clone, Copy)]
pub enum Readable {
    Output,
    Hello,
    /// The isolate has ended, and its wrapper may not have.
    WrappedDeath,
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
    /// A process has them from its handshake on.
    pub gauges: Option<Gauges>,
    pub meter: Meter,
    /// Charged while it starts, and again while it exits.
    pub waited: Duration,
    /// When the isolate under its wrapper ended.
    pub wrapped_died: Option<Instant>,
    may_print: bool,
}

impl SupervisedIsolate {
    pub fn new(handle: IsolateHandle, runs_in: ProcessOrThread) -> Self {
        Self {
            handle: Arc::new(handle),
            runs_in,
            start: Start::AwaitsHello,
            life: Life::Alive,
            gauges: None,
            meter: Meter::default(),
            waited: Duration::ZERO,
            wrapped_died: None,
            may_print: true,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.start, Start::Up)
    }

    /// Whether it counts towards the isolates that the client wants.
    pub fn is_staying(&self) -> bool {
        self.life == Life::Alive && self.wrapped_died.is_none() && self.handle.takes_work()
    }

    pub fn descriptors(&self) -> impl Iterator<Item = (Readable, BorrowedFd<'_>)> {
        let output = self.handle.output.as_ref().filter(|_| self.may_print);
        let hello = matches!(self.start, Start::AwaitsHello).then(|| self.handle.socket.as_fd());
        let (death, wrapped) = match &self.runs_in {
            ProcessOrThread::Process(child) => (child.as_fd(), child.wrapped()),
            ProcessOrThread::Thread(socket) => (socket.as_fd(), None),
        };
        let all = [
            (Readable::Output, output.map(AsFd::as_fd)),
            (Readable::Hello, hello),
            (Readable::WrappedDeath, wrapped.filter(|_| self.wrapped_died.is_none())),
            (Readable::Death, Some(death)),
        ];
        all.into_iter().filter_map(|(meaning, fd)| Some((meaning, fd?)))
    }

    pub fn read_output(&mut self, shared: &Shared) {
        self.may_print = shared.collect_output(&self.handle);
    }

    /// Reads the isolate's half of the handshake, and gives it if the isolate is now up. `identity` is
    /// what the client expects, if anything yet.
    pub fn read_hello(
        &mut self,
        identity: &mut Option<String>,
        config: &Config,
    ) -> Option<Accepted> {
        self.start = Start::Silent;
        let packet = match self.handle.socket.receive(PACKET_LIMIT) {
            Ok(packet) if !packet.bytes.is_empty() && self.life == Life::Alive => packet,
            // It died with the client's hello unread.
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => return None,
            Err(error) => {
                self.refuse(error.to_string());
                return None;
            }
            Ok(_) => return None,
        };
        let accepted = check_hello(&packet.bytes, identity, config)
            .and_then(|accepted| self.find_process(packet.sender).map(|()| accepted));
        let accepted = accepted.map_err(|reason| self.refuse(reason)).ok()?;
        self.handle.identity.get_or_init(|| accepted.identity.clone());
        (self.start, self.waited) = (Start::Up, Duration::ZERO);
        Some(accepted)
    }

    fn find_process(&mut self, sender: Option<u32>) -> Result<(), String> {
        let pid = sender.ok_or("the kernel does not say which process has answered")?;
        if let ProcessOrThread::Process(child) = &mut self.runs_in {
            let gauges = child.find_isolate(pid);
            self.gauges =
                Some(gauges.map_err(|error| format!("it cannot be held to limits: {error}"))?);
        }
        self.handle.info.pid.get_or_init(|| pid);
        Ok(())
    }

    /// Its descriptor for [`Readable::Death`] is ready.
    pub fn note_death(&mut self) {
        let has_ended = match &mut self.runs_in {
            ProcessOrThread::Process(child) => child.has_ended(),
            ProcessOrThread::Thread(_) => true,
        };
        self.life = if has_ended { Life::Dead } else { Life::Killed };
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
