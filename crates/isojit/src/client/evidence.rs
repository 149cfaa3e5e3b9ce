//! What an attempt leaves behind: its dumps, and after a failure its bundle.

use super::Compilation;
use super::RemoteTrace;
use super::doorway::Doorway;
use super::link::Link;
use super::shared::Shared;
use crate::diagnostics::{Bundle, Recording};
use crate::protocol::{Violation, up};
use crate::{Failure, lock};
use isojit_dump::Scopes;
use std::sync::atomic::Ordering;

/// A second attempt, from the failure that calls for it to its end.
pub(super) struct Retry {
    /// It waits for this lane's next isolate, which is a fresh one.
    pub lane: usize,
    pub first: Failure,
    pub bundle: Bundle,
}

/// Takes a message that only leaves evidence.
pub(super) fn take(
    shared: &Shared,
    lane: usize,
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
            Ok(placed) => placed.iter().for_each(|placed| bundle.dump(placed, &shared.config.ecid)),
            Err(cause) => {
                bundle.write("retry.log", format!("A graph was lost: {cause}\n").as_bytes())
            }
        },
        (up::DUMP, None, Some(scopes)) => {
            if let Some(graph) = scopes.follow(message).transpose() {
                let doorway = &shared.doorways[lane];
                let (lost, warnings) =
                    lock(&doorway.dumper).write(graph.as_ref().map_err(String::as_str));
                // Relaxed: a statistic.
                doorway.dumps_lost.fetch_add(lost, Ordering::Relaxed);
                shared.config.warn(warnings);
            }
        }
        _ => return Err(Violation::unexpected(tag)),
    }
    Ok(())
}

/// Ends a lane's dumps, once its last attempt is over.
pub(super) fn finish_dumps(shared: &Shared, doorway: &Doorway) {
    let cause = lock(&doorway.dumper).finish();
    // Relaxed: a statistic.
    let lost = doorway.dumps_lost.load(Ordering::Relaxed);
    shared
        .config
        .warn(cause.map(|cause| format!("{lost} graph dumps were lost; the first: {cause}")));
}

/// Writes the recording and the first cause.
pub(super) fn open_case(
    bundle: &mut Bundle,
    compilation: Compilation<'_>,
    link: &Link,
    failure: &Failure,
    trace: Option<RemoteTrace<'_>>,
) {
    let (config, work, status) = (compilation.config, compilation.work, compilation.work.status());
    let identity = link.identity.get().cloned().unwrap_or_default();
    bundle.note(&format!("Task {} (tier {}): {:?}", status.id, work.tier, work.name));
    bundle.note(&format!("Compiler: {identity:?}\nFirst attempt: {failure}"));
    note_trace(bundle, trace);
    let recording = Recording {
        identity,
        setup: config.setup.clone(),
        name: work.name.clone(),
        tier: work.tier,
        // Relaxed: it no longer changes.
        priority: status.priority.load(Ordering::Relaxed),
        deadline: status.limits.deadline,
        memory_limit: status.limits.memory,
        message_limit: config.message_limit as u64,
        fault: config.fault_for(&work.name, 1).map_or(0, |fault| fault as u32),
        request: work.request.clone(),
        transcript: compilation
            .run
            .transcript
            .as_ref()
            .map(|transcript| std::mem::take(&mut *lock(transcript)))
            .unwrap_or_default(),
        failure_kind: failure.kind as u32,
        failure_reason: failure.reason.clone(),
    };
    bundle.write(Recording::FILE, &recording.encode());
}

pub(super) fn note_trace(bundle: &mut Bundle, trace: Option<RemoteTrace<'_>>) {
    if let Some(text) = trace.and_then(|trace| trace.text().ok()).filter(|text| !text.is_empty()) {
        bundle.note(&format!("Its trace:\n{text}"));
    }
}
