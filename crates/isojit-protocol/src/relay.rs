//! What it takes to pass an attempt's messages on without acting on them.

use crate::violation::{Violation, split};
use crate::{Died, Failed, FailureKind, Query, Stamp, Success, TEXT_LIMIT, TierFinished, down, up};
use bytemuck::bytes_of;
use std::mem::offset_of;

/// A relay exits with this status, `EX_UNAVAILABLE`, if it cannot reach its cluster. Its last line says why.
pub const UNREACHABLE: i32 = 69;

/// Follows one attempt, from after its `STARTED`, and tells who speaks next.
#[derive(Default)]
pub struct Turns {
    has_outcome: bool,
    is_over: bool,
}

impl Turns {
    /// Takes a message of the isolate's, and says whether that now waits for the client.
    pub fn isolate_said(&mut self, tag: u8, message: &[u8]) -> Result<bool, Violation> {
        let waits = match tag {
            up::QUERY | up::SUPPLIER_QUERY => split::<Query>(message).map(|_| true)?,
            up::SUPPLIED | up::NOT_SUPPLIED => true,
            up::TIER_FINISHED => split::<TierFinished>(message)?.0.waits != 0,
            up::SUCCESS => split::<Success>(message)?.0.waits != 0,
            up::FAILURE => split::<Failed>(message)?.0.kind == FailureKind::Error as u32,
            up::PHASE => split::<Stamp>(message).map(|_| false)?,
            up::DUMP | up::LOG | up::ATTACHMENT | up::EXPANSION | up::WARNING | up::COST => false,
            up::PROFILE | up::DUMP_TIME | up::READ | up::DETAIL => false,
            _ => return Err(Violation::unexpected(tag)),
        };
        let is_outcome = matches!(tag, up::SUCCESS | up::FAILURE);
        if self.has_outcome && (is_outcome || !waits) {
            return Err(Violation::unexpected(tag));
        }
        self.has_outcome |= is_outcome;
        self.is_over = is_outcome && !waits;
        Ok(waits)
    }

    /// Takes the client's reply.
    pub fn client_said(&mut self, tag: u8) {
        self.is_over = self.has_outcome && tag == down::RESUME;
    }

    /// Whether the success or the failure has come.
    pub fn has_outcome(&self) -> bool {
        self.has_outcome
    }

    /// Whether all of the attempt has passed.
    pub fn is_over(&self) -> bool {
        self.is_over
    }
}

/// The stamp of a message of the isolate's, if it has one.
pub fn stamp_of(tag: u8, message: &[u8]) -> Option<Stamp> {
    use up::{FAILURE, PHASE, QUERY, STARTED, SUCCESS, SUPPLIER_QUERY, TIER_FINISHED};
    matches!(tag, STARTED | PHASE | TIER_FINISHED | SUCCESS | FAILURE | QUERY | SUPPLIER_QUERY)
        .then(|| split(message).ok().map(|(stamp, _)| stamp))?
}

/// Replaces the stamp, if it has one.
pub fn restamp(tag: u8, message: &mut [u8], change: impl FnOnce(Stamp) -> Stamp) {
    if let Some(stamp) = stamp_of(tag, message) {
        message[..size_of::<Stamp>()].copy_from_slice(bytes_of(&change(stamp)));
    }
}

/// Where a message of the isolate's has compiler handles.
pub fn handle_offsets(tag: u8) -> &'static [usize] {
    match tag {
        up::TIER_FINISHED => const { &[offset_of!(TierFinished, graph.handle)] },
        up::SUCCESS => {
            const { &[offset_of!(Success, graph.handle), offset_of!(Success, result.handle)] }
        }
        up::FAILURE => const { &[offset_of!(Failed, trace)] },
        _ => &[],
    }
}

/// A `DIED` message.
pub fn encode_death(kind: u32, reason: &str, output: &str) -> Vec<u8> {
    let reason = &reason.as_bytes()[..reason.floor_char_boundary(TEXT_LIMIT)];
    let record = Died { kind, reason_length: reason.len() as u32 };
    [bytes_of(&record), reason, output.as_bytes()].concat()
}

/// The kind, the reason and the output of a `DIED` message.
pub fn decode_death(message: &[u8]) -> Result<(u32, &[u8], &[u8]), Violation> {
    let (record, rest) = split::<Died>(message)?;
    let parts = rest.split_at_checked(record.reason_length as usize);
    let (reason, output) = parts.ok_or_else(|| Violation::new("a reason is cut short"))?;
    Ok((record.kind, reason, output))
}
