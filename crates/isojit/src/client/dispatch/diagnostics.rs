//! What an attempt leaves behind: its dumps, and after a failure its bundle.

use super::callbacks::{Callbacks, warn};
use crate::client::model::{Code, RemoteTrace, Retry};
use crate::client::state::{IsolateHandle, Shared};
use crate::diagnostics::{Bundle, Recording, Transcript};
use crate::{Failure, FailureKind, lock};
use isojit_dump::Scopes;
use isojit_protocol::{Violation, up};
use std::sync::atomic::Ordering;

/// No note is longer.
const TRACE_BYTES: usize = 512 << 10;

/// Takes a graph, a line for the log, or an attachment.
pub fn take_message(
    shared: &Shared,
    index: usize,
    is_too_late: &dyn Fn() -> bool,
    scopes: Option<&mut Scopes>,
    bundle: Option<&mut Bundle>,
    tag: u8,
    message: &[u8],
) -> Result<(), Violation> {
    match (tag, bundle, scopes) {
        (up::LOG, Some(bundle), _) => bundle.write("retry.log", message),
        (up::ATTACHMENT, Some(bundle), _) => {
            let parts = message
                .split_first()
                .and_then(|(&length, rest)| rest.split_at_checked(length.into()));
            let (name, bytes) =
                parts.ok_or_else(|| Violation::new("an attachment is cut short"))?;
            bundle.attach(&String::from_utf8_lossy(name), bytes);
        }
        (up::DUMP, Some(bundle), Some(scopes)) => match scopes.follow(message) {
            Ok(placed) => placed.iter().for_each(|placed| bundle.dump(placed, &shared.info.ecid)),
            Err(cause) => {
                bundle.write("retry.log", format!("A graph was lost: {cause}\n").as_bytes())
            }
        },
        (up::DUMP, None, Some(scopes)) => {
            if let Some(graph) = scopes.follow(message).transpose() {
                let dumper = &shared.counters.dispatchers[index].dumper;
                let (lost, warnings) =
                    lock(dumper).write(graph.as_ref().map_err(String::as_str), is_too_late);
                // Relaxed: a statistic.
                shared.counters.dispatchers[index].dumps_lost.fetch_add(lost, Ordering::Relaxed);
                warn(shared, warnings);
            }
        }
        _ => return Err(Violation::unexpected(tag)),
    }
    Ok(())
}

/// Ends an isolate's dumps, once its last attempt is over.
pub fn finish_dumps(shared: &Shared, index: usize) {
    let cause = lock(&shared.counters.dispatchers[index].dumper).finish();
    // Relaxed: a statistic.
    let lost = shared.counters.dispatchers[index].dumps_lost.load(Ordering::Relaxed);
    warn(shared, cause.map(|cause| format!("{lost} graph dumps were lost; the first: {cause}")));
}

/// Writes the recording and the first cause.
pub fn begin_bundle(
    bundle: &mut Bundle,
    callbacks: Callbacks<'_>,
    isolate: &IsolateHandle,
    transcript: Transcript,
    failure: &Failure,
    trace: Option<RemoteTrace<'_>>,
) {
    let (config, task, status) =
        (&callbacks.shared.config, callbacks.task, callbacks.task.status());
    let identity = isolate.identity().to_owned();
    bundle.note(&format!("Task {} (tier {}): {:?}", status.id, task.info.tier, task.name()));
    bundle.note(&format!("Client: {}", callbacks.shared.info.ecid));
    bundle.note(&format!("Compiler: {identity:?}\nFirst attempt: {failure}"));
    note_trace(bundle, trace);
    let recording = Recording {
        identity,
        setup: config.spec.setup.to_vec(),
        name: task.name().to_owned(),
        tier: task.info.tier,
        priority: status.priority(),
        // The format has one time, and a replay has a core to itself.
        deadline: status.limits.deadline.into_iter().chain(status.limits.cpu).min(),
        memory_limit: status.limits.memory,
        message_limit: config.spec.message_limit as u64,
        fault: config.fault_for(task.name(), 1).map_or(0, |fault| fault as u32),
        request: task.info.request.bytes().into(),
        transcript,
        failure_kind: failure.kind as u32,
        failure_reason: failure.reason.clone(),
    };
    if !recording.transcript.is_complete() {
        bundle.note_flaw("some of the compiler's queries were too large to record");
    }
    match recording.encode() {
        Some(bytes) => bundle.write(Recording::FILE, &bytes),
        None => bundle.note_flaw("the host had no memory for the recording"),
    }
}

pub fn note_trace(bundle: &mut Bundle, trace: Option<RemoteTrace<'_>>) {
    if let Some(text) = trace.and_then(|trace| trace.text().ok()).filter(|text| !text.is_empty()) {
        bundle.note(&format!("Its trace:\n{}", &text[..text.floor_char_boundary(TRACE_BYTES)]));
    }
}

/// Finishes a retry's bundle. If the retry failed, the task's outcome is the first cause.
pub fn finish_retry(
    shared: &Shared,
    retry: Retry,
    outcome: Result<Code, Failure>,
) -> Result<Code, Failure> {
    let ending = match &outcome {
        Ok(_) => "The retry succeeded.".into(),
        Err(failure) => format!("The retry failed: {failure}"),
    };
    warn(shared, retry.bundle.finish(&ending));
    outcome.map_err(
        |failure| if failure.kind == FailureKind::Cancelled { failure } else { retry.first },
    )
}
