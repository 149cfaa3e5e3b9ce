//! The part of a JIT that outlives the front end's borrow of it: tier 2 asks it questions, and
//! installs its code in it, on the client's threads.

use super::definition::{Definition, Recompiler};
use super::lock;
use super::object::{Object, Relocation, Target};
use super::versions::{Compiled, Version, Versions};
use crate::result::relocations;
use crate::tiered::plan::{Callee, DIRECT_NAMESPACE, Plan, QUERY_BODY, Reference};
use cranelift_codegen::CompiledCode;
use cranelift_codegen::ir::Function;
use cranelift_module::{FuncId, FuncOrDataId, ModuleReloc, ModuleRelocTarget};
use isojit::{Client, Code, Compilable, Compilation, Error, ErrorKind, Refusal, Ticket};
use std::sync::{Arc, Mutex, Weak};

pub(super) struct Runtime {
    /// Weak, so that the client can end while the code lives on.
    pub client: Weak<Client>,
    pub optimising: crate::Target,
    /// Taken before any definition's own lock.
    pub versions: Mutex<Versions>,
}

/// Parts the result of a task that had a plan into the names that the function ended with, since
/// inlining adds some, and its code.
pub(super) fn split_result(result: &[u8]) -> Result<(Function, &[u8]), Error> {
    let (params, code) = postcard::take_from_bytes(result)
        .map_err(|error| super::invalid(format!("the isolate's code is unreadable: {error}")))?;
    Ok((Function { params, ..Function::new() }, code))
}

impl Recompiler for Runtime {
    fn submit(
        self: Arc<Self>,
        definition: Arc<Definition>,
        priority: i32,
    ) -> Result<Ticket, Error> {
        let gone = || Error::new(ErrorKind::Shutdown, "the client is gone");
        let client = self.client.upgrade().ok_or_else(gone)?;
        let plan = definition.profile.as_ref().map(|it| Plan::Optimise(it.id().to_bits()));
        let task = self.optimising.task_with(&definition.name, &definition.ir, false, plan);
        let task = task.priority(priority);
        Ok(client.submit(task.compilable(Recompilation { runtime: self, definition }))?)
    }
}

/// The compilable of a tier 2.
struct Recompilation {
    runtime: Arc<Runtime>,
    definition: Arc<Definition>,
}

impl Compilable for Recompilation {
    fn query(&self, _: &Compilation<'_>, kind: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        let found = {
            let mut versions = lock(&self.runtime.versions);
            let id = match postcard::from_bytes(question) {
                Ok(Reference::Function(id)) if id != u32::MAX => Some(FuncId::from_u32(id)),
                Ok(Reference::Address(address)) => versions.linker.owner_of_stub(address as usize),
                _ => None,
            };
            let found = id.and_then(|id| versions.counted_definition(id)).cloned();
            // From here on, replacing the callee cancels this compilation.
            found.inspect(|callee| versions.rely(self.definition.id, callee.id))
        };
        let describe = |found: &Definition| {
            Some(Callee {
                id: found.id.as_u32(),
                name: found.name.clone(),
                profile: found.profile.as_ref()?.id().to_bits(),
                signature: found.ir.signature.clone(),
            })
        };
        let answer = match kind {
            QUERY_BODY => postcard::to_stdvec(&found.as_ref().map(|found| &found.ir)),
            _ => postcard::to_stdvec(&found.as_deref().and_then(describe)),
        };
        answer.map_err(|error| Refusal::permanent(error.to_string()))
    }

    fn install(&self, compilation: &Compilation<'_>, result: &Code) -> Result<(), Refusal> {
        let (id, (names, code)) = (self.definition.id, split_result(result)?);
        let code = crate::compiled_code(&names, code)?;
        let relocations = relocations(&code, &names, id)
            .map_err(|error| Refusal::permanent(error.to_string()))?;
        let versions = &mut *lock(&self.runtime.versions);
        // A cancel comes too late for code that is already on its way here.
        if self.definition.ticket().is_none_or(|ticket| ticket.id() != compilation.id()) {
            return Err(Refusal::temporary("the function or a callee was replaced meanwhile"));
        }
        let block = link(versions, id, &code, &relocations)?;
        versions.announce(id, 2, &block, &code);
        let compiled = Compiled { definition: self.definition.clone(), tier: 2, counts: false };
        versions.set_optimised(id, Version { block, compiled: Some(compiled) });
        Ok(())
    }
}

fn link(
    versions: &mut Versions,
    id: FuncId,
    code: &CompiledCode,
    relocations: &[ModuleReloc],
) -> Result<super::memory::Block, Error> {
    let bind = |relocation: &ModuleReloc| {
        let ModuleRelocTarget::User { namespace: DIRECT_NAMESPACE, index } = relocation.name else {
            return Relocation::new(relocation, FuncOrDataId::Func(id));
        };
        let through_stub = ModuleReloc { name: ModuleRelocTarget::user(0, index), ..*relocation };
        let mut bound = Relocation::new(&through_stub, FuncOrDataId::Func(id))?;
        let callee = FuncId::from_u32(index);
        if callee == id {
            bound.target = Target::Itself;
        } else if let Some(address) = versions.final_address(callee) {
            versions.rely(id, callee);
            bound.target = Target::Address(address);
        }
        Ok(bound)
    };
    let relocations = relocations.iter().map(bind).collect::<Result<_, _>>()?;
    let object = Object::code(id, code.buffer.alignment.into(), code.code_buffer(), relocations)?;
    versions.linker.link(&[object]).pop().expect("one outcome an object")
}
