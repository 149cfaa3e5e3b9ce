//! One isolate as its supervisor has it. This is where the life cycle and the meter meet a real process.

use crate::clock::{Elapsed, TICK};
use crate::fate::{Fate, Verdict};
use crate::life::{Event, Life, Order};
use crate::meter::{Activity, Meter, Signs};
use crate::spec::IsolateSpec;
use isojit_channel::Socket;
use isojit_channel::linux::gauge::Gauges;
use isojit_channel::linux::process::{Child, Exit};
use isojit_protocol::FailureKind;
use isojit_protocol::handshake::PACKET_LIMIT;
use isojit_protocol::introduction::Introduction;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

/// What an isolate runs in: a child process, or whatever else an owner has.
pub trait Body: Send {
    /// It is true if there is then no death to wait for.
    fn obey(&mut self, order: Order) -> bool;

    /// Its process, if that is the owner's child.
    fn child(&self) -> Option<&Child> {
        None
    }

    /// Where its hello comes.
    fn socket(&self) -> Option<&Socket> {
        None
    }

    /// It is readable once the isolate has ended.
    fn death(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Asked when [`Body::death`] is readable. After a no, that becomes readable again.
    fn has_ended(&mut self) -> bool {
        true
    }

    /// Takes the process that has answered the handshake as the isolate.
    fn find(&mut self, _pid: u32) -> io::Result<Option<Gauges>> {
        Ok(None)
    }

    /// Collects what it has left.
    fn reap(&mut self) -> Option<Exit> {
        None
    }
}

/// What a readable descriptor of an isolate means.
#[derive(Clone, Copy)]
pub enum Readable {
    /// [`Supervised::read_output`] is due.
    Output,
    /// Its hello has come, or what it says to a pool.
    Message,
    /// The isolate has ended, and its wrapper may not have.
    WrappedDeath,
    /// It has ended.
    Death,
}

/// One isolate, from its start to its end.
pub struct Supervised {
    /// Other threads condemn it through this.
    pub fate: Arc<Fate>,
    /// A process has them from its handshake on. A relay has none, as a worker measures its compiler.
    pub gauges: Option<Gauges>,
    /// Its socket is watched. That ends with its hello, unless the owner sets it again.
    pub may_speak: bool,
    body: Box<dyn Body>,
    spec: Arc<IsolateSpec>,
    life: Life,
    meter: Meter,
    /// Known from the handshake on. Under a wrapper it is not the child's.
    pid: Option<u32>,
    has_come_up: bool,
    may_print: bool,
    wrapped_has_died: bool,
}

impl Supervised {
    /// One that is starting.
    pub fn new(body: impl Body + 'static, fate: Fate, spec: Arc<IsolateSpec>) -> Self {
        Self {
            fate: fate.into(),
            gauges: None,
            may_speak: true,
            body: Box::new(body),
            spec,
            life: Life::Starting(Duration::ZERO),
            meter: Meter::default(),
            pid: None,
            has_come_up: false,
            may_print: true,
            wrapped_has_died: false,
        }
    }

    /// Where it is in its life.
    pub fn life(&self) -> Life {
        self.life
    }

    /// Whether it has ever been up.
    pub fn has_come_up(&self) -> bool {
        self.has_come_up
    }

    /// What it has been charged.
    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// Its process, if that is the owner's child.
    pub fn child(&self) -> Option<&Child> {
        self.body.child()
    }

    /// Its own id, or until the handshake its child's.
    pub fn pid(&self) -> Option<u32> {
        self.pid.or(self.child().map(Child::pid))
    }

    fn step(&mut self, event: Event) {
        let (life, order) = self.life.step(event, &self.spec);
        let is_gone = order.is_some_and(|order| self.body.obey(order));
        self.life = if is_gone { Life::Dead } else { life };
    }

    /// A death comes last, so that what the isolate has said is heard first.
    pub(crate) fn descriptors(&self) -> impl Iterator<Item = (Readable, BorrowedFd<'_>)> {
        let output = self.fate.output.as_ref().map(AsFd::as_fd);
        let all = [
            (Readable::Output, self.may_print, output),
            (Readable::Message, self.may_speak, self.body.socket().map(AsFd::as_fd)),
            (Readable::WrappedDeath, !self.wrapped_has_died, self.child().and_then(Child::wrapped)),
            (Readable::Death, true, self.body.death()),
        ];
        let watched = all.into_iter().filter(|&(_, is_watched, _)| is_watched);
        watched.filter_map(|(meaning, _, fd)| Some((meaning, fd?)))
    }

    /// Reads what it has printed, and shows that to `pass_on`.
    pub fn read_output(&mut self, pass_on: impl FnMut(&[u8])) {
        self.may_print = self.fate.output.as_ref().is_some_and(|output| output.drain(pass_on));
    }

    /// Reads its half of the handshake, and gives that if the isolate is fit. With no `identity`, any will
    /// do. The owner must then call [`Supervised::come_up`] or [`Supervised::refuse`].
    pub fn read_hello(&mut self, identity: Option<&str>) -> Option<Introduction> {
        self.may_speak = false;
        let introduction = self.try_read_hello(identity);
        introduction.unwrap_or_else(|error| {
            self.refuse(error.to_string());
            None
        })
    }

    /// `None` if it has closed its socket without a word. Its death or the time-out will tell the rest.
    fn try_read_hello(&mut self, identity: Option<&str>) -> io::Result<Option<Introduction>> {
        let (Some(socket), Life::Starting(_)) = (self.body.socket(), self.life) else {
            return Ok(None);
        };
        let packet = match socket.receive(PACKET_LIMIT) {
            Ok(packet) if packet.bytes.is_empty() => return Ok(None),
            // It died with the owner's hello unread.
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => return Ok(None),
            packet => packet?,
        };
        socket.ask_for_senders(false)?;
        let unfit = |why: &dyn std::fmt::Display| io::Error::other(why.to_string());
        let mut introduction = Introduction::decode(&packet.bytes).map_err(|why| unfit(&why))?;
        introduction.check(identity, self.spec.needs_sandbox()).map_err(|why| unfit(&why))?;
        let pid = packet.sender;
        let pid =
            pid.ok_or_else(|| unfit(&"the kernel does not say which process has answered"))?;
        let found = self.body.find(pid);
        self.gauges =
            found.map_err(|why| unfit(&format_args!("it cannot be held to limits: {why}")))?;
        self.pid = Some(pid);
        // Measuring would slow every restart.
        if self.spec.recycles_above().is_some() {
            introduction.held = self.memory();
        }
        Ok(Some(introduction))
    }

    /// The bytes that it holds, as the memory limit counts them.
    pub fn memory(&self) -> Option<u64> {
        self.gauges.as_ref()?.memory.held()
    }

    /// It can work from now on.
    pub fn come_up(&mut self) {
        self.has_come_up = true;
        self.step(Event::CameUp);
    }

    /// Fails its start.
    pub fn refuse(&mut self, reason: String) {
        self.kill(Verdict::new(FailureKind::Crashed, reason));
    }

    /// Lets it exit. The owner stops its channel.
    pub fn dismiss(&mut self) {
        self.step(Event::Dismissed);
    }

    /// It is on its way out, and is killed if that takes longer than its grace.
    pub fn note_exiting(&mut self) {
        self.step(Event::Exiting);
    }

    /// Kills it at once.
    pub fn kill(&mut self, verdict: Verdict) {
        self.fate.condemn(verdict);
        self.step(Event::Condemned);
    }

    /// Kills it, after a moment in which it can print where it is.
    pub fn kill_after_backtrace(&mut self, verdict: Verdict) {
        self.fate.condemn(verdict);
        // One that is not measured is a relay, whose backtrace says nothing of the compiler.
        self.step(if self.gauges.is_some() { Event::OutOfTime } else { Event::Condemned });
    }

    /// Carries out a verdict that another thread has passed.
    pub fn end_if_condemned(&mut self) {
        match (self.fate.verdict().cloned(), self.life) {
            (None, _) | (_, Life::Answering(_)) => {}
            (Some(verdict), _) if verdict.kind == FailureKind::TimedOut => {
                self.kill_after_backtrace(verdict);
            }
            (Some(verdict), _) => self.kill(verdict),
        }
    }

    /// For [`Readable::WrappedDeath`]. The wrapper gets the grace to pass its isolate's status on.
    pub fn note_wrapped_death(&mut self) {
        self.wrapped_has_died = true;
        self.note_exiting();
    }

    /// For [`Readable::Death`], or when the owner has been told of it.
    pub fn note_death(&mut self) {
        if self.body.has_ended() {
            self.step(Event::Died);
        } else {
            self.note_wrapped_death();
        }
    }

    /// Times its start or its exit.
    pub fn pass_time(&mut self, elapsed: Elapsed) {
        let before = self.life;
        let is_slow_to_go = match before {
            Life::Leaving(time) => time >= TICK,
            life => matches!(life, Life::Answering(_)),
        };
        if is_slow_to_go && let Some(verdict) = self.meter.over_memory(&self.gauges, &self.spec) {
            return self.kill(verdict);
        }
        self.step(Event::Passed(elapsed.running));
        if matches!(before, Life::Starting(_)) && !self.life.is_staying() {
            let limit = self.spec.start_timeout;
            self.refuse(format!("it did not answer the handshake within {limit:?}"));
        }
    }

    /// Charges it for a tick. The owner passes the verdict, if that still holds.
    pub fn charge(
        &mut self,
        activity: Activity,
        signs: Signs,
        elapsed: Elapsed,
    ) -> Option<Verdict> {
        self.meter.charge(activity, signs, &self.gauges, elapsed, &self.spec)
    }

    /// Collects the status and the last output of one that is dead, or has been killed.
    pub fn reap(&mut self, pass_on: impl FnMut(&[u8])) {
        if let Some(exit) = self.body.reap() {
            self.fate.exit.get_or_init(|| exit);
        }
        self.read_output(pass_on);
    }

    /// Ends it without waiting for a tick, for an owner that has panicked.
    pub fn destroy(&mut self) {
        self.body.obey(Order::Kill);
        self.body.obey(Order::KillAgain(Duration::ZERO));
        self.reap(|_| {});
    }
}
