//! Calls that nest inside an attempt: the compiler's queries, and listeners' lazy calls.

use super::remote::{Fetched, Value};
use super::{Compilation, Refusal};
use crate::protocol::{Ask, Query, Refused, Stamp, Violation, decode_strings, down, split, up};
use crate::{Error, ErrorKind};
use bytemuck::bytes_of;
use isojit_channel::{ChannelError, ClientEnd, Wake};

/// Sends to an isolate that waits. If it has died instead, dispatch soon learns that by itself.
#[inline(always)]
pub(super) fn reply(end: &mut ClientEnd, tag: u8, record: &[u8], bytes: &[u8]) {
    let _ = end.send(tag, record, bytes, Wake::Now);
}

impl Compilation<'_> {
    /// This compilation at the time of a message, which must be about it.
    #[inline(always)]
    pub(super) fn at(self, stamp: Stamp) -> Result<Self, Violation> {
        match stamp.context == self.work.context.to_bits() {
            true => Ok(Self { time: stamp.time, ..self }),
            false => Err(Violation::new("a message carries another task's handle")),
        }
    }
}

pub(super) fn answer_query(
    compilation: Compilation<'_>,
    end: &mut ClientEnd,
    message: &[u8],
) -> Result<(), Violation> {
    let (query, question) = split::<Query>(message)?;
    let limit = compilation.config.message_limit;
    let answer = match super::services::answer(
        compilation.at(query.stamp)?,
        query.service,
        query.kind,
        question,
    )? {
        Ok(answer) if answer.len() > limit => Err(Refusal::permanent(format!(
            "an answer of {} bytes is over the message limit of {limit}",
            answer.len()
        ))),
        answer => answer,
    };
    if let Some(transcript) = &compilation.run.transcript {
        crate::lock(transcript).add_query(
            query.service,
            query.kind,
            question,
            &answer,
            compilation.config.policy.bundle_limit,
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
pub(super) struct Caller<'a> {
    compilation: Compilation<'a>,
    end: &'a mut ClientEnd,
    /// The isolate waits in this event.
    waits: bool,
    violation: Option<Violation>,
}

impl<'a> Caller<'a> {
    #[inline]
    pub fn new(compilation: Compilation<'a>, end: &'a mut ClientEnd, waits: bool) -> Self {
        Self { compilation, end, waits, violation: None }
    }

    pub fn fetch(&mut self, handle: u64, value: Value) -> Fetched {
        let supplied = match self.waits && self.violation.is_none() {
            true => self
                .ask(handle, value)
                .unwrap_or_else(|violation| Err(self.violation.insert(violation).to_string())),
            false => Err("the isolate does not answer".into()),
        };
        let strings = supplied.map_err(|reason| Error::new(ErrorKind::SupplierFailed, reason))?;
        Ok(if matches!(value, Value::Trace) { vec![strings.concat()] } else { strings })
    }

    fn ask(&mut self, handle: u64, value: Value) -> Result<Result<Vec<String>, String>, Violation> {
        let form = if let Value::NodeTypes(form) = value { form as u32 } else { 0 };
        reply(self.end, down::ASK, bytes_of(&Ask { handle, form, value: 0 }), &[]);
        let mut message = Vec::new();
        loop {
            match self.end.receive(&mut message) {
                Ok(up::SUPPLIED) => return decode_strings(&message).map(Ok),
                Ok(up::NOT_SUPPLIED) => {
                    return Ok(Err(String::from_utf8_lossy(&message).into_owned()));
                }
                Ok(up::QUERY) => answer_query(self.compilation, self.end, &message)?,
                Ok(tag) => return Err(Violation::unexpected(tag)),
                Err(ChannelError::Closed) => {
                    return Ok(Err("the isolate died before it gave the value".into()));
                }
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
