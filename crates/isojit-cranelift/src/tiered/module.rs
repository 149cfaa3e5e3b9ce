//! The JIT as a front end sees it.

use super::install::{Installed, Linker};
use super::plan::{Reference, instructions, record_kind};
use super::runtime::{Runtime, TURNS_A_CALL, Tiered, lock};
use crate::Target;
use crate::isolated_module::backend;
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Opcode, Signature};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleError, ModuleReloc,
    ModuleResult,
};
use isojit::{Client, Error, ErrorKind, ProfileLayout, ProfileStore, ProfileView, Ticket};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Address space for all code, which keeps it within a near call. Only what is used takes memory.
const ARENA_BYTES: usize = 1 << 30;
/// Tier 1 goes before any tier 2, since the program waits for it.
const FIRST_TIER_PRIORITY: i32 = 64;

/// A [`Module`] that compiles each function twice, in a client's [`Cranelift`](crate::Cranelift) isolates.
///
/// Tier 1 is unoptimised and counts. A hot function is compiled again in the background with its
/// profile, and swapped in while other threads call it. If that fails, it stays in tier 1. There is
/// no on-stack replacement: a call that is running stays in its tier.
///
/// As with a `JITModule` that is dropped, the code is never freed, and stays callable.
pub struct TieredJit {
    isa: OwnedTargetIsa,
    declarations: ModuleDeclarations,
    /// The runtime has it only weakly.
    client: Arc<Client>,
    store: ProfileStore,
    runtime: Arc<Runtime>,
    threshold: u64,
    defined: HashSet<FuncId>,
    defined_data: HashSet<DataId>,
    /// Nothing reaches the linker before `finalize_definitions`, since tier 2 finalises it at any time.
    submitted: Vec<(Arc<Tiered>, Result<Ticket, Error>)>,
    bytes: Vec<(FuncId, u64, Vec<u8>, Vec<ModuleReloc>)>,
    data: Vec<(DataId, DataDescription)>,
}

impl TieredJit {
    /// `builder` has the symbols, and `isa` must be the one that it was made with; each tier sets its
    /// own `opt_level`. The client needs a [profile store](isojit::ClientBuilder::profiles).
    pub fn new(
        mut builder: JITBuilder,
        isa: OwnedTargetIsa,
        client: impl Into<Arc<Client>>,
    ) -> ModuleResult<Self> {
        let client = client.into();
        let missing = || {
            backend(Error::new(
                ErrorKind::InvalidArgument,
                "a tiered JIT needs a client with a profile store",
            ))
        };
        let store = client.profiles().ok_or_else(missing)?.clone();
        let arena = ArenaMemoryProvider::new_with_size(ARENA_BYTES)
            .map_err(|error| ModuleError::Backend(error.into()))?;
        builder.memory_provider(Box::new(arena));
        let runtime = Arc::new(Runtime {
            client: Arc::downgrade(&client),
            targets: ["none", "speed"].map(|level| Target::with_opt_level(&*isa, Some(level))),
            linker: Mutex::new(Linker::new(JITModule::new(builder))),
            functions: Mutex::default(),
        });
        let (declarations, defined, defined_data, submitted, bytes, data) = Default::default();
        Ok(Self {
            isa,
            declarations,
            client,
            store,
            runtime,
            threshold: 1000,
            defined,
            defined_data,
            submitted,
            bytes,
            data,
        })
    }

    /// Functions that are defined from now on are hot after this many entries, or eight times as many
    /// turns of their loops. The default is 1,000.
    pub fn tier_up_after(&mut self, entries: u64) {
        self.threshold = entries;
    }

    /// Calls `observe` for each tier of each function. It must not use the JIT or call its code.
    pub fn on_install(&mut self, observe: impl FnMut(Installed<'_>) + Send + 'static) {
        lock(&self.runtime.linker).on_install = Some(Box::new(observe));
    }

    /// Waits for tier 1 of every function that was defined, and makes them callable. It returns those
    /// that did not compile: calling one of them faults.
    pub fn finalize_definitions(&mut self) -> ModuleResult<Vec<(FuncId, ModuleError)>> {
        let wait = |(function, mut ticket): (Arc<Tiered>, Result<Ticket, Error>)| {
            while ticket.as_ref().is_err_and(|error| error.kind() == ErrorKind::QueueFull) {
                ticket = function.submit(function.first_tier, FIRST_TIER_PRIORITY);
                // Others' tasks fill the queue. A callback cannot wait for them, or for a ticket.
                if ticket.is_err() {
                    match self.client.poll() {
                        Err(error) if error.kind() == ErrorKind::InCallback => ticket = Err(error),
                        _ => std::thread::sleep(Duration::from_millis(1)),
                    }
                }
            }
            *lock(&function.promotion) = ticket.clone().ok().filter(|_| function.first_tier == 2);
            (function, ticket.and_then(|ticket| ticket.wait()))
        };
        let compiled: Vec<_> = self.submitted.drain(..).map(wait).collect();
        let linker = &mut *lock(&self.runtime.linker);
        for (id, alignment, code, mut relocations) in self.bytes.drain(..) {
            relocations
                .iter_mut()
                .try_for_each(|relocation| linker.translate(&mut relocation.name))?;
            linker.module.define_function_bytes(
                linker.functions[&id],
                alignment,
                &code,
                &relocations,
            )?;
        }
        for (id, mut data) in self.data.drain(..) {
            data.function_decls
                .values_mut()
                .chain(data.data_decls.values_mut())
                .try_for_each(|name| linker.translate(name))?;
            linker.module.define_data(linker.data[&id], &data)?;
        }
        let (mut versions, mut ready, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for (function, code) in compiled {
            linker.define_stub(function.id)?;
            match code.map_err(backend).and_then(|code| {
                linker.define_version(function.id, function.first_tier, &function.ir, &code)
            }) {
                Ok(version) => {
                    versions.push(version);
                    ready.push(function);
                }
                Err(error) => failures.push((function.id, error)),
            }
        }
        linker.publish(versions)?;
        // Code has a function's address as a constant, and this reference is never dropped.
        for function in ready {
            let stub = linker.module.get_finalized_function(linker.functions[&function.id]);
            let names =
                [Reference::Function(function.id.as_u32()), Reference::Address(stub.addr() as u64)];
            lock(&self.runtime.functions).extend(names.map(|name| (name, function.clone())));
        }
        Ok(failures)
    }

    /// A finalised function's address, which is the same in every tier.
    pub fn get_finalized_function(&self, id: FuncId) -> *const u8 {
        let linker = lock(&self.runtime.linker);
        linker.module.get_finalized_function(linker.functions[&id])
    }

    /// A finalised data object's address and size.
    pub fn get_finalized_data(&self, id: DataId) -> (*const u8, usize) {
        let linker = lock(&self.runtime.linker);
        linker.module.get_finalized_data(linker.data[&id])
    }

    /// The tier that a call of the function gets now.
    pub fn tier(&self, id: FuncId) -> Option<u32> {
        lock(&self.runtime.linker).best.get(&id).map(|(tier, _)| *tier)
    }

    /// What tier 1 has counted. A record's position is its instruction's number.
    pub fn profile(&self, id: FuncId) -> Option<ProfileView> {
        self.store.view(self.tiered(id)?.profile.id())
    }

    /// Queues tier 2 now, unless that has happened, and gives its ticket.
    pub fn tier_up(&self, id: FuncId) -> Result<Ticket, Error> {
        let unknown = || Error::new(ErrorKind::InvalidArgument, format!("{id} is not in tier 1"));
        let function = self.tiered(id).ok_or_else(unknown)?;
        function.promote(&mut lock(&function.promotion))
    }

    /// The tickets of every tier 2 that was queued so far.
    pub fn tier_ups(&self) -> Vec<Ticket> {
        let functions = self.declarations.get_functions().filter_map(|(id, _)| self.tiered(id));
        functions.filter_map(|function| lock(&function.promotion).clone()).collect()
    }

    fn tiered(&self, id: FuncId) -> Option<Arc<Tiered>> {
        lock(&self.runtime.functions).get(&Reference::Function(id.as_u32())).cloned()
    }

    /// Gives the function's name.
    fn claim(&mut self, id: FuncId) -> ModuleResult<String> {
        let declaration = self.declarations.get_function_decl(id);
        let name = declaration.linkage_name(id).into_owned();
        check_definition(name, declaration.linkage, self.defined.insert(id))
    }
}

/// An error here costs one definition. In `finalize_definitions` it would cost them all.
fn check_definition(name: String, linkage: Linkage, is_first: bool) -> ModuleResult<String> {
    match linkage.is_definable() {
        false => Err(ModuleError::InvalidImportDefinition(name)),
        true if !is_first => Err(ModuleError::DuplicateDefinition(name)),
        true => Ok(name),
    }
}

impl Drop for TieredJit {
    fn drop(&mut self) {
        for function in self.declarations.get_functions().filter_map(|(id, _)| self.tiered(id)) {
            lock(&function.promotion).take().map(|ticket| ticket.cancel());
        }
    }
}

impl Module for TieredJit {
    /// Starts tier 1. Its outcome comes from [`TieredJit::finalize_definitions`].
    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        _: &mut ControlPlane,
    ) -> ModuleResult<()> {
        let (name, ir) = (self.claim(id)?, ctx.func.clone());
        let mut layout = ProfileLayout::new(ir.dfg.num_insts() as u32);
        layout.rows(0, 4).extra_exceptions(1);
        for inst in instructions(&ir) {
            record_kind(&ir, inst).map(|kind| layout.record(inst.as_u32(), kind));
        }
        let profile = self.store.allocate(&layout).map_err(backend)?;
        let sees_its_frame =
            instructions(&ir).any(|inst| ir.dfg.insts[inst].opcode() == Opcode::GetStackPointer);
        let first_tier = if sees_its_frame { 2 } else { 1 };
        let thresholds =
            [self.threshold, self.threshold.saturating_mul(TURNS_A_CALL)].map(Into::into);
        let function = Arc::new_cyclic(|this| Tiered {
            this: this.clone(),
            runtime: self.runtime.clone(),
            id,
            name,
            ir,
            first_tier,
            profile,
            thresholds,
            promotion: Mutex::default(),
        });
        let ticket = function.submit(function.first_tier, FIRST_TIER_PRIORITY);
        self.submitted.push((function, ticket));
        Ok(())
    }

    fn isa(&self) -> &dyn TargetIsa {
        &*self.isa
    }

    fn declarations(&self) -> &ModuleDeclarations {
        &self.declarations
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        let (id, linker) = (
            self.declarations.declare_function(name, linkage, signature)?.0,
            &mut *lock(&self.runtime.linker),
        );
        linker.functions.insert(id, linker.module.declare_function(name, linkage, signature)?);
        Ok(id)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        let (id, linker) = (
            self.declarations.declare_anonymous_function(signature)?,
            &mut *lock(&self.runtime.linker),
        );
        linker.functions.insert(id, linker.module.declare_anonymous_function(signature)?);
        Ok(id)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        let (id, linker) = (
            self.declarations.declare_data(name, linkage, writable, tls)?.0,
            &mut *lock(&self.runtime.linker),
        );
        linker.data.insert(id, linker.module.declare_data(name, linkage, writable, tls)?);
        Ok(id)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        let (id, linker) = (
            self.declarations.declare_anonymous_data(writable, tls)?,
            &mut *lock(&self.runtime.linker),
        );
        linker.data.insert(id, linker.module.declare_anonymous_data(writable, tls)?);
        Ok(id)
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.claim(id).map(|_| self.bytes.push((id, alignment, bytes.to_vec(), relocs.to_vec())))
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        let declaration = self.declarations.get_data_decl(id);
        let name = declaration.linkage_name(id).into_owned();
        check_definition(name, declaration.linkage, self.defined_data.insert(id))?;
        self.data.push((id, data.clone()));
        Ok(())
    }
}
