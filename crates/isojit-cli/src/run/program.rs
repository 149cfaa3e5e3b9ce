//! A file's functions as machine code in this process.

use super::helpers::{self, Handlers};
use super::link::Linked;
use crate::Trouble;
use crate::options::{Options, Tier};
use crate::source::{SourceFile, contained};
use isojit::Client;
use isojit_cranelift::codegen::Context;
use isojit_cranelift::codegen::ir::Signature;
use isojit_cranelift::codegen::isa::OwnedTargetIsa;
use isojit_cranelift::jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use isojit_cranelift::module::{FuncId, Linkage, Module, default_libcall_names};
use isojit_cranelift::{IsolatedModule, TieredJit};
use std::sync::Arc;

/// Address space for one module, which keeps its functions within a near call of each other.
const ARENA_BYTES: usize = 1 << 30;
/// Stands in for what is missing, so that its callers link. None of them is run.
const STUB: [u8; 16] = [0; 16];
const UNLINKABLE: &str = "the code refers to something that cannot be linked";

pub fn jit_builder(isa: &OwnedTargetIsa) -> Result<JITBuilder, Trouble> {
    if isa.flags().is_pic() || isa.flags().use_colocated_libcalls() {
        return Err(
            "code with is_pic or use_colocated_libcalls can be compiled, but not run".into()
        );
    }
    let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
    builder.memory_provider(Box::new(ArenaMemoryProvider::new_with_size(ARENA_BYTES)?));
    builder.symbol_lookup_fn(Box::new(helpers::address_of));
    Ok(builder)
}

/// A module that frees its code.
pub struct OwnedJit(pub Option<IsolatedModule<JITModule>>);

impl OwnedJit {
    pub fn get(&mut self) -> &mut IsolatedModule<JITModule> {
        self.0.as_mut().expect("taken only when dropped")
    }
}

impl Drop for OwnedJit {
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: calls borrow the owner of the module, so none is running or can start.
            unsafe { module.into_inner().free_memory() };
        }
    }
}

pub struct Program {
    plain: OwnedJit,
    pub tiered: Option<TieredJit>,
    /// Each function's address, or why it has none.
    functions: Vec<Result<*const u8, String>>,
    pub handlers: Handlers,
}

pub fn ids() -> impl Iterator<Item = FuncId> {
    (0..).map(FuncId::from_u32)
}

/// In the order that `Linked` numbers them.
fn declare(module: &mut impl Module, file: &SourceFile, linked: &Linked) -> Result<(), Trouble> {
    for function in &file.functions {
        module.declare_function(&function.name, Linkage::Local, &function.ir.signature)?;
    }
    for import in &linked.imports {
        let linkage = if import.address.is_some() { Linkage::Import } else { Linkage::Local };
        let id = module.declare_function(
            &import.name,
            linkage,
            &Signature::new(module.isa().default_call_conv()),
        )?;
        if import.address.is_none() {
            module.define_function_bytes(id, 16, &STUB, &[])?;
        }
    }
    Ok(())
}

impl Program {
    pub fn compile(
        file: &SourceFile,
        linked: &Linked,
        isa: &OwnedTargetIsa,
        client: &Arc<Client>,
        options: &Options,
    ) -> Result<Self, Trouble> {
        let mut builder = jit_builder(isa)?;
        builder.symbols(
            linked.imports.iter().filter_map(|import| Some((&import.name, import.address?))),
        );
        let mut program = Self {
            plain: OwnedJit(None),
            tiered: None,
            functions: Vec::new(),
            handlers: Handlers::default(),
        };
        if options.tier == Tier::Auto {
            let mut jit = TieredJit::new(builder, isa.clone(), client.clone())?;
            options.tier_up_after.into_iter().for_each(|entries| jit.tier_up_after(entries));
            declare(&mut jit, file, linked)?;
            program.compile_tiered(jit, linked)?;
        } else {
            declare(
                program
                    .plain
                    .0
                    .insert(IsolatedModule::new(JITModule::new(builder), client.clone())),
                file,
                linked,
            )?;
            program.compile_once(linked)?;
        }
        Ok(program)
    }

    fn compile_once(&mut self, linked: &Linked) -> Result<(), Trouble> {
        let (module, mut outcomes) = (self.plain.get(), Vec::new());
        for (id, function) in ids().zip(&linked.functions) {
            if let Err(error) = module.submit_function(id, function) {
                outcomes.push((id, Err(error)));
            }
        }
        outcomes.extend(module.wait());
        outcomes.sort_by_key(|(id, _)| *id);
        for (id, _) in outcomes.iter().filter(|(_, outcome)| outcome.is_err()) {
            module.define_function_bytes(*id, 16, &STUB, &[])?;
        }
        contained(|| module.finalize_definitions()).ok_or(UNLINKABLE)??;
        for (id, outcome) in outcomes {
            let address = module.get_finalized_function(id);
            outcome.iter().for_each(|code| self.handlers.add(code, address));
            self.functions.push(outcome.map(|_| address).map_err(|error| explain(&error)));
        }
        Ok(())
    }

    fn compile_tiered(&mut self, mut jit: TieredJit, linked: &Linked) -> Result<(), Trouble> {
        let handlers = self.handlers.clone();
        jit.on_install(move |installed| handlers.add(installed.code, installed.address));
        for (id, function) in ids().zip(&linked.functions) {
            jit.define_function(id, &mut Context::for_function(function.clone()))?;
        }
        let failures = contained(|| jit.finalize_definitions()).ok_or(UNLINKABLE)??;
        self.functions = ids()
            .zip(&linked.functions)
            .map(|(id, _)| Ok(jit.get_finalized_function(id)))
            .collect();
        failures
            .into_iter()
            .for_each(|(id, error)| self.functions[id.as_u32() as usize] = Err(explain(&error)));
        self.tiered = Some(jit);
        Ok(())
    }

    pub fn failure(&self, index: usize) -> Option<&str> {
        self.functions[index].as_ref().err().map(String::as_str)
    }

    pub fn address(&self, index: usize) -> Result<*const u8, String> {
        self.functions[index].clone()
    }
}

/// A module's error, without its "Backend error" wrapping.
pub fn explain(error: &dyn std::error::Error) -> String {
    error.source().unwrap_or(error).to_string()
}
