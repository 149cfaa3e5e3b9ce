//! One of the pool's processes, from its start to its end.

use super::lease::Lease;
use super::setups::Setup;
use crate::options::{FILE_LIMIT, Options};
use crate::status::{IsolateState, IsolateStatus};
use isojit::{FailureKind, Sandbox};
use isojit_channel::linux::gauge::Gauges;
use isojit_channel::linux::process::{Child, Exit, Output, Program, limit_files};
use isojit_channel::{Control, Packet, Socket};
use isojit_protocol::handshake::{FEATURE_LEASES, FEATURE_RELAY, Hello};
use isojit_protocol::introduction::Introduction;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// The command of a pool's isolates.
pub struct Launcher {
    pub program: Program,
    /// For messages.
    pub name: String,
}

/// What a readable descriptor of an isolate means.
#[derive(Clone, Copy)]
pub enum Readable {
    Output,
    Message,
    /// The isolate has ended, and its wrapper may not have.
    WrappedDeath,
    Death,
}

/// What an isolate has once it is up.
pub struct Up {
    pub pid: u32,
    pub introduction: Introduction,
    pub gauges: Gauges,
    /// For its hosts.
    pub gauge_files: [File; 2],
    pub at: Instant,
}

pub struct PooledIsolate {
    pub number: u64,
    pub setup: Rc<Setup>,
    pub child: Child,
    pub socket: Socket,
    output: Output,
    pub born: Instant,
    pub up: Option<Up>,
    pub lease: Option<Lease>,
    /// When it came up, or was last lent or came back.
    pub idle_since: Instant,
    pub is_fresh: bool,
    pub tasks: u64,
    /// Charged while it starts, and again while it ends.
    pub waited: Duration,
    /// It is lent no more.
    pub is_ending: bool,
    /// The pool means it to exit, so that is no crash.
    pub is_dismissed: bool,
    /// Why the pool has killed it, and how its task fails.
    pub killed: Option<(FailureKind, String)>,
    pub may_speak: bool,
    may_print: bool,
    wrapped_has_died: bool,
    file_limit: u64,
}

impl PooledIsolate {
    pub fn start(
        launcher: &mut Launcher,
        number: u64,
        setup: Rc<Setup>,
        options: &Options,
    ) -> io::Result<Self> {
        // This channel only brings the settings and the setup.
        let (control, memory) =
            Control::create(&options.settings().greeting(&options.sandbox_paths, &setup.bytes))?;
        let ((socket, theirs), mut hello) = (Socket::pair()?, Hello::ours("", None));
        hello.features = FEATURE_LEASES | FEATURE_RELAY;
        socket.send(&hello.encode(), &[memory.as_fd(), control.notifier()])?;
        socket.ask_for_senders(true)?;
        let born = Instant::now();
        let (child, output) = launcher.program.spawn(theirs)?;
        Ok(Self {
            number,
            setup,
            child,
            socket,
            output,
            born,
            up: None,
            lease: None,
            idle_since: born,
            is_fresh: true,
            tasks: 0,
            waited: Duration::ZERO,
            is_ending: false,
            is_dismissed: false,
            killed: None,
            may_speak: true,
            may_print: true,
            wrapped_has_died: false,
            file_limit: FILE_LIMIT,
        })
    }

    pub fn state(&self) -> IsolateState {
        match (&self.up, &self.lease) {
            _ if self.is_ending => IsolateState::Ending,
            (None, _) => IsolateState::Starting,
            (_, None) => IsolateState::Idle,
            (_, Some(_)) => IsolateState::Lent,
        }
    }

    pub fn pid(&self) -> u32 {
        self.up.as_ref().map_or(self.child.pid(), |up| up.pid)
    }

    pub fn memory(&self) -> Option<u64> {
        self.up.as_ref()?.gauges.memory.held()
    }

    pub fn status(&self, host: Option<u32>) -> IsolateStatus {
        let confined = self.up.as_ref().is_some_and(|up| up.introduction.is_confined());
        IsolateStatus {
            pid: self.pid(),
            state: self.state(),
            host,
            tasks: self.tasks,
            memory: self.memory(),
            confined,
        }
    }

    /// A death comes last, so that what the isolate has said is heard first.
    pub fn descriptors(&self) -> impl Iterator<Item = (Readable, BorrowedFd<'_>)> {
        let all = [
            (Readable::Output, self.may_print.then(|| self.output.as_fd())),
            (Readable::Message, self.may_speak.then(|| self.socket.as_fd())),
            (Readable::WrappedDeath, self.child.wrapped().filter(|_| !self.wrapped_has_died)),
            (Readable::Death, Some(self.child.as_fd())),
        ];
        all.into_iter().filter_map(|(meaning, fd)| Some((meaning, fd?)))
    }

    /// While it is lent, its output goes to its host instead.
    pub fn read_output(&mut self) {
        self.may_print = self.output.drain(|_| {});
    }

    pub fn note_wrapped_death(&mut self) {
        self.wrapped_has_died = true;
        self.begin_to_end();
    }

    pub fn begin_to_end(&mut self) {
        if !std::mem::replace(&mut self.is_ending, true) {
            self.waited = Duration::ZERO;
        }
    }

    /// The error is why its start fails.
    pub fn read_hello(
        &mut self,
        packet: &Packet,
        options: &Options,
    ) -> Result<Introduction, String> {
        let mut introduction = Introduction::decode(&packet.bytes)?;
        if introduction.features & FEATURE_LEASES == 0 {
            return Err("its isojit is too old to know of pools".into());
        }
        introduction.check(&mut None, options.sandbox == Sandbox::Required)?;
        let pid = packet.sender.ok_or("the kernel does not say which process has answered")?;
        let mut find = || {
            self.socket.ask_for_senders(false)?;
            let gauges = self.child.find_isolate(pid)?;
            io::Result::Ok((gauges.open_files()?, gauges))
        };
        let (gauge_files, gauges) =
            find().map_err(|error| format!("it cannot be held to limits: {error}"))?;
        introduction.held = gauges.memory.held();
        if options.sandbox == Sandbox::Off {
            introduction.shortfall = Some("the pool runs without the sandbox".into());
        }
        self.idle_since = Instant::now();
        self.up = Some(Up {
            pid,
            introduction: introduction.clone(),
            gauges,
            gauge_files,
            at: self.idle_since,
        });
        Ok(introduction)
    }

    pub fn limit_files(&mut self, bytes: u64) -> io::Result<()> {
        let bytes = bytes.min(FILE_LIMIT);
        if bytes != self.file_limit {
            limit_files(self.pid(), bytes)?;
            self.file_limit = bytes;
        }
        Ok(())
    }

    /// Asks one that is not lent to exit.
    pub fn dismiss(&mut self) {
        self.is_dismissed = true;
        self.begin_to_end();
        // One that is still starting has no state worth an orderly exit.
        if self.up.is_some() { self.socket.hang_up() } else { self.child.kill() }
    }

    /// The first reason stands.
    pub fn kill(&mut self, kind: FailureKind, reason: String) {
        self.killed.get_or_insert((kind, reason));
        self.begin_to_end();
        self.child.kill();
    }

    /// The same, but it first gets a moment to print where it is.
    pub fn kill_after_backtrace(&mut self, kind: FailureKind, reason: String) {
        self.killed.get_or_insert((kind, reason));
        self.begin_to_end();
        self.child.ask_where();
    }

    /// Why a dead isolate never came up.
    pub fn why_it_failed_to_start(&mut self, exit: Exit) -> String {
        self.read_output();
        let cause =
            self.killed.take().map_or_else(|| format!("it {exit} before the handshake"), |it| it.1);
        match self.output.tail().trim_end() {
            "" => cause,
            output => format!("{cause}\nits output:\n{output}"),
        }
    }
}
