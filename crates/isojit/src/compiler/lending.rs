//! The compiler's handle table: what it lends for one event, and the lazy calls on that.

use super::connection::ClientConnection;
use super::error::TraceSupplier;
use super::{CodeInfo, CompileError, Graph};
use crate::{NameForm, panic_message};
use bytemuck::bytes_of;
use isojit_channel::Wake;
use isojit_protocol::{Ask, Detail, Violation, detail, down, push_string, split, up};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// So that a value does not grow from nothing. The allocator is quickest below a KiB.
const USUAL_BYTES: usize = 1000;

/// Collects a lazy value for the listener that asked.
pub struct Supply<'a> {
    client: &'a mut ClientConnection,
    encoded: Vec<u8>,
}

impl Supply<'_> {
    /// Adds one string.
    #[inline]
    pub fn push(&mut self, text: &str) {
        // Past the limit the value is refused anyway.
        if self.encoded.len() <= self.client.limit {
            push_string(&mut self.encoded, text);
        }
    }

    /// Asks the runtime, as [`Job::query`](super::Job::query) does.
    pub fn query(&mut self, kind: u32, question: &[u8]) -> Result<Vec<u8>, CompileError> {
        self.client.query_for_supplier(kind, question)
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
    pub fn serve(&mut self, client: &mut ClientConnection) -> Result<(), CompileError> {
        let mut message = std::mem::take(&mut client.inbox);
        loop {
            match client.receive(&mut message)? {
                down::RESUME => break,
                down::ASK => self.answer(client, &message)?,
                tag => return Err(client.broken(Violation::unexpected(tag))),
            }
        }
        client.inbox = message;
        Ok(())
    }

    /// Posts those of a set of details that it has, unasked.
    #[inline(never)]
    pub fn post(
        &mut self,
        client: &mut ClientConnection,
        details: u32,
    ) -> Result<(), CompileError> {
        let (graph, result) = (self.graph.map(|lent| lent.0), self.result.map(|lent| lent.0));
        for (which, handle, form) in [
            (detail::SIMPLE_NAMES, graph, NameForm::Simple as u32),
            (detail::QUALIFIED_NAMES, graph, NameForm::Qualified as u32),
            (detail::INFOPOINTS, result, 0),
        ] {
            let Some(handle) = handle.filter(|_| details & which != 0) else { continue };
            let value = self.work_out(client, Ask { handle, form, value: 0 });
            let record = Detail { which, is_supplied: value.is_ok().into() };
            match value {
                Ok(strings) => client.send(up::DETAIL, bytes_of(&record), &strings, Wake::Never),
                Err(reason) => {
                    client.send_reason(up::DETAIL, bytes_of(&record), &reason, Wake::Never)
                }
            }?;
        }
        Ok(())
    }

    fn answer(
        &mut self,
        client: &mut ClientConnection,
        message: &[u8],
    ) -> Result<(), CompileError> {
        let (ask, _) = split::<Ask>(message).map_err(|violation| client.broken(violation))?;
        match self.work_out(client, ask) {
            Ok(strings) => client.send(up::SUPPLIED, &[], &strings, Wake::Now),
            Err(reason) => client.send_reason(up::NOT_SUPPLIED, &[], &reason, Wake::Now),
        }
    }

    /// Gives the encoded strings, or why there are none.
    fn work_out(&mut self, client: &mut ClientConnection, ask: Ask) -> Result<Vec<u8>, String> {
        let mut supply = Supply { client, encoded: Vec::with_capacity(USUAL_BYTES) };
        let outcome = catch_unwind(AssertUnwindSafe(|| self.supply(ask, &mut supply)));
        let Supply { client, encoded } = supply;
        match outcome {
            Ok(Ok(())) if encoded.len() <= client.limit => Ok(encoded),
            Ok(Ok(())) => Err(format!("the value is over the message limit of {}", client.limit)),
            Ok(Err(error)) => Err(error.failure().reason().to_owned()),
            Err(payload) => {
                client.leaving = true;
                Err(format!("the supplier panicked: {}", panic_message(&*payload)))
            }
        }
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
