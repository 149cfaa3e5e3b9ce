//! The queries that the library answers itself.

use super::{Compilation, Refusal};
use crate::lock;
use crate::protocol::{IrSize, Violation, service, split};
use isojit_profile::ProfileId;
use std::collections::HashMap;

/// Stands in for the runtime and the library alike, in a replay.
pub(crate) type Recorded = Box<dyn Fn(u32, u32, &[u8]) -> Result<Vec<u8>, Refusal> + Send + Sync>;

#[derive(Default)]
pub(super) struct IrSizes {
    kind: Option<u32>,
    sizes: HashMap<ProfileId, u64>,
    /// At this many entries, those of freed profiles are dropped.
    sweep_at: usize,
}

pub(super) fn answer(
    compilation: Compilation<'_>,
    service: u32,
    kind: u32,
    question: &[u8],
) -> Result<Result<Vec<u8>, Refusal>, Violation> {
    if let Some(recorded) = &compilation.work.recorded {
        return Ok(recorded(service, kind, question));
    }
    if service == service::RUNTIME {
        return Ok(compilation.ask_compilable(kind, question));
    }
    let (record, config) = (split::<IrSize>(question)?.0, compilation.config);
    let id = ProfileId::from_bits(u64::from_le(record.profile));
    let is_live = |id| config.profiles.as_ref().is_some_and(|store| store.0.is_live(id));
    let known = &mut *lock(&config.ir_sizes);
    let answer = match service {
        service::IR_SIZE => known
            .sizes
            .get(&id)
            .filter(|_| known.kind == Some(kind) && is_live(id))
            .map(|size| size.to_le_bytes().to_vec()),
        service::NOTE_IR_SIZE => {
            (is_live(id) && *known.kind.get_or_insert(kind) == kind).then(|| {
                if known.sizes.len() >= known.sweep_at {
                    known.sizes.retain(|&id, _| is_live(id));
                    known.sweep_at = 2 * known.sizes.len() + 1024;
                }
                known.sizes.insert(id, u64::from_le(record.size));
                vec![1]
            })
        }
        _ => return Err(Violation::new("a query for an unknown service")),
    };
    Ok(Ok(answer.unwrap_or_default()))
}
