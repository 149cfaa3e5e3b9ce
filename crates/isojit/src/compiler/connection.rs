//! The isolate's connection to the client.

use super::CompileError;
use super::confine::decode_paths;
use crate::Failure;
use bytemuck::bytes_of;
use isojit_channel::linux::clock::RecentClock;
use isojit_channel::linux::process;
use isojit_channel::linux::reads::{Access, Reads};
use isojit_channel::{ChannelError, IsolateEnd, Socket, Wake};
use isojit_profile::StoreReader;
use isojit_protocol::pool::{CODE_FILE, FromIsolate, Message, ToIsolate};
use isojit_protocol::{
    Query, RECORD_ALLOWANCE, Refused, Settings, Stamp, TEXT_LIMIT, Violation, down, service, split,
    up,
};
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

/// What the client has sent ahead.
pub(super) struct Greeting {
    pub settings: Settings,
    pub paths: Vec<PathBuf>,
    pub setup: Vec<u8>,
}

pub(super) struct ClientConnection {
    pub end: IsolateEnd,
    /// To the client, or to the pool that has lent the isolate to it.
    pub socket: Arc<Socket>,
    pub is_process: bool,
    pub is_lent: bool,
    pub profiles: Option<StoreReader>,
    pub settings: Settings,
    pub takes_warnings: bool,
    pub takes_dump_times: bool,
    /// Set if the client wants costs.
    pub costs: Option<super::cost::CostMeter>,
    /// Set if the isolate notes what it reads.
    pub reads: Option<Reads>,
    /// How many of those this client has been sent.
    reads_sent: usize,
    /// The most loose bytes in a message.
    pub limit: usize,
    /// The isolate takes no further job.
    pub leaving: bool,
    /// Those that it has begun for this client.
    pub jobs: u64,
    /// The serial and the context handle of the offer being worked on.
    pub serial: u64,
    pub context: u64,
    /// Kept between events, so that waiting in one allocates nothing.
    pub inbox: Vec<u8>,
    clock: RecentClock,
}

impl ClientConnection {
    /// Maps a channel, from its memory and notifier, and any profile store.
    pub fn open(
        socket: Arc<Socket>,
        is_process: bool,
        (memory, notifier): (OwnedFd, OwnedFd),
        store: Option<OwnedFd>,
    ) -> Result<(Self, Greeting), String> {
        let (end, greeting) = IsolateEnd::open(memory, notifier, |greeting| {
            let (settings, paths, setup) = Settings::split(greeting)
                .map_err(|violation| io::Error::other(violation.to_string()))?;
            let greeting = Greeting { settings, paths: decode_paths(paths), setup: setup.to_vec() };
            Ok((settings.channel_options(), greeting))
        })
        .map_err(|error| format!("cannot map the shared memory: {error}"))?;
        let profiles = store.map(StoreReader::open).transpose();
        let client = Self {
            end,
            socket,
            is_process,
            is_lent: false,
            profiles: profiles.map_err(|error| format!("cannot map the profile store: {error}"))?,
            settings: greeting.settings,
            takes_warnings: false,
            takes_dump_times: false,
            costs: None,
            reads: None,
            reads_sent: 0,
            limit: greeting.settings.message_limit as usize,
            leaving: false,
            jobs: 0,
            serial: 0,
            context: 0,
            inbox: Vec::new(),
            clock: RecentClock::default(),
        };
        Ok((client, greeting))
    }

    /// When this returns, the client can have the file.
    pub fn send_code_file(&self, file: BorrowedFd<'_>) -> io::Result<()> {
        self.socket.send(CODE_FILE, &[file])?;
        // The sandbox allows no other socket, so a pool passes the descriptor on, and then answers.
        if self.is_lent {
            self.socket.await_packet(ToIsolate::LIMIT, None).map(drop)
        } else {
            Ok(())
        }
    }

    /// Whoever does not hear it learns of the isolate's end instead.
    pub fn say_it_leaves(&mut self) {
        if self.is_lent {
            let _ = self
                .socket
                .send(&FromIsolate::Returned { tasks: self.jobs, exits: true }.encode(), &[]);
        } else {
            let _ = self.send(up::LEAVING, &[], &[], Wake::Now);
        }
    }

    /// Leaves without running any more of the compiler's code.
    pub fn leave_now(&mut self) -> ! {
        if self.is_process {
            let _ = io::stdout().flush();
        }
        self.say_it_leaves();
        if self.is_process {
            process::exit_now(0);
        }
        loop {
            std::thread::park();
        }
    }

    #[inline]
    pub fn stamp(&mut self) -> Stamp {
        Stamp { context: self.context, time: self.clock.exact() }
    }

    /// For an event that is posted.
    #[inline]
    pub fn recent_stamp(&mut self) -> Stamp {
        Stamp { context: self.context, time: self.clock.recent() }
    }

    /// For [`ClientConnection::call`], which passes the time beside the message.
    #[inline]
    pub fn timeless_stamp(&self) -> Stamp {
        Stamp { context: self.context, time: 0 }
    }

    #[inline(always)]
    pub fn call(&mut self, tag: u8, record: &[u8]) -> Result<(), CompileError> {
        self.end.call(tag, record, &mut self.clock).map_err(|error| self.lost(error))
    }

    #[inline]
    pub fn check_cancelled(&self) -> Result<(), CompileError> {
        match self.end.is_cancelled(self.serial) {
            true => Err(CompileError::of(Failure::cancelled())),
            false => Ok(()),
        }
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        tag: u8,
        record: &[u8],
        bytes: &[u8],
        wake: Wake,
    ) -> Result<(), CompileError> {
        if bytes.len() > self.limit {
            return Err(self.too_large(bytes.len()));
        }
        self.end.send(tag, record, bytes, wake).map_err(|error| self.lost(error))
    }

    /// Comes just before a job's outcome.
    #[inline]
    pub fn send_cost(&mut self) -> Result<(), CompileError> {
        match self.costs.as_ref().map(|costs| costs.so_far()) {
            Some(cost) => self.send(up::COST, bytes_of(&cost), &[], Wake::Never),
            None => Ok(()),
        }
    }

    /// Comes before the outcome of a job that a cache may keep.
    pub fn send_reads(&mut self) -> Result<(), CompileError> {
        let Some(reads) = &mut self.reads else { return Ok(()) };
        let unsent: Vec<_> = reads.so_far()[self.reads_sent..].iter().map(Access::encode).collect();
        for mut access in unsent {
            if access.len() > self.limit + RECORD_ALLOWANCE {
                access = Access::unknown("a path is over the message limit").encode();
            }
            self.send(up::READ, &access, &[], Wake::Never)?;
            self.reads_sent += 1;
        }
        Ok(())
    }

    /// Sends a reason, cut to the limit rather than lost.
    pub fn send_reason(
        &mut self,
        tag: u8,
        record: &[u8],
        reason: &str,
        wake: Wake,
    ) -> Result<(), CompileError> {
        let limit = self.limit.min(TEXT_LIMIT);
        self.send(tag, record, &reason.as_bytes()[..reason.floor_char_boundary(limit)], wake)
    }

    #[inline(always)]
    pub fn receive(&mut self, out: &mut Vec<u8>) -> Result<u8, CompileError> {
        self.end.receive(out).map_err(|error| self.lost(error))
    }

    pub fn query(&mut self, kind: u32, question: &[u8]) -> Result<Vec<u8>, CompileError> {
        self.ask(service::RUNTIME, kind, question)
    }

    pub fn ask(
        &mut self,
        service: u32,
        kind: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, CompileError> {
        self.check_cancelled()?;
        let record = Query { stamp: self.stamp(), kind, service };
        self.send(up::QUERY, bytes_of(&record), question, Wake::Now)?;
        let mut reply = Vec::new();
        let tag = self.receive(&mut reply)?;
        self.check_cancelled()?;
        match tag {
            down::ANSWER => Ok(reply),
            down::REFUSAL => {
                let (refused, reason) =
                    split::<Refused>(&reply).map_err(|violation| self.broken(violation))?;
                Err(CompileError::of(Failure::bailout(
                    String::from_utf8_lossy(reason),
                    refused.permanent != 0,
                )))
            }
            _ => Err(self.broken(Violation::unexpected(tag))),
        }
    }

    #[cold]
    fn too_large(&self, length: usize) -> CompileError {
        CompileError::new(format!("{length} bytes are over the message limit of {}", self.limit))
    }

    #[cold]
    fn lost(&mut self, error: ChannelError) -> CompileError {
        if error != ChannelError::Closed {
            return self.broken(error.into());
        }
        // A lent one has a pool to go back to.
        self.leaving |= !self.is_lent;
        CompileError::of(Failure::cancelled())
    }

    /// The two sides are out of step, so a process can only die, which the client understands.
    #[cold]
    pub fn broken(&mut self, violation: Violation) -> CompileError {
        if self.is_process {
            eprintln!("isojit: {violation}");
            process::exit_now(70);
        }
        self.leaving = true;
        CompileError::new(violation.to_string())
    }
}
