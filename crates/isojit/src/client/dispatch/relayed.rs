//! What only a relay says.

use crate::client::model::AcceptedTask;
use crate::client::state::{IsolateHandle, Shared};
use crate::{Failure, FailureKind};
use isojit_protocol::relay::decode_death;
use isojit_protocol::{Violation, short_text, split, up};
use std::sync::atomic::Ordering;

pub fn hear_relay(
    shared: &Shared,
    task: &AcceptedTask,
    isolate: &IsolateHandle,
    tag: u8,
    message: &[u8],
) -> Result<(), Violation> {
    match tag {
        _ if !isolate.is_relay() => return Err(Violation::unexpected(tag)),
        up::CACHED => {
            // Relaxed: as in `Compilation::is_cached`.
            task.info.is_cached.store(true, Ordering::Relaxed);
            task.status().change_summary(|summary| summary.is_cached = true);
        }
        up::OUTPUT_DROPPED => {
            let bytes = if shared.config.output.is_some() { split::<u64>(message)?.0 } else { 0 };
            let dropped = &mut shared.lock().pending.output_dropped;
            *dropped = dropped.saturating_add(bytes);
        }
        _ => hear_death(isolate, message)?,
    }
    Ok(())
}

/// Reads a `DIED` message, which decides how the task fails once the relay has exited.
pub fn hear_death(isolate: &IsolateHandle, message: &[u8]) -> Result<(), Violation> {
    let relay = isolate.info.relay.get().ok_or_else(|| Violation::unexpected(up::DIED))?;
    let (kind, reason, output) = decode_death(message)?;
    // A later worker may know more ways to die.
    let kind = FailureKind::from_number(kind).filter(|&kind| kind != FailureKind::Error);
    relay.last_output.get_or_init(|| short_text(output).into());
    isolate.request_kill(Failure::new(kind.unwrap_or(FailureKind::Crashed), short_text(reason)));
    Ok(())
}
