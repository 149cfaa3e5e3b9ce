//! One isolate, as the client's threads share it.

use super::offer_writer::OfferWriter;
use super::pool::Lease;
use super::reads::IsolateReads;
use crate::client::model::{Config, IsolateInfo, RelayInfo};
use crate::client::schedule::{OfferSlots, QueuedTask, TaskPayload};
use crate::{Failure, FailureKind};
use isojit_channel::linux::process::{Exit, Output};
use isojit_channel::{Control, Socket};
use isojit_protocol::handshake::FEATURE_READS;
use isojit_protocol::introduction::Introduction;
use isojit_protocol::relay::UNREACHABLE;
use isojit_protocol::{Offer, wants};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// What the supervisor has seen an attempt use so far.
#[derive(Clone, Copy)]
pub struct Sample {
    pub serial: u64,
    pub cpu: Duration,
    pub peak: u64,
}

/// How descriptors cross between the client and the isolate.
pub enum Route {
    Own(Socket),
    Pool(Arc<Lease>),
}

pub struct IsolateHandle {
    pub info: IsolateInfo,
    pub route: Route,
    /// `None` for a thread.
    pub output: Option<Output>,
    pub identity: OnceLock<String>,
    pub exit: OnceLock<Exit>,
    /// For the summary of a task that it does not survive.
    pub last_sample: Mutex<Option<Sample>>,
    pub reads: Mutex<IsolateReads>,
    /// It has said that it tells what it reads.
    pub tells_reads: OnceLock<bool>,
    offers: OfferWriter,
    config: Arc<Config>,
    is_retired: AtomicBool,
    /// It gets no more offers, and is retired once its task has ended.
    is_winding_down: AtomicBool,
    /// The supervisor kills an isolate that has one, and its task fails in this way.
    kill_reason: OnceLock<Failure>,
}

impl IsolateHandle {
    pub fn new(
        control: Arc<Control>,
        route: Route,
        output: Option<Output>,
        config: Arc<Config>,
    ) -> Self {
        let (pid, is_in_callback, index, relay) = Default::default();
        let is_lent = matches!(route, Route::Pool(_));
        let info = IsolateInfo { pid, is_in_callback, index, control, is_lent, relay };
        let (identity, exit, last_sample, offers, is_retired, kill_reason) = Default::default();
        Self {
            info,
            route,
            output,
            identity,
            exit,
            last_sample,
            reads: Mutex::default(),
            tells_reads: OnceLock::new(),
            offers,
            config,
            is_retired,
            is_winding_down: false.into(),
            kill_reason,
        }
    }

    #[inline]
    pub fn control(&self) -> &Control {
        &self.info.control
    }

    /// For an isolate that dispatch has taken up.
    #[inline]
    pub fn index(&self) -> usize {
        *self.info.index.get().expect("set when dispatch connects")
    }

    /// Takes what it has said of itself. The caller then sets its `pid`.
    pub fn introduce(&self, introduction: &Introduction) {
        self.identity.get_or_init(|| introduction.identity.clone());
        self.tells_reads.get_or_init(|| introduction.features & FEATURE_READS != 0);
        if introduction.is_relay() {
            self.info.relay.get_or_init(RelayInfo::default);
        }
    }

    pub fn is_relay(&self) -> bool {
        self.info.relay.get().is_some()
    }

    /// Whether the client has started the compiler itself, and so knows its command and sees its files.
    pub fn is_own_compiler(&self) -> bool {
        self.lease().is_none() && !self.is_relay()
    }

    /// Why a relay has exited, if that was for want of its cluster.
    pub fn why_it_lost_its_cluster(&self) -> Option<String> {
        let has_lost = self.is_relay() && self.exit.get() == Some(&Exit::Status(UNREACHABLE));
        let output = self.output_tail().filter(|_| has_lost)?;
        Some(output.lines().last().unwrap_or_default().into())
    }

    pub fn lease(&self) -> Option<&Lease> {
        if let Route::Pool(lease) = &self.route { Some(lease) } else { None }
    }

    /// Whether it is a channel to which a pool has yet to lend an isolate.
    pub fn awaits_grant(&self) -> bool {
        self.lease().is_some() && self.info.pid.get().is_none()
    }

    /// False once it is leaving or dead.
    pub fn is_in_service(&self) -> bool {
        !(self.is_retired() || self.must_be_killed() || self.control().is_closed())
    }

    pub(super) fn mark_winding_down(&self) {
        // Relaxed: as in `mark_retired`.
        self.is_winding_down.store(true, Ordering::Relaxed);
    }

    /// It gets no more work. `State::retire` also tells it and the supervisor.
    pub(super) fn mark_retired(&self) -> bool {
        // Relaxed: it changes under the client's lock, and guards no data.
        !self.is_retired.swap(true, Ordering::Relaxed)
    }

    pub fn is_retired(&self) -> bool {
        // Relaxed: as in `mark_retired`.
        self.is_retired.load(Ordering::Relaxed)
    }

    /// The first reason stands. The caller must wake the supervisor.
    pub fn request_kill(&self, reason: Failure) {
        self.kill_reason.get_or_init(|| reason);
    }

    #[inline]
    pub fn must_be_killed(&self) -> bool {
        self.kill_reason.get().is_some()
    }

    pub fn has_timed_out(&self) -> bool {
        self.kill_reason.get().is_some_and(|reason| reason.kind == FailureKind::TimedOut)
    }

    /// The failure of the task that it ran when it died.
    pub fn cause_of_death(&self) -> Failure {
        let (mut failure, phase) = (self.cause_without_phase(), self.control().phase());
        if !phase.is_empty() {
            failure.reason += &format!(" in phase {phase}");
        }
        failure
    }

    pub fn cause_without_phase(&self) -> Failure {
        // Its time can run out while it prints the backtrace of a crash.
        let crashed_first =
            self.has_timed_out() && self.exit.get().is_some_and(|exit| exit.is_a_fault());
        self.kill_reason.get().filter(|_| !crashed_first).cloned().unwrap_or_else(|| {
            if !self.exit.get().is_some_and(|exit| exit.is_for_file_size()) {
                let who = if self.is_relay() { "relay" } else { "isolate" };
                let reason = format!("the {who} {}", self.how_it_ended());
                let kind = match self.exit.get() {
                    Some(Exit::OutOfMemory) => FailureKind::OutOfMemory,
                    _ => FailureKind::Crashed,
                };
                return Failure::new(kind, reason);
            }
            let limit = self.config.code_file_limit;
            let reason = format!(
                "the isolate wrote a file past the limit of {limit} bytes, or past the host's own"
            );
            Failure::new(FailureKind::OutOfMemory, reason)
        })
    }

    /// The failure of a task that was running when its lease ended.
    pub fn cause_of_lost_lease(&self) -> Failure {
        let unexplained = || Failure::bailout("the pool took the isolate back", false);
        self.kill_reason.get().cloned().unwrap_or_else(unexplained)
    }

    pub fn how_it_ended(&self) -> String {
        self.exit.get().map_or("ended".into(), Exit::to_string)
    }

    pub fn output_tail(&self) -> Option<String> {
        let remote = self.info.relay.get().and_then(|relay| relay.last_output.get());
        remote.cloned().or_else(|| self.output.as_ref().map(Output::tail))
    }

    pub(super) fn has_unwritten_offers(&self) -> bool {
        self.offers.has_unwritten()
    }

    /// Passes on what was decided under the lock.
    pub(super) fn flush(&self) {
        if self.is_retired() { self.control().stop() } else { self.offers.write(self.control()) }
    }
}

impl OfferSlots for Arc<IsolateHandle> {
    type Payload = TaskPayload;

    fn offer(&self, slot: usize, queued: &QueuedTask) -> u64 {
        let (TaskPayload { task, retry }, config) = (&queued.payload, &self.config);
        let (request, attempt) = (&task.info.request, if retry.is_some() { 2 } else { 1 });
        let extras = match retry {
            Some(_) => wants::DUMPS | wants::DIAGNOSTICS | wants::EXPANSIONS,
            None if config.dumps.covers(&request.name) => wants::DUMPS,
            None if config.records() => wants::PROFILE_COPIES,
            None => 0,
        };
        let mut record = Offer {
            context: task.context.to_bits(),
            id: task.info.id,
            name_length: request.name.len() as u64,
            request_length: request.bytes.len() as u64,
            memory_limit: queued.status.limits.memory.unwrap_or(0),
            tier: task.info.tier,
            attempt,
            wants: task.wants | extras | if config.detailed_summaries { wants::PHASES } else { 0 },
            fault: config.fault_for(&request.name, attempt).map_or(0, |fault| fault as u32),
        };
        if let Some(forwarding) = &task.forwarding {
            let Offer { id, attempt, wants, fault, .. } = forwarding.offer;
            record =
                Offer { id, attempt, wants: wants | task.wants | wants::READS, fault, ..record };
        }
        // A pool's slots are filled before it is known what it lends.
        let terms = (self.is_relay() || self.lease().is_some()).then(|| task.terms());
        self.offers.add(slot, record, terms, request.clone())
    }

    fn withdraw(&self, slot: usize, serial: u64) -> bool {
        self.offers.withdraw(self.control(), slot, serial)
    }

    fn is_open(&self, slot: usize, serial: u64) -> bool {
        self.offers.is_open(self.control(), slot, serial)
    }

    fn cancel(&self, serial: u64) {
        self.control().cancel(serial);
    }

    fn takes_work(&self) -> bool {
        // Relaxed: as in `mark_retired`.
        self.is_in_service() && !self.is_winding_down.load(Ordering::Relaxed)
    }
}
