//! The compiler's view of one attempt at a task.

use super::connection::ClientConnection;
use super::lending::Lent;
use super::{CodeInfo, CompileError, Graph, fault};
use crate::{FailureKind, Fault, Stage};
use bytemuck::bytes_of;
use isojit_channel::{Wake, linux::sealed};
use isojit_protocol::HandleKind;
use isojit_protocol::{
    Failed, GraphRecord, Offer, ResultRecord, Success, TierFinished, detail, up, wants,
};
use std::os::fd::{AsFd, BorrowedFd};

/// With fewer offers left, a result wakes the client at once, so that more come in time.
const FEW_OFFERS: usize = 3;

/// An empty file in memory, to write code into and give to [`Job::succeed_with_file`].
pub fn code_file() -> std::io::Result<std::fs::File> {
    sealed::create()
}

/// Proof that a job has reported its outcome.
#[derive(Debug)]
pub struct Finished(());

/// One attempt at a task.
///
/// Once the task is cancelled, the calls that report or ask return that as an error, so a compiler
/// that uses `?` stops by itself.
pub struct Job<'a> {
    pub(super) client: &'a mut ClientConnection,
    pub(super) offer: Offer,
    name: &'a str,
    request: &'a [u8],
    inputs: Vec<&'a [u8]>,
    /// Events so far, from which handles are derived.
    events: u64,
    pub(super) expansions: u32,
    pub(super) finished: bool,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        client: &'a mut ClientConnection,
        offer: Offer,
        name: &'a str,
        request: &'a [u8],
    ) -> Self {
        let (request, inputs) = isojit_protocol::inputs::split(request);
        Self { client, offer, name, request, inputs, events: 0, expansions: 0, finished: false }
    }

    /// The compilation's id, as listeners see it.
    pub fn id(&self) -> u64 {
        self.offer.id
    }

    /// The task's name.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The task's tier.
    pub fn tier(&self) -> u32 {
        self.offer.tier
    }

    /// 1, or 2 for a retry.
    pub fn attempt(&self) -> u32 {
        self.offer.attempt
    }

    /// What to compile.
    pub fn request(&self) -> &'a [u8] {
        self.request
    }

    /// What [`Task::after`](crate::Task::after) and [`Task::input`](crate::Task::input) have added, in order.
    pub fn inputs(&self) -> &[&'a [u8]] {
        &self.inputs
    }

    /// Whether the task has been cancelled, also after the job has ended.
    #[inline]
    pub(super) fn is_cancelled(&self) -> bool {
        self.client.host.end.is_cancelled(self.client.serial)
    }

    /// Returns the cancellation, if there is one. It costs one load: call it in long loops.
    #[inline]
    pub fn check_cancelled(&self) -> Result<(), CompileError> {
        if self.finished {
            return Err(CompileError::new("the job has already ended"));
        }
        self.client.check_cancelled()
    }

    /// Asks the task's [`Compilable`](crate::Compilable) and waits for the answer. A refusal is a
    /// bailout, which the compiler may pass on or handle.
    pub fn query(&mut self, kind: u32, question: &[u8]) -> Result<Vec<u8>, CompileError> {
        self.check_cancelled()?;
        self.client.query(kind, question)
    }

    /// Says that a pass begins. The last one is named if the isolate dies.
    pub fn phase(&mut self, name: &str) -> Result<(), CompileError> {
        self.check_cancelled()?;
        self.client.host.end.set_phase(name);
        if !self.wants(wants::PHASES) {
            return Ok(());
        }
        let stamp = self.client.recent_stamp();
        self.client.send(up::PHASE, bytes_of(&stamp), name.as_bytes(), Wake::Never)
    }

    /// Adds a warning to the task's [`Summary`](crate::Summary), whether or not the job then succeeds.
    /// The first 256 are kept, each up to 4 KiB.
    pub fn warn(&mut self, text: &str) -> Result<(), CompileError> {
        self.check_cancelled()?;
        self.client.send_reason(up::WARNING, &[], text, Wake::Never)
    }

    /// Says that a stage has finished. It waits only if a listener may ask about `graph`.
    pub fn tier_finished(
        &mut self,
        stage: Stage,
        graph: Option<&dyn Graph>,
    ) -> Result<(), CompileError> {
        self.check_cancelled()?;
        if self.wants(wants::TIERS) {
            let waits = self.wants(wants::TIER_DETAILS);
            let mut lent = Lent::default();
            let graph = self.lend_graph(graph, &mut lent);
            self.post_details(&mut lent, wants::TIER_DETAILS_SHIFT)?;
            let stamp =
                if waits { self.client.timeless_stamp() } else { self.client.recent_stamp() };
            let record = TierFinished { stamp, graph, stage: stage as u64, waits: waits.into() };
            if waits {
                self.client.call(up::TIER_FINISHED, bytes_of(&record))?;
                lent.serve(self.client)?;
            } else {
                // The result is near, and with no more work it will be waited for. So the client
                // may as well wake while it is being packed.
                let is_last = stage == Stage::Backend && self.client.host.end.open_offers() == 0;
                let wake = if is_last { Wake::Now } else { Wake::Never };
                self.client.send(up::TIER_FINISHED, bytes_of(&record), &[], wake)?;
            }
        } else if stage == Stage::Backend {
            self.client.host.end.announce_result();
        }
        match Fault::from_number(self.offer.fault) {
            Some(fault) if stage == Stage::Frontend => {
                Err(fault::commit(fault, self.offer.memory_limit))
            }
            _ => Ok(()),
        }
    }

    /// Ends the job with `code`, which reaches the runtime as opaque bytes.
    pub fn succeed(
        &mut self,
        code: &[u8],
        graph: Option<&dyn Graph>,
        info: Option<&dyn CodeInfo>,
    ) -> Result<Finished, CompileError> {
        self.report_success(code, None, graph, info)
    }

    /// Like [`succeed`](Self::succeed), for large code: the runtime maps `file` instead of getting a
    /// copy. It must be a memfd that can be sealed, such as [`code_file`]'s, with no shared writable mapping.
    pub fn succeed_with_file(
        &mut self,
        file: impl AsFd,
        graph: Option<&dyn Graph>,
        info: Option<&dyn CodeInfo>,
    ) -> Result<Finished, CompileError> {
        self.report_success(&[], Some(file.as_fd()), graph, info)
    }

    fn report_success(
        &mut self,
        code: &[u8],
        file: Option<BorrowedFd<'_>>,
        graph: Option<&dyn Graph>,
        info: Option<&dyn CodeInfo>,
    ) -> Result<Finished, CompileError> {
        self.check_cancelled()?;
        let (figures, waits) = (self.wants(wants::FIGURES), self.wants(wants::SUCCESS_DETAILS));
        let mut lent = Lent::default();
        let graph = self.lend_graph(graph.filter(|_| figures), &mut lent);
        let mut result = ResultRecord::default();
        if let Some(info) = info.filter(|_| figures) {
            result =
                ResultRecord { handle: self.handle(HandleKind::Result), figures: info.data().0 };
            lent.result = Some((result.handle, info));
        }
        self.post_details(&mut lent, wants::SUCCESS_DETAILS_SHIFT)?;
        self.send_reads()?;
        if let Some(file) = file {
            sealed::seal(file);
            self.client.host.send_code_file(file)?;
        }
        // Code over the limit is not sent, and the failure that follows brings the cost.
        if code.len() <= self.client.limit {
            self.client.send_cost()?;
        }
        let record = Success {
            stamp: self.client.stamp(),
            graph,
            result,
            waits: waits.into(),
            in_file: file.is_some().into(),
        };
        let wake = self.wake_for_outcome(waits);
        self.client.send(up::SUCCESS, bytes_of(&record), code, wake)?;
        Ok(self.finish(waits, lent))
    }

    /// Ends the job with `error` now, as returning it from `compile` would.
    pub fn fail(&mut self, error: CompileError) -> Finished {
        if self.finished {
            return Finished(());
        }
        let (failure, trace) = *error.0;
        let waits = failure.kind == FailureKind::Error;
        let trace =
            trace.filter(|_| waits).map(|supplier| (self.handle(HandleKind::Trace), supplier));
        let record = Failed {
            stamp: self.client.stamp(),
            trace: trace.as_ref().map_or(0, |lent| lent.0),
            kind: failure.kind as u32,
            permanent: failure.permanent.into(),
        };
        let wake = self.wake_for_outcome(waits);
        let sent = self.send_reads().and_then(|()| self.client.send_cost()).and_then(|()| {
            self.client.send_reason(up::FAILURE, bytes_of(&record), &failure.reason, wake)
        });
        self.finish(waits && sent.is_ok(), Lent { trace, ..Lent::default() })
    }

    /// Ends the job with `error`, and the isolate with it, from where the compiler cannot return:
    /// a C++ fatal error handler, say. A thread isolate's thread is parked for good.
    pub fn fatal(&mut self, error: CompileError) -> ! {
        self.fail(error);
        self.client.leave_now()
    }

    /// Asks for a fresh isolate after this job, because this one's state can no longer be trusted.
    pub fn replace_isolate(&mut self) {
        self.client.leaving = true;
    }

    fn finish(&mut self, waits: bool, mut lent: Lent<'_>) -> Finished {
        self.finished = true;
        if waits {
            // It fails only with the connection, which then has the isolate leave.
            let _ = lent.serve(self.client);
        }
        Finished(())
    }

    #[inline]
    fn post_details(&mut self, lent: &mut Lent<'_>, shift: u32) -> Result<(), CompileError> {
        match self.offer.wants >> shift & detail::ALL {
            0 => Ok(()),
            details => lent.post(self.client, details),
        }
    }

    fn send_reads(&mut self) -> Result<(), CompileError> {
        if self.wants(wants::READS) { self.client.send_reads() } else { Ok(()) }
    }

    fn wake_for_outcome(&self, waits: bool) -> Wake {
        if waits || self.client.host.end.open_offers() < FEW_OFFERS {
            Wake::Now
        } else {
            Wake::Soon
        }
    }

    #[inline]
    pub(super) fn wants(&self, bit: u32) -> bool {
        self.offer.wants & bit != 0
    }

    #[inline]
    fn handle(&mut self, kind: HandleKind) -> u64 {
        self.events += 1;
        kind.derived(self.client.serial, self.events)
    }

    #[inline]
    fn lend_graph<'g>(&mut self, graph: Option<&'g dyn Graph>, lent: &mut Lent<'g>) -> GraphRecord {
        let Some(graph) = graph else { return GraphRecord::default() };
        let handle = self.handle(HandleKind::Graph);
        lent.graph = Some((handle, graph));
        GraphRecord { handle, node_count: graph.node_count() as u64 }
    }
}
