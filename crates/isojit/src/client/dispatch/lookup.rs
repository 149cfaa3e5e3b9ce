//! Asking the cache before an isolate, and delivering a hit. One thread at a time does so.

use super::callbacks::{Callbacks, announce, guard, resolve};
use super::calls::{NOT_KEPT, within_limit};
use super::forwarded_hit::{send_hit, send_reads};
use super::keeping::hash_answer;
use crate::client::model::{
    AcceptedTask, AttemptInfo, Code, Details, Event, Forward, Miss, Outcome, RemoteGraph,
    RemoteResult,
};
use crate::client::state::{ClientCache, Shared};
use crate::handle::HandleKind;
use crate::{CompilerHandle, Error, ErrorKind, Failure, Figure, ResultData, Stage};
use isojit_cache::{self as stored, Digest, Entry, Place, Record, SLOTS, Unwritten};
use isojit_channel::can_touch;
use isojit_channel::linux::os::now;
use isojit_channel::linux::reads::Access;
use isojit_channel::linux::sealed::{self, Sealed};
use isojit_channel::linux::signals::without_write_signals;
use std::io::{self, BufRead};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

type Hit = Unwritten<Code>;

/// Resolves a held task from the cache, passes it on to the isolates, or leaves it to wait for an equal one.
pub fn look_up(shared: &Shared, id: u64, may_wait: bool) {
    let Some(task) = shared.lock().scheduler.held.get(&id).map(|it| it.payload.task.clone()) else {
        return;
    };
    let (cache, caching) =
        shared.cache.as_ref().zip(task.caching.as_ref()).expect("the task was held");
    let key = caching.key;
    announce(shared, &task);
    // Before the search: an equal task that ends after this has left its entry by then.
    if may_wait && shared.change(|state| state.wait_for_equal(&key, task.status())) {
        return let_go(shared, task);
    }
    let attempt = AttemptInfo { number: 1, began: task.queued_at };
    let callbacks = Callbacks { shared, task: &task, attempt, isolate: None, time: now() };
    match search(callbacks, cache, key) {
        (_, Some(hit)) if !cache.checks => {
            let mut state = shared.lock();
            // A cancel may have taken it meanwhile.
            let taken = state.scheduler.held.remove(&id);
            state.is_in_hit = taken.is_some();
            drop(state);
            if taken.is_none() {
                return let_go(shared, task);
            }
            drop(taken);
            cache.hits.add();
            let outcome = match &task.forwarding {
                Some(forwarding) => forward(&task, &*forwarding.to, hit),
                None => deliver(callbacks, hit),
            };
            shared.change(|state| {
                (state.unresolved, state.is_in_hit) = (state.unresolved - 1, false)
            });
            resolve(shared, task, outcome);
        }
        (slot, expected) => {
            if expected.is_some() { &cache.hits } else { &cache.misses }.add();
            caching.miss.get_or_init(|| Miss { slot, expected });
            // First, since the ticket resolves only when the last holder has let go.
            let_go(shared, task);
            shared.change(|state| state.release(id, may_wait.then_some(key)));
        }
    }
}

/// Whoever holds a task last runs the host's finalisers.
fn let_go(shared: &Shared, task: Arc<AcceptedTask>) {
    guard(shared, "a finaliser", || drop(task));
}

/// Gives the hit with its slot, or else the slot for a new entry.
fn search(callbacks: Callbacks<'_>, cache: &ClientCache, key: Digest) -> (u8, Option<Hit>) {
    let limit = callbacks.shared.config.message_limit;
    let chosen = callbacks.task.forwarding.as_ref().map(|it| ask_host(&*it.to, cache, key));
    let suits = |record: &Record| {
        if !cache.build.finds(&record.reads) {
            return false;
        }
        if let Some(chosen) = &chosen {
            return chosen.as_ref() == Some(&record.queries);
        }
        record.queries.iter().all(|query| {
            hash_answer(
                within_limit(callbacks.query(query.kind, &query.question), limit).as_deref(),
            ) == query.answer
        })
    };
    let mut damaged = None;
    for slot in 0..SLOTS {
        let (place, store) = (Place { key, slot }, &cache.writer.store);
        let found =
            match cache.writer.unwritten(place) {
                Some(it) => Ok(suits(&it.record)
                    .then(|| Hit { record: it.record.clone(), code: it.code.clone() })),
                None => match store.read(place, true) {
                    Ok(None) => return (damaged.unwrap_or(slot), None),
                    Ok(Some(entry)) => suits(&entry.record).then(|| read_code(entry)).transpose(),
                    Err(error) => Err(error),
                },
            };
        match found {
            Ok(None) => {}
            Ok(hit) => return (slot, hit),
            Err(error) => {
                callbacks
                    .shared
                    .warn_later(cache.note_error(format_args!("{:?}: {error}", store.path(place))));
                // That may be a later release's, which still has a use for it.
                if error.kind() != io::ErrorKind::Unsupported {
                    damaged.get_or_insert(slot);
                }
            }
        }
    }
    (damaged.unwrap_or((now() / 1000 % u64::from(SLOTS)) as u8), None)
}

/// Gives the queries of the entry that suits a worker's host. It takes at most one round trip.
fn ask_host(host: &dyn Forward, cache: &ClientCache, key: Digest) -> Option<Vec<stored::Query>> {
    let queries_in = |slot| match cache.writer.unwritten(Place { key, slot }) {
        Some(it) => Ok(Some(it.record.queries.clone())),
        None => {
            Ok(cache.writer.store.read(Place { key, slot }, false)?.map(|it| it.record.queries))
        }
    };
    // The search that follows reports the errors.
    let mut entries: Vec<_> =
        (0..SLOTS).map(queries_in).map_while(io::Result::transpose).flatten().collect();
    let chosen = if entries.first()?.is_empty() { 0 } else { host.choose(&entries)? };
    (chosen < entries.len()).then(|| entries.swap_remove(chosen))
}

fn forward(task: &AcceptedTask, to: &dyn Forward, Hit { record, code }: Hit) -> Outcome {
    let result = match &record.outcome {
        stored::Outcome::Code { figures: Some(figures), .. } => {
            Some((handle(task, HandleKind::Result, 0), result_data(figures.clone()).0))
        }
        _ => None,
    };
    task.status().change_summary(|summary| summary.is_cached = true);
    let graph_handle = |event| handle(task, HandleKind::Graph, event);
    send_hit(to, (&record, &code), result, graph_handle, || {
        if record.reads.iter().any(|read| read.subject != stored::Subject::Command) {
            send_reads(task, &[Access::unknown("a worker's entry depends on the worker's files")]);
        }
    });
    Ok(code)
}

/// It is copied, since a mapped file that the disk loses would end the host.
fn read_code(mut entry: Entry<impl BufRead>) -> io::Result<Hit> {
    let code = if let stored::Outcome::Code { in_file: true, .. } = entry.record.outcome {
        if !can_touch(entry.code_length as usize) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let file = sealed::create()?;
        without_write_signals(|| entry.copy_code(&file))?;
        sealed::seal(file.as_fd());
        Code::mapped(Sealed::open(file.into(), u64::MAX, usize::MAX)?)
    } else {
        Code::from_vec(entry.read_code()?)
    };
    Ok(Hit { record: entry.record, code })
}

/// Tells listeners what the compiler did the first time, and installs the code.
fn deliver(lookup: Callbacks<'_>, Hit { record, code }: Hit) -> Outcome {
    let (task, began) = (lookup.task, lookup.time);
    let started = Callbacks { attempt: AttemptInfo { number: 1, began }, ..lookup };
    let callbacks = Callbacks { time: now(), ..started };
    let waited = Duration::from_nanos(began.saturating_sub(task.queued_at));
    // Relaxed: as in `Compilation::is_cached`.
    task.info.is_cached.store(true, Ordering::Relaxed);
    task.status().change_summary(|summary| {
        (summary.is_cached, summary.queue_time) = (true, waited);
        summary.wall_time = Duration::from_nanos(callbacks.time.saturating_sub(began));
        record.warnings.iter().for_each(|warning| summary.add_warning(warning));
    });
    started.deliver(&Event::Started { waited }, None);

    let lazy = &Details::new(|_, _| Err(Error::new(ErrorKind::SupplierFailed, NOT_KEPT)));
    let graph = |event, node_count| RemoteGraph {
        lazy,
        handle: handle(task, HandleKind::Graph, event),
        node_count,
    };
    for (event, &(stage, nodes)) in record.stages.iter().enumerate() {
        if let Some(stage) = Stage::from_number(stage) {
            let graph = nodes.map(|nodes| graph(event, nodes));
            callbacks.deliver(&Event::TierFinished { stage, graph }, Some(lazy));
        }
    }
    let failure = match record.outcome {
        _ if !task.status().settle() => Failure::cancelled(),
        stored::Outcome::PermanentBailout(reason) => Failure::bailout(reason, true),
        stored::Outcome::Code { nodes, figures, .. } => match callbacks.install(&code) {
            Err(refusal) => Failure::bailout(refusal.reason, refusal.permanent),
            Ok(()) => {
                let (data, event) = (figures.map(result_data), record.stages.len());
                let handle = handle(task, HandleKind::Result, event);
                let result = data.as_ref().map(|data| RemoteResult { lazy, handle, data });
                let graph = nodes.map(|nodes| graph(event, nodes));
                callbacks.deliver(&Event::Success { graph, result, expansion: None }, Some(lazy));
                return Ok(code);
            }
        },
    };
    callbacks.deliver(
        &Event::Failure { failure: &failure, will_retry: false, trace: None, expansion: None },
        None,
    );
    Err(Error::failed(failure))
}

/// A hit has no offer. Offers count up from 1, so it takes a number from the other end.
fn handle(task: &AcceptedTask, kind: HandleKind, event: usize) -> u64 {
    CompilerHandle::derive(kind, !task.info.id, event as u64).to_bits()
}

fn result_data(figures: Vec<(u32, u64)>) -> ResultData {
    let known = figures
        .into_iter()
        .filter_map(|(number, value)| Some((Figure::from_number(number)?, value)));
    known.fold(ResultData::new(), |data, (figure, value)| data.with(figure, value))
}
