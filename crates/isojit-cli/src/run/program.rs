//! A file's functions as machine code in this process.

use super::helpers::{self, Handlers};
use super::link::Linked;
use crate::Trouble;
use crate::options::{Options, Tier};
use crate::source::SourceFile;
use isojit::Client;
use isojit_cranelift::codegen::ir::Signature;
use isojit_cranelift::codegen::isa::OwnedTargetIsa;
use isojit_cranelift::jit::JITBuilder;
use isojit_cranelift::module::{
    FuncId, FuncOrDataId, Linkage, Module, ModuleError, default_libcall_names,
};
use isojit_cranelift::{JitOptions, TieredJit};
use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// A JIT that frees its code.
pub struct OwnedJit(ManuallyDrop<TieredJit>);

impl OwnedJit {
    pub fn new(isa: &OwnedTargetIsa, client: &Arc<Client>, tiered: bool) -> Result<Self, Trouble> {
        if isa.flags().is_pic() {
            return Err("code with is_pic can be compiled, but not run".into());
        }
        let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
        builder.symbol_lookup_fn(Box::new(|name| {
            helpers::address_of(name.strip_prefix('%').unwrap_or(name))
        }));
        let options = JitOptions::default().single_tier(!tiered);
        let jit = TieredJit::with_options(builder, isa.clone(), client.clone(), options);
        Ok(Self(ManuallyDrop::new(jit.map_err(|error| explain(&error))?)))
    }
}

impl Deref for OwnedJit {
    type Target = TieredJit;

    fn deref(&self) -> &TieredJit {
        &self.0
    }
}

impl DerefMut for OwnedJit {
    fn deref_mut(&mut self) -> &mut TieredJit {
        &mut self.0
    }
}

impl Drop for OwnedJit {
    fn drop(&mut self) {
        // SAFETY: it is taken once. Calls borrow its owner, so none is running or can start.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() };
    }
}

/// The step at which a function was lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Compile,
    Link,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Compile { "did not compile" } else { "did not link" })
    }
}

pub struct Program {
    pub jit: OwnedJit,
    /// For each function that has no code, the step and the cause.
    pub failures: Vec<Option<(Step, String)>>,
    pub handlers: Handlers,
}

pub fn ids() -> impl Iterator<Item = FuncId> {
    (0..).map(FuncId::from_u32)
}

impl Program {
    pub fn compile(
        file: &SourceFile,
        linked: &Linked,
        isa: &OwnedTargetIsa,
        client: &Arc<Client>,
        options: &Options,
    ) -> Result<Self, Trouble> {
        let mut jit = OwnedJit::new(isa, client, options.tier == Tier::Auto)?;
        options.tier_up_after.into_iter().for_each(|entries| jit.tier_up_after(entries));
        let handlers = Handlers::default();
        let sink = handlers.clone();
        jit.on_install(move |installed| sink.add(installed.code, installed.address));
        // In the order that `Linked` numbers them.
        for function in &file.functions {
            jit.declare_function(&function.name, Linkage::Local, &function.ir.signature)?;
        }
        for import in &linked.imports {
            // One that is missing stays undefined, so that its users link. None of them is run.
            let linkage = if import.is_in_host { Linkage::Import } else { Linkage::Local };
            jit.declare_function(&import.name, linkage, &Signature::new(isa.default_call_conv()))?;
        }
        ids().zip(&linked.functions).try_for_each(|(id, ir)| jit.submit_function(id, ir))?;
        let mut failures = vec![None; linked.functions.len()];
        for failed in jit.finalize().err().into_iter().flat_map(|failed| failed.failures) {
            if let FuncOrDataId::Func(id) = failed.id
                && let Some(failure) = failures.get_mut(id.as_u32() as usize)
            {
                *failure = Some((step_of(&failed.error), explain(&failed.error)));
            }
        }
        Ok(Self { jit, failures, handlers })
    }

    pub fn address(&self, index: usize) -> *const u8 {
        self.jit.get_finalized_function(FuncId::from_u32(index as u32))
    }
}

fn step_of(error: &ModuleError) -> Step {
    use isojit::ErrorKind::{InvalidArgument, Io};
    let ModuleError::Backend(error) = error else { return Step::Compile };
    match error.downcast_ref::<isojit::Error>().map(isojit::Error::kind) {
        Some(InvalidArgument | Io) => Step::Link,
        _ => Step::Compile,
    }
}

/// A module's error, without its "Backend error" wrapping.
pub fn explain(error: &dyn std::error::Error) -> String {
    error.source().unwrap_or(error).to_string()
}
