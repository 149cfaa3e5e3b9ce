//! One attempt at a task: its messages become events, and then an outcome.

use super::callbacks::{Callbacks, announce, as_hosts_time};
use super::calls::{LazyCalls, answer_query, reply};
use super::diagnostics::take_message;
use super::ending::conclude;
use super::outcome::{AttemptRecord, Outcome, Report, decide};
use super::timing::Timing;
use crate::client::model::{
    AcceptedTask, AttemptInfo, Code, Details, Event, Lazy, RemoteGraph, RemoteResult, RemoteTrace,
    Retry,
};
use crate::client::schedule::{Claim, TaskPayload};
use crate::client::state::{IsolateHandle, Shared};
use crate::{Failure, FailureKind, ResultData, Stage, Summary, lock};
use isojit_channel::ClientEnd;
use isojit_channel::linux::os::now;
use isojit_dump::Scopes;
use isojit_process::{CodeBytes, open_code_file};
use isojit_protocol::HandleKind;
use isojit_protocol::{
    Cost, Failed, GraphRecord, Stamp, Success, TierFinished, Violation, down, service, short_text,
    split, up, wants,
};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// What a compiler sends for an expansion tree beyond this is dropped.
const TREE_BYTES: usize = 16 << 20;

/// What a message says of the next one, so that the dispatcher knows whether to spin for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heard {
    Nothing,
    /// Something after which the compiler went straight on.
    Post,
    /// Something for which the compiler waited.
    Call,
    /// The same as `Post`, but the result follows closely.
    LastStage,
    /// The end of an attempt, for which it did not wait.
    Outcome,
}

pub struct Attempt {
    task: Arc<AcceptedTask>,
    info: AttemptInfo,
    /// Its isolate's.
    index: usize,
    record: AttemptRecord,
    /// Of the offer that began it.
    serial: u64,
    /// Set if graphs are dumped.
    scopes: Option<Scopes>,
    /// What the compiler has sent for the expansion tree.
    expansion_bytes: usize,
    /// Set in a second attempt.
    retry: Option<Box<Retry>>,
    timing: Timing,
    outcome: Option<Outcome>,
}

impl Attempt {
    pub fn begin(
        shared: &Shared,
        isolate: Arc<IsolateHandle>,
        claim: Claim<TaskPayload>,
        time: u64,
    ) -> Self {
        let TaskPayload { task, retry } = claim.task.payload;
        if !isolate.is_introduced() {
            isolate.source().catch_up(shared, &isolate);
        }
        announce(shared, &task);
        let waited = Duration::from_nanos(time.saturating_sub(task.queued_at));
        let (number, event) = match retry {
            None => (1, Event::Started { waited }),
            Some(_) => (2, Event::Retry {}),
        };
        if retry.is_some() {
            task.status().change_summary(Summary::forget_warnings);
            // Relaxed: the thread that has the attempt delivers its events.
            task.info.dump_time.store(0, Ordering::Relaxed);
        }
        let stage = if task.is_staged { shared.front_stage.get() } else { None };
        let record = AttemptRecord {
            witness: stage.map(|stage| stage.witness(&isolate, retry.is_none())),
            isolate,
            expansion: (retry.is_some() || task.wants & wants::EXPANSIONS != 0)
                .then(Default::default),
            transcript: (retry.is_none() && shared.config.records()).then(Default::default),
            details: Default::default(),
        };
        let dumps = retry.is_some() || shared.config.dumps.covers(task.name());
        let attempt = Self {
            info: AttemptInfo { number, began: time },
            index: record.isolate.index(),
            record,
            serial: claim.serial,
            scopes: dumps.then(|| Scopes::new(task.info.id)),
            expansion_bytes: 0,
            timing: Timing::new(if retry.is_none() { waited } else { Duration::ZERO }, time),
            outcome: None,
            retry,
            task,
        };
        attempt.callbacks(shared, time).deliver(&event, None);
        attempt
    }

    #[inline]
    fn callbacks<'a>(&'a self, shared: &'a Shared, time: u64) -> Callbacks<'a> {
        let isolate = Some(&self.record.isolate.info);
        Callbacks { shared, task: &self.task, attempt: self.info, isolate, time }
    }

    pub fn task(&self) -> &AcceptedTask {
        &self.task
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.outcome.is_some()
    }

    /// Tier events are the most frequent round trip, so they are spared the other messages' large frame.
    #[inline(always)]
    pub fn handle(
        &mut self,
        shared: &Shared,
        end: &mut ClientEnd,
        tag: u8,
        message: &mut Vec<u8>,
    ) -> Result<Heard, Violation> {
        match tag {
            up::TIER_FINISHED => self.on_tier_finished(self.callbacks(shared, 0), end, message),
            _ => self.handle_other(shared, end, tag, message),
        }
    }

    #[inline(never)]
    fn handle_other(
        &mut self,
        shared: &Shared,
        end: &mut ClientEnd,
        tag: u8,
        message: &mut Vec<u8>,
    ) -> Result<Heard, Violation> {
        let callbacks = self.callbacks(shared, 0);
        let transcript = self.record.transcript.as_ref();
        let witness = self.record.witness.as_deref();
        match tag {
            up::QUERY | up::SUPPLIER_QUERY => {
                let witness = witness.filter(|_| tag == up::QUERY);
                answer_query(callbacks, transcript, witness, end, message)?;
                return Ok(Heard::Call);
            }
            up::DETAIL => self.record.details.hear(message, self.task.wants)?,
            up::SUCCESS => return self.on_success(shared, end, message),
            up::FAILURE => return self.on_failure(shared, end, message),
            up::PHASE => {
                let (stamp, name) = split::<Stamp>(message)?;
                let name = &short_text(name);
                callbacks.at(stamp)?.deliver(&Event::Phase { name }, None);
                if shared.config.spec.measures_costs {
                    self.timing.begin_phase(self.task.status(), name, stamp.time);
                }
            }
            up::WARNING => {
                self.task.status().change_summary(|it| it.add_warning(&short_text(message)))
            }
            up::COST if shared.config.spec.measures_costs => {
                let Cost { cpu_ns, peak_bytes } = split(message)?.0;
                let [cpu, peak] =
                    [cpu_ns, peak_bytes].map(|figure| (figure != 0).then_some(figure));
                self.task
                    .status()
                    .change_summary(|it| it.add_cost(cpu.map(Duration::from_nanos), peak));
            }
            up::DUMP_TIME if self.scopes.is_some() => {
                // Relaxed: as in `begin`.
                self.task.info.dump_time.fetch_add(split(message)?.0, Ordering::Relaxed);
            }
            up::READ => {
                let witness = witness.ok_or_else(|| Violation::unexpected(tag))?;
                as_hosts_time(callbacks.isolate, || witness.read(message))?;
            }
            up::FETCH => {
                let request = &self.task.info.request;
                reply(end, down::REQUEST, request.name.as_bytes(), request.bytes());
            }
            up::EXPANSION => {
                self.expansion_bytes += message.len();
                let is_full =
                    self.expansion_bytes > shared.config.spec.message_limit.min(TREE_BYTES);
                let tree = self.record.expansion.as_mut();
                if !tree.is_some_and(|tree| is_full || isojit_dump::grow(tree, message)) {
                    return Err(Violation::unexpected(tag));
                }
            }
            up::PROFILE => {
                let is_wanted = transcript.is_some() || witness.is_some();
                let parts = message.split_at_checked(8).filter(|_| is_wanted);
                let (id, copy) = parts.ok_or_else(|| Violation::unexpected(tag))?;
                let limit = shared.config.policy.bundle_limit;
                transcript.inspect(|it| {
                    it.borrow_mut().add_query(service::PROFILE, 0, id, Ok(copy), limit)
                });
                if let Some(witness) = witness {
                    witness.service();
                }
            }
            up::DUMP | up::LOG | up::ATTACHMENT => {
                let isolate = &self.record.isolate;
                let status = self.task.status();
                let bundle = self.retry.as_mut().map(|it| &mut it.bundle);
                // A slow listener must not hold up a cancel or a shutdown beyond the grace.
                let is_too_late = &|| status.should_stop() && !isolate.is_in_service();
                take_message(
                    shared,
                    isolate.index(),
                    is_too_late,
                    self.scopes.as_mut(),
                    bundle,
                    tag,
                    message,
                )?;
            }
            _ => {
                let isolate = &self.record.isolate;
                isolate.source().hear(shared, isolate, &self.task, tag, message)?;
            }
        }
        Ok(Heard::Post)
    }

    #[inline]
    fn lazy_calls<'a>(
        &'a self,
        callbacks: Callbacks<'a>,
        end: &'a mut ClientEnd,
        waits: bool,
    ) -> LazyCalls<'a> {
        LazyCalls::new(callbacks, &self.record, end, waits)
    }

    /// Runs `deliver` while the event's compiler handles are live.
    #[inline]
    fn with_handles<T, const N: usize>(
        &self,
        shared: &Shared,
        calls: &mut LazyCalls<'_>,
        handles: [u64; N],
        deliver: impl FnOnce(&dyn Lazy) -> T,
    ) -> T {
        let live = &shared.counters.dispatchers[self.index].live_handles;
        // Relaxed: a statistic.
        live.store(handles.iter().filter(|&&handle| handle != 0).count(), Ordering::Relaxed);
        let result = deliver(&Details::new(|handle, value| calls.fetch(handle, value)));
        live.store(0, Ordering::Relaxed);
        result
    }

    #[inline(always)]
    fn on_tier_finished(
        &self,
        callbacks: Callbacks<'_>,
        end: &mut ClientEnd,
        message: &[u8],
    ) -> Result<Heard, Violation> {
        let (record, _) = split::<TierFinished>(message)?;
        let stage = u32::try_from(record.stage).ok().and_then(Stage::from_number);
        let stage = stage.ok_or_else(|| Violation::new("an unknown stage"))?;
        let (callbacks, waits) = (callbacks.at(record.stamp)?, record.waits != 0);
        let mut calls = self.lazy_calls(callbacks, end, waits);
        self.with_handles(callbacks.shared, &mut calls, [record.graph.handle], |lazy| {
            let graph = graph(record.graph, lazy);
            callbacks.deliver(&Event::TierFinished { stage, graph }, Some(lazy));
        });
        calls.resume()?;
        if let Some(witness) = &self.record.witness {
            witness.stage(stage, record.graph.nodes());
        }
        Ok(match stage {
            _ if waits => Heard::Call,
            Stage::Backend => Heard::LastStage,
            _ => Heard::Post,
        })
    }

    fn on_success(
        &mut self,
        shared: &Shared,
        end: &mut ClientEnd,
        message: &mut Vec<u8>,
    ) -> Result<Heard, Violation> {
        let (record, _) = split::<Success>(message)?;
        self.callbacks(shared, 0).at(record.stamp)?;
        let isolate = &self.record.isolate;
        let code = match record.in_file {
            0 => Ok(CodeBytes::from_message(message, size_of::<Success>())),
            _ => open_code_file(isolate.source().code_file(shared, isolate), &shared.config.spec)?,
        };
        let code = code.map(Code);
        self.timing.end(self.task.status(), record.stamp.time);
        let handle = record.result.handle;
        let data = &ResultData(record.result.figures);
        if let (Ok(code), Some(witness)) = (&code, &self.record.witness) {
            witness.code(code, record.graph.nodes(), (handle != 0).then_some(*data));
        }
        let mut retry = self.retry.take();
        let callbacks = self.callbacks(shared, record.stamp.time);
        let mut calls = self.lazy_calls(callbacks, end, record.waits != 0);
        let outcome =
            self.with_handles(shared, &mut calls, [record.graph.handle, handle], |lazy| {
                let result = (handle != 0).then_some(RemoteResult { lazy, handle, data });
                match code {
                    Ok(code) => {
                        let graph = graph(record.graph, lazy);
                        let report = Report::Code { code, graph, result, lazy };
                        decide(callbacks, Some(&self.record), retry.as_deref_mut(), report)
                    }
                    // The host's want of memory is not held against the compiler.
                    Err(shortage) => {
                        decide(callbacks, None, None, Report::Failure(Failure::of(shortage), None))
                    }
                }
            });
        let resumed = calls.resume();
        self.retry = retry;
        self.outcome = Some(outcome);
        resumed.map(|()| Heard::Outcome)
    }

    fn on_failure(
        &mut self,
        shared: &Shared,
        end: &mut ClientEnd,
        message: &[u8],
    ) -> Result<Heard, Violation> {
        let (record, reason) = split::<Failed>(message)?;
        let reason = short_text(reason);
        let failure = match FailureKind::from_number(record.kind) {
            Some(FailureKind::Bailout) => Failure::bailout(reason, record.permanent != 0),
            Some(kind @ FailureKind::Cancelled) if !self.task.status().should_stop() => {
                let isolate = &self.record.isolate;
                isolate
                    .source()
                    .explain_cancel(isolate)
                    .unwrap_or_else(|| Failure::new(kind, reason))
            }
            Some(kind @ (FailureKind::Cancelled | FailureKind::Error)) => {
                Failure::new(kind, reason)
            }
            _ => return Err(Violation::new("a kind of failure that only the client can report")),
        };
        self.callbacks(shared, 0).at(record.stamp)?;
        self.timing.end(self.task.status(), record.stamp.time);
        if let (true, Some(witness)) = (failure.permanent, &self.record.witness) {
            witness.permanent_bailout(&failure.reason);
        }
        let mut retry = self.retry.take();
        let callbacks = self.callbacks(shared, record.stamp.time);
        let waits = failure.kind == FailureKind::Error;
        let handle = if waits { record.trace } else { 0 };
        let mut calls = self.lazy_calls(callbacks, end, waits);
        let outcome = self.with_handles(shared, &mut calls, [handle], |lazy| {
            let trace = (handle != 0).then_some(RemoteTrace { lazy, handle });
            decide(
                callbacks,
                Some(&self.record),
                retry.as_deref_mut(),
                Report::Failure(failure, trace),
            )
        });
        let resumed = calls.resume();
        self.retry = retry;
        self.outcome = Some(outcome);
        resumed.map(|()| Heard::Outcome)
    }

    /// The isolate has died during the attempt. Its last output is the trace.
    pub fn on_death(&mut self, shared: &Shared) {
        let mut retry = self.retry.take();
        let isolate = &self.record.isolate;
        self.timing.end(self.task.status(), now());
        if let Some(sample) =
            lock(&isolate.last_sample).filter(|sample| sample.serial == self.serial)
        {
            self.task
                .status()
                .change_summary(|it| it.add_cost(Some(sample.cpu), Some(sample.peak)));
        }
        let output = Details::new(|_, _| Ok(Vec::from_iter(isolate.output_tail())));
        let handle = HandleKind::Trace.derived(self.serial, 0);
        let trace = isolate.fate.output.is_some().then_some(RemoteTrace { lazy: &output, handle });
        let report = Report::Failure(isolate.cause_of_death(), trace);
        let outcome =
            decide(self.callbacks(shared, now()), Some(&self.record), retry.as_deref_mut(), report);
        drop(output);
        self.retry = retry;
        self.outcome = Some(outcome);
    }

    pub fn conclude(self, shared: &Shared) {
        if self.scopes.is_some() {
            lock(&shared.counters.dispatchers[self.record.isolate.index()].dumper)
                .end_attempt(false);
        }
        let outcome = self.outcome.expect("the attempt is over");
        conclude(shared, &self.record, self.task, self.retry, outcome);
    }
}

#[inline]
fn graph(record: GraphRecord, lazy: &dyn Lazy) -> Option<RemoteGraph<'_>> {
    (record.handle != 0).then_some(RemoteGraph {
        lazy,
        handle: record.handle,
        node_count: record.node_count,
    })
}
