//! The isolate's connection to the client.

use super::CompileError;
use crate::Failure;
use bytemuck::bytes_of;
use isojit_channel::linux::clock::RecentClock;
use isojit_channel::linux::process;
use isojit_channel::linux::reads::{Access, Reads};
use isojit_channel::{ChannelError, Wake};
use isojit_process::inside::Host;
use isojit_protocol::{
    Query, RECORD_ALLOWANCE, Refused, Stamp, TEXT_LIMIT, Violation, down, service, split, up,
};
use std::io::{self, Write};

pub(super) struct ClientConnection {
    pub host: Host,
    pub is_process: bool,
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
    /// The serial and the context handle of the offer being worked on.
    pub serial: u64,
    pub context: u64,
    /// Kept between events, so that waiting in one allocates nothing.
    pub inbox: Vec<u8>,
    clock: RecentClock,
}

impl ClientConnection {
    pub fn new(host: Host, is_process: bool) -> Self {
        Self {
            limit: host.settings.message_limit as usize,
            host,
            is_process,
            costs: None,
            reads: None,
            reads_sent: 0,
            leaving: false,
            serial: 0,
            context: 0,
            inbox: Vec::new(),
            clock: RecentClock::default(),
        }
    }

    /// Leaves without running any more of the compiler's code.
    pub fn leave_now(&mut self) -> ! {
        if self.is_process {
            let _ = io::stdout().flush();
        }
        self.host.say_it_leaves();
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
        self.host.end.call(tag, record, &mut self.clock).map_err(|error| self.lost(error))
    }

    #[inline]
    pub fn check_cancelled(&self) -> Result<(), CompileError> {
        match self.host.end.is_cancelled(self.serial) {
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
        self.host.end.send(tag, record, bytes, wake).map_err(|error| self.lost(error))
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
        self.host.end.receive(out).map_err(|error| self.lost(error))
    }

    pub fn query(&mut self, kind: u32, question: &[u8]) -> Result<Vec<u8>, CompileError> {
        self.ask(service::RUNTIME, kind, question)
    }

    pub fn query_for_supplier(
        &mut self,
        kind: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, CompileError> {
        self.ask_with_tag(up::SUPPLIER_QUERY, service::RUNTIME, kind, question)
    }

    pub fn ask(
        &mut self,
        service: u32,
        kind: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, CompileError> {
        self.ask_with_tag(up::QUERY, service, kind, question)
    }

    fn ask_with_tag(
        &mut self,
        tag: u8,
        service: u32,
        kind: u32,
        question: &[u8],
    ) -> Result<Vec<u8>, CompileError> {
        self.check_cancelled()?;
        let record = Query { stamp: self.stamp(), kind, service };
        self.send(tag, bytes_of(&record), question, Wake::Now)?;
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
        self.leaving |= !self.host.is_borrower;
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
