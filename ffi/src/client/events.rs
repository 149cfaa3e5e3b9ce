//! Listeners, and the records in which events reach them.

use super::context::{isojit_compilation, lend_compilation};
use super::expansion::tree_of;
use crate::common::arguments::{
    Growable, Owned, growable, isojit_finalise_fn, known, parts, read_with_verdict, required,
};
use crate::common::result_data::isojit_result_data;
use crate::common::status::{Checked, same_numbers};
use crate::common::terms::{isojit_compiler_handle, isojit_failure_kind, isojit_stage};
use isojit::{
    Compilation, DequeueReason, Event, EventKind, Failure, Interest, Listener, NameForm,
    RemoteGraph,
};
use std::ffi::{c_char, c_void};

/// An `ISOJIT_EVENT_` number. For each task, a listener that wants everything hears
/// `queued (dequeued | started attempt (retry attempt)?)`, where an attempt is
/// `(phase | tier_finished)* (success | failure)`.
pub type isojit_event_kind = u32;
/// The task has entered the queue.
pub const ISOJIT_EVENT_QUEUED: isojit_event_kind = 0;
/// An isolate has taken the task.
pub const ISOJIT_EVENT_STARTED: isojit_event_kind = 1;
/// The task has left the queue without starting.
pub const ISOJIT_EVENT_DEQUEUED: isojit_event_kind = 2;
/// A pass begins. Listeners must opt in.
pub const ISOJIT_EVENT_PHASE: isojit_event_kind = 3;
/// A stage of the compiler has finished.
pub const ISOJIT_EVENT_TIER_FINISHED: isojit_event_kind = 4;
/// The code is installed.
pub const ISOJIT_EVENT_SUCCESS: isojit_event_kind = 5;
/// The attempt has ended without code.
pub const ISOJIT_EVENT_FAILURE: isojit_event_kind = 6;
/// The second attempt begins.
pub const ISOJIT_EVENT_RETRY: isojit_event_kind = 7;
same_numbers!(EventKind:
    ISOJIT_EVENT_QUEUED = Queued, ISOJIT_EVENT_STARTED = Started, ISOJIT_EVENT_DEQUEUED = Dequeued,
    ISOJIT_EVENT_PHASE = Phase, ISOJIT_EVENT_TIER_FINISHED = TierFinished,
    ISOJIT_EVENT_SUCCESS = Success, ISOJIT_EVENT_FAILURE = Failure, ISOJIT_EVENT_RETRY = Retry,
);

/// An `ISOJIT_DEQUEUE_` number.
pub type isojit_dequeue_reason = u32;
/// Its ticket cancelled it.
pub const ISOJIT_DEQUEUE_CANCELLED: isojit_dequeue_reason = 1;
/// The client shut down.
pub const ISOJIT_DEQUEUE_SHUTDOWN: isojit_dequeue_reason = 2;
/// No isolate could be started.
pub const ISOJIT_DEQUEUE_UNAVAILABLE: isojit_dequeue_reason = 3;
/// A task that it was to run after has no code, or its inputs are too large.
pub const ISOJIT_DEQUEUE_INPUTS: isojit_dequeue_reason = 4;
same_numbers!(DequeueReason:
    ISOJIT_DEQUEUE_CANCELLED = Cancelled, ISOJIT_DEQUEUE_SHUTDOWN = Shutdown,
    ISOJIT_DEQUEUE_UNAVAILABLE = Unavailable,
    ISOJIT_DEQUEUE_INPUTS = Inputs,
);

/// In `isojit_listener.flags`: it asks for no node types or infopoints, so the compiler need not wait for it.
pub const ISOJIT_LISTENER_COUNTS_ONLY: u32 = 1;
/// In `isojit_listener.flags`: have the expansion tree collected.
pub const ISOJIT_LISTENER_EXPANSIONS: u32 = 2;
/// In `isojit_listener.flags`: it always asks for short node types and for infopoints. They are then sent with
/// each event, and the compiler does not wait. Asking for qualified node types is an error, without the next flag.
pub const ISOJIT_LISTENER_EAGER_SIMPLE: u32 = 4;
/// In `isojit_listener.flags`: the same with qualified node types.
pub const ISOJIT_LISTENER_EAGER_QUALIFIED: u32 = 8;

/// How an attempt ended without code.
#[repr(C)]
pub struct isojit_failure {
    pub struct_size: u32,
    pub kind: isojit_failure_kind,
    /// 1 for a bailout that would happen again.
    pub permanent: u32,
    /// In an event, 1 if a retry follows.
    pub will_retry: u32,
    pub reason: *const c_char,
    pub reason_length: usize,
    /// In an event, for `isojit_compilation_trace`. It is 0 if there is none.
    pub trace: isojit_compiler_handle,
    /// 1 if its kind is an expected way to give no code, rather than a defect.
    pub bailout: u32,
    pub reserved: u32,
}

/// One step of a compilation. Fields that do not belong to its kind are 0.
#[repr(C)]
pub struct isojit_event {
    pub struct_size: u32,
    pub kind: isojit_event_kind,
    /// Tier finished.
    pub stage: isojit_stage,
    /// Dequeued.
    pub dequeue_reason: isojit_dequeue_reason,
    /// Tier finished and success: for `isojit_compilation_node_types`. It is 0 if there is no graph.
    pub graph: isojit_compiler_handle,
    pub node_count: u64,
    /// Success, if the compiler gave figures.
    pub result: *const isojit_result_data,
    /// Failure.
    pub failure: *const isojit_failure,
    /// Queued: the tasks that waited then, this one included.
    pub queue_length: u64,
    /// Started: the task's time in the queue.
    pub waited_ns: u64,
    /// Phase: the name of the pass.
    pub phase: *const c_char,
    pub phase_length: usize,
    /// Success and failure, if the tree was collected: for `isojit_compilation_expansion`.
    pub expansion_count: u64,
}

/// Hears about compilations. Calls for one task never overlap.
#[repr(C)]
pub struct isojit_listener {
    pub struct_size: u32,
    /// `1u << kind` for each event that it wants. 0 means all from queued to retry but phase.
    pub events: u32,
    pub data: *mut c_void,
    pub finalise: isojit_finalise_fn,
    pub on_event: Option<
        unsafe extern "C" fn(
            data: *mut c_void,
            compilation: isojit_compilation,
            event: *const isojit_event,
        ),
    >,
    /// `ISOJIT_LISTENER_` bits.
    pub flags: u32,
    pub reserved: u32,
}
growable!(isojit_failure = 48, isojit_event = 88, isojit_listener.reserved = 40);

impl isojit_failure {
    pub(crate) fn of(failure: &Failure) -> Self {
        let (reason, reason_length) = parts(Some(failure.reason()));
        Self {
            kind: failure.kind() as u32,
            permanent: failure.is_permanent().into(),
            bailout: failure.kind().is_bailout().into(),
            reason,
            reason_length,
            ..Self::blank()
        }
    }
}

impl isojit_event {
    fn set_graph(&mut self, graph: Option<RemoteGraph<'_>>) {
        if let Some(graph) = graph {
            (self.graph, self.node_count) = (graph.handle().into(), graph.node_count());
        }
    }
}

pub(crate) struct ForeignListener {
    data: Owned,
    interest: Interest,
    on_event: unsafe extern "C" fn(*mut c_void, isojit_compilation, *const isojit_event),
}

impl ForeignListener {
    pub unsafe fn read(listener: *const isojit_listener) -> Checked<Self> {
        // SAFETY: the caller's contract.
        let (table, verdict) = unsafe { read_with_verdict(listener) }?;
        let data = Owned::new(table.data, table.finalise);
        verdict?;
        let bits = |mask: u32| (0..32).filter(move |bit| mask >> bit & 1 != 0);
        let events = bits(table.events)
            .map(|bit| known(EventKind::from_number(bit), "event", bit))
            .collect::<Checked<Vec<_>>>()?;
        let mut interest =
            if events.is_empty() { Interest::default() } else { Interest::only(&events) };
        for flag in bits(table.flags).map(|bit| 1 << bit) {
            let narrowed = match flag {
                ISOJIT_LISTENER_COUNTS_ONLY => Some(interest.counts_only()),
                ISOJIT_LISTENER_EXPANSIONS => Some(interest.expansions()),
                ISOJIT_LISTENER_EAGER_SIMPLE => Some(interest.eager_details(NameForm::Simple)),
                ISOJIT_LISTENER_EAGER_QUALIFIED => {
                    Some(interest.eager_details(NameForm::Qualified))
                }
                _ => None,
            };
            interest = known(narrowed, "listener flag", flag)?;
        }
        Ok(Self { data, interest, on_event: required(table.on_event, "on_event")? })
    }
}

impl Listener for ForeignListener {
    fn interest(&self) -> Interest {
        self.interest
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let mut record = isojit_event { kind: event.kind() as u32, ..Growable::blank() };
        record.expansion_count = tree_of(event).map_or(0, |tree| tree.expansions().len() as u64);
        let (figures, failed);
        match *event {
            Event::Queued { queue_length, .. } => record.queue_length = queue_length as u64,
            Event::Started { waited, .. } => record.waited_ns = waited.as_nanos() as u64,
            Event::Dequeued { reason, .. } => record.dequeue_reason = reason as u32,
            Event::Phase { name, .. } => (record.phase, record.phase_length) = parts(Some(name)),
            Event::TierFinished { stage, graph, .. } => {
                record.stage = stage as u32;
                record.set_graph(graph);
            }
            Event::Success { graph, result, .. } => {
                record.set_graph(graph);
                figures = result
                    .map(|result| isojit_result_data::of(result.data(), result.handle().into()));
                record.result = figures.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
            }
            Event::Failure { failure, will_retry, trace, .. } => {
                let trace =
                    trace.map_or(isojit_compiler_handle { bits: 0 }, |trace| trace.handle().into());
                failed = isojit_failure {
                    will_retry: will_retry.into(),
                    trace,
                    ..isojit_failure::of(failure)
                };
                record.failure = &failed;
            }
            _ => {}
        }
        // SAFETY: the host gave the function and its data together.
        lend_compilation(compilation, Some(event), |handle| unsafe {
            (self.on_event)(self.data.get(), handle, &record)
        });
    }
}
