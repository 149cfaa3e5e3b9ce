//! Compiling the first code of a body: tier 1 if it can count, and otherwise plain Cranelift's.

use super::definition::Definition;
use super::object::{Object, Relocation};
use super::runtime::split_result;
use super::versions::Compiled;
use crate::result::{backend, relocations};
use crate::tiered::plan::Plan;
use crate::{Target, compiled_code};
use cranelift_codegen::CompiledCode;
use cranelift_module::{FuncOrDataId, ModuleResult};
use isojit::{Client, Code, Error, ErrorKind, FailureKind, Ticket};
use std::sync::Arc;
use std::time::Duration;

/// It goes before any tier 2, since the program waits for it.
const PRIORITY: i32 = 64;

pub(super) struct Compilers {
    pub client: Arc<Client>,
    /// For a body that counts.
    pub counting: Target,
    /// For one that is compiled only once.
    pub plain: Target,
}

pub(super) struct FirstTier {
    definition: Arc<Definition>,
    counts: bool,
    disassemble: bool,
    ticket: Result<Ticket, Error>,
}

/// A first code that is ready to be linked.
pub(super) struct Ready {
    pub object: Object,
    pub compiled: Compiled,
    pub code: CompiledCode,
}

impl FirstTier {
    pub fn start(definition: Arc<Definition>, disassemble: bool, compilers: &Compilers) -> Self {
        let counts = definition.profile.is_some();
        let ticket = submit(&definition, counts, disassemble, compilers);
        Self { definition, counts, disassemble, ticket }
    }

    fn submit_again(&mut self, compilers: &Compilers) {
        self.ticket = submit(&self.definition, self.counts, self.disassemble, compilers);
    }

    pub fn cancel(&self) {
        self.ticket.iter().for_each(|ticket| _ = ticket.cancel());
    }

    /// Waits for the isolate's result. It can be called again.
    pub fn wait(&mut self, compilers: &Compilers) -> Result<Code, Error> {
        loop {
            let error = match self.ticket.clone().and_then(|ticket| ticket.wait()) {
                Ok(result) => return Ok(result),
                Err(error) => error,
            };
            let kind = error.failure().map(|failure| failure.kind());
            if error.kind() == ErrorKind::QueueFull {
                // Others' tasks fill the queue. A callback cannot wait for them.
                match compilers.client.poll() {
                    Err(error) if error.kind() == ErrorKind::InCallback => return Err(error),
                    _ => std::thread::sleep(Duration::from_millis(1)),
                }
            } else if self.counts && matches!(kind, Some(FailureKind::Bailout | FailureKind::Error))
            {
                // Cranelift can lower some IR only after optimising it.
                self.counts = false;
            } else {
                return Err(error);
            }
            self.submit_again(compilers);
        }
    }

    /// The code in a result of `wait`, as [`compiled_code`] reads it.
    pub fn code_in<'a>(&self, result: &'a Code) -> Result<&'a [u8], Error> {
        Ok(if self.counts { split_result(result)?.1 } else { result })
    }

    pub fn finish(mut self, compilers: &Compilers) -> ModuleResult<Ready> {
        let result = self.wait(compilers).map_err(backend)?;
        let Definition { id, ir, .. } = &*self.definition;
        let code = self.code_in(&result).and_then(|it| compiled_code(ir, it)).map_err(backend)?;
        let relocations = relocations(&code, ir, *id)?;
        let object = (relocations.iter().map(|it| Relocation::new(it, FuncOrDataId::Func(*id))))
            .collect::<Result<_, _>>()
            .and_then(|it| Object::code(*id, code.buffer.alignment.into(), code.code_buffer(), it))
            .map_err(backend)?;
        if let (false, Ok(ticket)) = (self.counts, self.ticket) {
            self.definition.set_final(ticket);
        }
        let tier = if self.counts { 1 } else { compilers.plain.tier() };
        let compiled = Compiled { definition: self.definition, tier, counts: self.counts };
        Ok(Ready { object, compiled, code })
    }
}

fn submit(
    definition: &Definition,
    counts: bool,
    disassemble: bool,
    compilers: &Compilers,
) -> Result<Ticket, Error> {
    let (target, plan) = match counts {
        true => (&compilers.counting, definition.counting().map(Plan::Count)),
        false => (&compilers.plain, None),
    };
    let task = target.task_with(&definition.name, &definition.ir, disassemble, plan);
    Ok(compilers.client.submit(task.priority(PRIORITY))?)
}
