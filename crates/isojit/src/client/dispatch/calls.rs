//! Calls that nest inside an attempt: the compiler's queries, and listeners' lazy calls.

use super::callbacks::Callbacks;
use super::details::{NO_MEMORY, Supplied, decode_supplied};
use super::outcome::AttemptRecord;
use super::services;
use crate::client::model::{Fetched, Refusal, Value};
use crate::client::state::Witness;
use crate::diagnostics::Transcript;
use crate::{Error, ErrorKind};
use bytemuck::bytes_of;
use isojit_channel::{ChannelError, ClientEnd, Wake};
use isojit_protocol::{Ask, Query, Refused, Violation, down, service, short_text, split, up};
use std::cell::RefCell;

const HAS_DIED: &str = "the isolate died before it gave the value";

/// Sends to an isolate that waits. If it has died instead, dispatch soon learns that by itself.
#[inline(always)]
pub fn reply(end: &mut ClientEnd, tag: u8, record: &[u8], bytes: &[u8]) {
    let _ = end.send(tag, record, bytes, Wake::Now);
}

pub fn within_limit(answer: Result<Vec<u8>, Refusal>, limit: usize) -> Result<Vec<u8>, Refusal> {
    match answer {
        Ok(answer) if answer.len() > limit => Err(Refusal::permanent(format!(
            "an answer of {} bytes is over the message limit of {limit}",
            answer.len()
        ))),
        answer => answer,
    }
}

pub fn answer_query(
    callbacks: Callbacks<'_>,
    transcript: Option<&RefCell<Transcript>>,
    witness: Option<&dyn Witness>,
    end: &mut ClientEnd,
    message: &[u8],
) -> Result<(), Violation> {
    let (query, question) = split::<Query>(message)?;
    let limit = callbacks.shared.config.spec.message_limit;
    let answer = services::answer(callbacks.at(query.stamp)?, query.service, query.kind, question)?;
    let answer = within_limit(answer, limit);
    match witness {
        Some(witness) if query.service != service::RUNTIME => witness.service(),
        Some(witness) => witness.query(query.kind, question, answer.as_deref()),
        None => {}
    }
    if let Some(transcript) = transcript {
        transcript.borrow_mut().add_query(
            query.service,
            query.kind,
            question,
            answer.as_deref(),
            callbacks.shared.config.policy.bundle_limit,
        );
    }
    match answer {
        Ok(answer) => reply(end, down::ANSWER, &[], &answer),
        Err(Refusal { reason, permanent }) => {
            let reason = &reason.as_bytes()[..reason.floor_char_boundary(limit)];
            reply(end, down::REFUSAL, bytes_of(&Refused { permanent: permanent.into() }), reason);
        }
    }
    Ok(())
}

/// The client's end of the lazy calls of one event.
pub struct LazyCalls<'a> {
    callbacks: Callbacks<'a>,
    record: &'a AttemptRecord,
    end: &'a mut ClientEnd,
    /// The isolate waits in this event.
    waits: bool,
    violation: Option<Violation>,
}

impl<'a> LazyCalls<'a> {
    #[inline]
    pub fn new(
        callbacks: Callbacks<'a>,
        record: &'a AttemptRecord,
        end: &'a mut ClientEnd,
        waits: bool,
    ) -> Self {
        Self { callbacks, record, end, waits, violation: None }
    }

    pub fn fetch(&mut self, handle: u64, value: Value) -> Fetched {
        let supplied = match self.record.details.take(value) {
            Some(sent) => sent,
            None if self.waits && self.violation.is_none() => self
                .ask(handle, value)
                .unwrap_or_else(|violation| Err(self.violation.insert(violation).to_string())),
            None => Err(self.callbacks.task.info.why_no_details().into()),
        };
        let strings = supplied.map_err(|reason| Error::new(ErrorKind::SupplierFailed, reason))?;
        if !matches!(value, Value::Trace) || strings.len() == 1 {
            return Ok(strings);
        }
        let mut text = String::new();
        let length = strings.iter().map(String::len).sum();
        if !isojit_channel::can_touch(length) || text.try_reserve_exact(length).is_err() {
            return Err(Error::new(ErrorKind::SupplierFailed, NO_MEMORY));
        }
        text.extend(strings);
        Ok(vec![text])
    }

    fn ask(&mut self, handle: u64, value: Value) -> Result<Supplied, Violation> {
        let form = if let Value::NodeTypes(form) = value { form as u32 } else { 0 };
        reply(self.end, down::ASK, bytes_of(&Ask { handle, form, value: 0 }), &[]);
        let mut message = Vec::new();
        loop {
            match self.end.receive(&mut message) {
                Ok(up::SUPPLIED) => return decode_supplied(&message),
                Ok(up::NOT_SUPPLIED) => {
                    return Ok(Err(short_text(&message).into_owned()));
                }
                // What a supplier asks has no part in the code, so no witness needs it.
                Ok(up::SUPPLIER_QUERY) => {
                    let transcript = self.record.transcript.as_ref();
                    answer_query(self.callbacks, transcript, None, self.end, &message)?
                }
                Ok(tag) => {
                    let Callbacks { shared, task, .. } = self.callbacks;
                    let isolate = &self.record.isolate;
                    isolate.source().hear(shared, isolate, task, tag, &message)?
                }
                Err(ChannelError::Closed) => return Ok(Err(HAS_DIED.into())),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Lets the compiler go on.
    #[inline]
    pub fn resume(self) -> Result<(), Violation> {
        self.record.details.clear();
        if let Some(violation) = self.violation {
            return Err(violation);
        }
        if self.waits {
            reply(self.end, down::RESUME, &[], &[]);
        }
        Ok(())
    }
}
