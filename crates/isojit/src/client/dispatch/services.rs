//! Who answers a query: the runtime, the library itself, or in a replay the recording.

use super::callbacks::Callbacks;
use crate::client::model::Refusal;
use crate::lock;
use isojit_profile::ProfileId;
use isojit_protocol::{IrSize, Violation, service, split};

pub fn answer(
    callbacks: Callbacks<'_>,
    service: u32,
    kind: u32,
    question: &[u8],
) -> Result<Result<Vec<u8>, Refusal>, Violation> {
    if let Some(recorded) = &callbacks.task.recorded {
        return Ok(recorded(service, kind, question));
    }
    if service == service::RUNTIME {
        return Ok(callbacks.query(kind, question));
    }
    let (record, shared) = (split::<IrSize>(question)?.0, callbacks.shared);
    let (id, size) =
        (ProfileId::from_bits(u64::from_le(record.profile)), u64::from_le(record.size));
    let is_live = |id| shared.config.profiles.as_ref().is_some_and(|store| store.0.is_live(id));
    let known = &mut *lock(&shared.counters.ir_sizes);
    let answer = match service {
        service::IR_SIZE => {
            known.get(id, kind).filter(|_| is_live(id)).map(|it| it.to_le_bytes().to_vec())
        }
        service::NOTE_IR_SIZE => {
            (is_live(id) && known.set(id, kind, size, is_live)).then(|| vec![1])
        }
        _ => return Err(Violation::new("a query for an unknown service")),
    };
    Ok(Ok(answer.unwrap_or_default()))
}
