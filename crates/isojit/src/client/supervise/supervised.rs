//! One isolate as the supervisor has it, from its start to its end.

use super::launch::RunsIn;
use super::meter::{Meter, over_memory};
use crate::Sandbox;
use crate::client::model::Config;
use crate::client::schedule::OfferSlots;
use crate::client::state::{IsolateHandle, Route, Shared};
use isojit_channel::linux::gauge::Gauges;
use isojit_protocol::handshake::PACKET_LIMIT;
use isojit_protocol::introduction::Introduction;
use isojit_protocol::pool::FromHost;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a pool gets to say that it has killed an isolate.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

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
    runs_in: RunsIn,
    pub start: Start,
    pub life: Life,
    /// A process has them from its handshake on.
    pub gauges: Option<Gauges>,
    pub meter: Meter,
    /// Charged while it starts, and again while it exits.
    pub waited: Duration,
    /// When the isolate under its wrapper ended.
    pub wrapped_died: Option<Instant>,
    /// It is from the second of two commands.
    pub is_fall_back: bool,
    may_print: bool,
}

impl SupervisedIsolate {
    pub fn new(handle: IsolateHandle, runs_in: RunsIn) -> Self {
        Self {
            handle: Arc::new(handle),
            start: if let RunsIn::Pool(_) = runs_in { Start::Up } else { Start::AwaitsHello },
            runs_in,
            life: Life::Alive,
            gauges: None,
            meter: Meter::default(),
            waited: Duration::ZERO,
            wrapped_died: None,
            is_fall_back: false,
            may_print: true,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.start, Start::Up)
    }

    /// Whether it counts towards the isolates that the client wants.
    pub fn is_staying(&self) -> bool {
        self.life == Life::Alive && self.wrapped_died.is_none() && self.handle.is_in_service()
    }

    pub fn takes_work(&self) -> bool {
        self.handle.takes_work()
    }

    pub fn descriptors(&self) -> impl Iterator<Item = (Readable, BorrowedFd<'_>)> {
        let output = self.handle.output.as_ref().filter(|_| self.may_print);
        let hello = match (&self.start, &self.handle.route) {
            (Start::AwaitsHello, Route::Own(socket)) => Some(socket.as_fd()),
            _ => None,
        };
        let (death, wrapped) = match &self.runs_in {
            RunsIn::Process(child) => (Some(child.as_fd()), child.wrapped()),
            RunsIn::Thread(socket) => (Some(socket.as_fd()), None),
            RunsIn::Pool(_) => (None, None),
        };
        let all = [
            (Readable::Output, output.map(AsFd::as_fd)),
            (Readable::Hello, hello),
            (Readable::WrappedDeath, wrapped.filter(|_| self.wrapped_died.is_none())),
            (Readable::Death, death),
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
    ) -> Option<Introduction> {
        self.start = Start::Silent;
        let Route::Own(socket) = &self.handle.route else { return None };
        let packet = match socket.receive(PACKET_LIMIT) {
            Ok(packet) if !packet.bytes.is_empty() && self.life == Life::Alive => packet,
            // It died with the client's hello unread.
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => return None,
            Err(error) => {
                self.refuse(error.to_string());
                return None;
            }
            Ok(_) => return None,
        };
        let accepted = Introduction::decode(&packet.bytes).and_then(|introduction| {
            introduction.check(identity, config.sandbox == Sandbox::Required)?;
            if introduction.is_relay() && config.cache.as_ref().is_some_and(|it| it.build.is_none())
            {
                let reason = "the cache cannot tell when a cluster's compiler changes";
                return Err(format!("{reason}. Name the compiler's build"));
            }
            self.find_process(packet.sender)?;
            // The worker holds the compiler to limits.
            self.gauges.take_if(|_| introduction.is_relay());
            // Measuring would slow every restart.
            let gauges = self.gauges.as_ref().filter(|_| config.settings().recycle_bytes != 0);
            Ok(Introduction { held: gauges.and_then(|it| it.memory.held()), ..introduction })
        });
        let accepted = accepted.map_err(|reason| self.refuse(reason)).ok()?;
        self.handle.introduce(&accepted);
        (self.start, self.waited) = (Start::Up, Duration::ZERO);
        Some(accepted)
    }

    fn find_process(&mut self, sender: Option<u32>) -> Result<(), String> {
        let pid = sender.ok_or("the kernel does not say which process has answered")?;
        if let RunsIn::Process(child) = &mut self.runs_in {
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
            RunsIn::Process(child) => child.has_ended(),
            RunsIn::Thread(_) | RunsIn::Pool(_) => true,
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
        let backtrace = self.handle.has_timed_out() && !self.handle.is_relay();
        match &mut self.runs_in {
            _ if self.life != Life::Alive => {}
            RunsIn::Process(child) if backtrace => {
                child.ask_where();
                self.life = Life::Killed;
            }
            RunsIn::Process(child) => {
                child.kill();
                self.life = Life::Killed;
            }
            RunsIn::Thread(_) => self.life = Life::Dead,
            // Only the pool knows whether the isolate has gone on to another host.
            RunsIn::Pool(lease) => {
                lease.pool.tell(&FromHost::Kill { lease: lease.number, backtrace });
                self.life = Life::Killed;
            }
        }
    }

    /// Acts on what other threads have decided about it.
    pub fn end_if_due(&mut self) {
        match &self.runs_in {
            _ if self.handle.must_be_killed() => self.kill(),
            _ if !self.handle.is_retired() => {}
            // The pool sees to the rest.
            RunsIn::Pool(lease) if self.life == Life::Alive => {
                lease.pool.tell(&FromHost::Release { lease: lease.number });
                self.life = Life::Dead;
            }
            // One that is still starting has no state worth an orderly exit.
            _ if !self.is_up() => self.kill(),
            _ => {}
        }
    }

    /// A pool that is stopped must not hold up a task's failure.
    pub fn time_kill_by_pool(&mut self, time: Duration) {
        if let (Life::Killed, RunsIn::Pool(_)) = (self.life, &self.runs_in) {
            self.waited += time;
            self.life = if self.waited < KILL_PATIENCE { Life::Killed } else { Life::Dead };
        }
    }

    /// For a process that has outlived its kill by a tick. One that is printing its backtrace is spared for
    /// a moment, unless it passes its memory limit meanwhile.
    pub fn kill_again(&self, config: &Config) {
        let has_grown =
            || over_memory(self.meter.memory_limit(config), self.gauges.as_ref()).is_some();
        match &self.runs_in {
            _ if self.life != Life::Killed => {}
            RunsIn::Process(child) if !child.may_be_answering() || has_grown() => {
                child.kill();
                child.kill_directly();
            }
            RunsIn::Pool(lease) if self.handle.has_timed_out() && has_grown() => {
                lease.pool.tell(&FromHost::Kill { lease: lease.number, backtrace: false });
            }
            _ => {}
        }
    }

    /// Collects what a dead isolate left, and closes its channel.
    pub fn reap(&mut self, shared: &Shared) {
        match &self.runs_in {
            RunsIn::Process(child) => _ = self.handle.exit.get_or_init(|| child.reap()),
            RunsIn::Thread(_) | RunsIn::Pool(_) => self.handle.control().stop(),
        }
        self.read_output(shared);
        self.handle.control().close();
    }
}
