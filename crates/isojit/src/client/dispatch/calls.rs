//! Calls that nest inside an attempt: the compiler's queries, and listeners' lazy calls.

use super::callbacks::Callbacks;
use super::ending::AttemptRecord;
use super::keeping::Draft;
use super::relayed::hear_death;
use super::services;
use crate::client::model::{Fetched, Refusal, Value};
use crate::diagnostics::Transcript;
use crate::{Error, ErrorKind};
use bytemuck::bytes_of;
use isojit_channel::{ChannelError, ClientEnd, Wake};
use isojit_protocol::{
    Ask, Query, Refused, Violation, decode_strings, down, service, short_text, split, up,
};
use std::cell::RefCell;
use std::sync::atomic::Ordering;

const NO_MEMORY: &str = "the host has no memory for the value";
const HAS_DIED: &str = "the isolate died before it gave the value";
pub const NOT_KEPT: &str = "the compilation came from the cache, which keeps no lazy values";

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
    draft: Option<&RefCell<Draft>>,
    end: &mut ClientEnd,
    message: &[u8],
) -> Result<(), Violation> {
    let (query, question) = split::<Query>(message)?;
    let limit = callbacks.shared.config.message_limit;
    let answer = services::answer(callbacks.at(query.stamp)?, query.service, query.kind, question)?;
    let answer = within_limit(answer, limit);
    match draft.map(RefCell::borrow_mut) {
        Some(mut draft) if query.service != service::RUNTIME => draft.rule_out(),
        Some(mut draft) => draft.add_query(query.kind, question, answer.as_deref()),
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
        let supplied = match self.waits && self.violation.is_none() {
            true => self
                .ask(handle, value)
                .unwrap_or_else(|violation| Err(self.violation.insert(violation).to_string())),
            // Relaxed: as in `Compilation::is_cached`.
            false if self.callbacks.task.info.is_cached.load(Ordering::Relaxed) => {
                Err(NOT_KEPT.into())
            }
            false => Err("the isolate does not answer".into()),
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

    fn ask(&mut self, handle: u64, value: Value) -> Result<Result<Vec<String>, String>, Violation> {
        let form = if let Value::NodeTypes(form) = value { form as u32 } else { 0 };
        reply(self.end, down::ASK, bytes_of(&Ask { handle, form, value: 0 }), &[]);
        let mut message = Vec::new();
        loop {
            match self.end.receive(&mut message) {
                Ok(up::SUPPLIED) => {
                    return Ok(decode_strings(&message)?.ok_or_else(|| NO_MEMORY.into()));
                }
                Ok(up::NOT_SUPPLIED) => {
                    return Ok(Err(short_text(&message).into_owned()));
                }
                // What a supplier asks has no part in the code, so no entry needs it.
                Ok(up::QUERY) => {
                    let transcript = self.record.transcript.as_ref();
                    answer_query(self.callbacks, transcript, None, self.end, &message)?
                }
                // The relay exits next, which ends this call.
                Ok(up::DIED) => hear_death(&self.record.isolate, &message)?,
                Ok(tag) => return Err(Violation::unexpected(tag)),
                Err(ChannelError::Closed) => return Ok(Err(HAS_DIED.into())),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Lets the compiler go on.
    #[inline]
    pub fn resume(self) -> Result<(), Violation> {
        if let Some(violation) = self.violation {
            return Err(violation);
        }
        if self.waits {
            reply(self.end, down::RESUME, &[], &[]);
        }
        Ok(())
    }
}
