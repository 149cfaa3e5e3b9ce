//! Asking the cache before an isolate, and delivering a hit. One thread at a time does so.

use super::keeping::hash_of;
use super::store::Store;
use super::tasks::Miss;
use crate::client::dispatch::{
    Callbacks, Report, announce, decide_without_isolate, guard, resolve, within_limit,
};
use crate::client::model::{
    AcceptedTask, AttemptInfo, Code, Details, Event, RemoteGraph, RemoteResult,
};
use crate::client::state::Shared;
use crate::{Error, ErrorKind, Failure, ResultData, Stage, lock};
use isojit_cache::{Kept, Outcome, Query, Record};
use isojit_channel::linux::os::now;
use isojit_protocol::Figures;
use isojit_protocol::HandleKind;
use std::sync::Arc;
use std::time::Duration;

/// Resolves a held task from the cache, passes it on to the isolates, or leaves it to wait for an equal one.
pub fn look_up(store: &Store, shared: &Shared, id: u64) {
    let Some(task) = shared.lock().scheduler.held.get(&id).map(|it| it.payload.task.clone()) else {
        return;
    };
    // A cancel may have taken it since.
    let Some(key) = lock(&store.tasks).known.get(&id).map(|known| known.key) else {
        return let_go(shared, task);
    };
    announce(shared, &task);
    // Before the search: an equal task that ends after this has left its entry by then.
    if shared.change(|state| lock(&store.tasks).wait_for_equal(state, task.status())) {
        return let_go(shared, task);
    }
    let attempt = AttemptInfo { number: 1, began: task.queued_at };
    let callbacks = Callbacks { shared, task: &task, attempt, isolate: None, time: now() };
    let mut search = store.folder.search(key);
    let mut found = None;
    while found.is_none()
        && let Some((slot, entry)) = search.find(|(_, it)| suits(store, callbacks, &it.record))
    {
        found = search.whole(slot, entry).map(|hit| (slot, hit));
    }
    let miss = match found {
        Some((_, hit)) if !store.checks => {
            if !take(shared, id) {
                return let_go(shared, task);
            }
            store.hits.add();
            let outcome = deliver(callbacks, hit);
            shared.change(|state| {
                state.unresolved -= 1;
                state.is_stage_ending_task = false;
            });
            return resolve(shared, task, outcome.map_err(Error::failed));
        }
        Some((slot, hit)) => {
            store.hits.add();
            Miss { slot, expected: Some(hit.into()) }
        }
        None => {
            store.misses.add();
            Miss { slot: search.free_slot(), expected: None }
        }
    };
    // First, since the ticket resolves only when the last holder has let go.
    let_go(shared, task);
    shared.change(|state| lock(&store.tasks).release(state, id, miss));
    store.folder.write_meanwhile();
}

/// Whoever holds a task last runs the host's finalisers.
fn let_go(shared: &Shared, task: Arc<AcceptedTask>) {
    guard(shared, "a finaliser", || drop(task));
}

/// Takes a held task in order to end it. It is false if a cancel has taken it meanwhile.
fn take(shared: &Shared, id: u64) -> bool {
    let mut state = shared.lock();
    state.is_stage_ending_task = state.scheduler.held.remove(&id).is_some();
    state.is_stage_ending_task
}

/// Whether the compiler would find the same files, and get the same answers.
fn suits(store: &Store, callbacks: Callbacks<'_>, record: &Record) -> bool {
    let limit = callbacks.shared.config.spec.message_limit;
    let is_answered_alike = |query: &Query| {
        let answer = within_limit(callbacks.query(query.kind, &query.question), limit);
        hash_of(answer.as_deref()) == query.answer
    };
    store.keys.finds_inputs_of(record) && record.queries.iter().all(is_answered_alike)
}

/// Tells listeners what the compiler did the first time, and installs the code.
fn deliver(lookup: Callbacks<'_>, Kept { record, code }: Kept) -> Result<Code, Failure> {
    let Callbacks { task, time: began, .. } = lookup;
    let started = Callbacks { attempt: AttemptInfo { number: 1, began }, ..lookup };
    let callbacks = Callbacks { time: now(), ..started };
    let waited = Duration::from_nanos(began.saturating_sub(task.queued_at));
    task.mark_reused();
    task.status().change_summary(|summary| {
        summary.queue_time = waited;
        summary.wall_time = Duration::from_nanos(callbacks.time.saturating_sub(began));
        for warning in &record.warnings {
            summary.add_warning(warning);
        }
    });
    started.deliver(&Event::Started { waited }, None);

    let lazy = &Details::new(|_, _| {
        Err(Error::new(ErrorKind::SupplierFailed, task.info.why_no_details()))
    });
    // A hit has no offer. Offers count up from 1, so it takes a number from the other end.
    let handle = |kind: HandleKind, event: usize| kind.derived(!task.info.id, event as u64);
    let graph = |event, node_count| RemoteGraph {
        lazy,
        handle: handle(HandleKind::Graph, event),
        node_count,
    };
    for (event, &(stage, nodes)) in record.stages.iter().enumerate() {
        if let Some(stage) = Stage::from_number(stage) {
            let graph = nodes.map(|nodes| graph(event, nodes));
            callbacks.deliver(&Event::TierFinished { stage, graph }, Some(lazy));
        }
    }
    let event = record.stages.len();
    let data;
    let report = match record.outcome {
        Outcome::PermanentBailout(reason) => Report::Failure(Failure::bailout(reason, true), None),
        Outcome::Code { nodes, figures, .. } => {
            data = figures.map(|list| ResultData(Figures::of_list(&list)));
            let handle = handle(HandleKind::Result, event);
            let result = data.as_ref().map(|data| RemoteResult { lazy, handle, data });
            Report::Code {
                code: Code(code),
                graph: nodes.map(|nodes| graph(event, nodes)),
                result,
                lazy,
            }
        }
    };
    decide_without_isolate(callbacks, report)
}
