//! The compiler's handle table: what it lends for one event, and the lazy calls on that.

use super::error::TraceSupplier;
use super::line::Line;
use super::{CodeInfo, CompileError, Graph};
use crate::protocol::{Ask, Violation, down, push_string, split, up};
use crate::{NameForm, panic_message};
use isojit_channel::Wake;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Collects a lazy value for the listener that asked.
pub struct Supply<'a> {
    line: &'a mut Line,
    encoded: Vec<u8>,
}

impl Supply<'_> {
    /// Adds one string.
    pub fn push(&mut self, text: &str) {
        // Past the limit the value is refused anyway.
        if self.encoded.len() <= self.line.limit {
            push_string(&mut self.encoded, text);
        }
    }

    /// Asks the runtime, as [`Job::query`](super::Job::query) does.
    pub fn query(&mut self, kind: u32, question: &[u8]) -> Result<Vec<u8>, CompileError> {
        self.line.query(kind, question)
    }
}

/// It lives on the stack of the call that sends the event, so no handle can outlive that.
#[derive(Default)]
pub(super) struct Lent<'a> {
    pub graph: Option<(u64, &'a dyn Graph)>,
    pub result: Option<(u64, &'a dyn CodeInfo)>,
    pub trace: Option<(u64, TraceSupplier)>,
}

impl Lent<'_> {
    /// Serves lazy calls until the client resumes the compiler.
    #[inline(always)]
    pub fn serve(&mut self, line: &mut Line) -> Result<(), CompileError> {
        let mut message = std::mem::take(&mut line.inbox);
        loop {
            match line.receive(&mut message)? {
                down::RESUME => break,
                down::ASK => self.answer(line, &message)?,
                tag => return Err(line.broken(Violation::unexpected(tag))),
            }
        }
        line.inbox = message;
        Ok(())
    }

    fn answer(&mut self, line: &mut Line, message: &[u8]) -> Result<(), CompileError> {
        let (ask, _) = split::<Ask>(message).map_err(|violation| line.broken(violation))?;
        let mut supply = Supply { line, encoded: Vec::new() };
        let outcome = catch_unwind(AssertUnwindSafe(|| self.supply(ask, &mut supply)));
        let Supply { line, encoded } = supply;
        let reason = match outcome {
            Ok(Ok(())) if encoded.len() <= line.limit => {
                return line.send(up::SUPPLIED, &[], &encoded, Wake::Now);
            }
            Ok(Ok(())) => format!("the value is over the message limit of {}", line.limit),
            Ok(Err(error)) => error.failure().reason().to_owned(),
            Err(payload) => {
                line.leaving = true;
                format!("the supplier panicked: {}", panic_message(&*payload))
            }
        };
        line.send_reason(up::NOT_SUPPLIED, &[], &reason, Wake::Now)
    }

    fn supply(&mut self, ask: Ask, out: &mut Supply<'_>) -> Result<(), CompileError> {
        let form = NameForm::from_number(ask.form);
        if ask.value != 0 || form.is_none() && ask.form != 0 {
            Err(CompileError::new("this isolate's version does not know that value"))
        } else if let Some(((_, graph), form)) =
            self.graph.filter(|lent| lent.0 == ask.handle).zip(form)
        {
            graph.node_types(form, out)
        } else if let Some((_, result)) = self.result.filter(|lent| lent.0 == ask.handle) {
            result.infopoints(out)
        } else if let Some((_, supplier)) = self.trace.take_if(|lent| lent.0 == ask.handle) {
            supplier(out)
        } else {
            Err(CompileError::new(format!("handle {:#x} names nothing in this event", ask.handle)))
        }
    }
}
