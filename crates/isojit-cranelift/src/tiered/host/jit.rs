//! The JIT as a front end sees it.

use super::batch::{Batch, Pending};
use super::definition::{Definition, allocate_profile};
use super::first_tier::{Compilers, FirstTier};
use super::linker::Linker;
use super::memory::Memory;
use super::options::JitOptions;
use super::references::References;
use super::runtime::Runtime;
use super::symbols::Symbols;
use super::versions::{Checkpoint, Freed, Installed, Versions};
use super::{invalid, lock};
use crate::Target;
use crate::failures::FailedDefinitions;
use crate::result::backend;
use crate::tiered::freedom::{self, Freedom};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_jit::JITBuilder;
use cranelift_module::{
    DataId, FuncId, FuncOrDataId, ModuleDeclarations, ModuleError, ModuleResult,
};
use isojit::{Client, Error, ProfileStore, ProfileView, Ticket};
use std::sync::{Arc, Mutex, MutexGuard};

/// A [`Module`](cranelift_module::Module) that compiles each function twice, in a client's
/// [`Cranelift`](crate::Cranelift) isolates.
///
/// Tier 1 is unoptimised and counts. A hot function is compiled again in the background with its
/// profile, and swapped in while other threads call it. If that fails, it stays in tier 1. There is
/// no on-stack replacement: a call that is running stays in its code.
///
/// As with a `JITModule`, the code stays callable after a drop, and
/// [`free_memory`](Self::free_memory) frees it.
pub struct TieredJit {
    pub(super) isa: OwnedTargetIsa,
    pub(super) options: JitOptions,
    pub(super) declarations: ModuleDeclarations,
    pub(super) compilers: Compilers,
    pub(super) batch: Batch,
    /// `None` with a single tier.
    store: Option<ProfileStore>,
    runtime: Arc<Runtime>,
    references: References,
    threshold: u64,
    /// Somebody may hold an address in its memory.
    is_in_use: bool,
}

impl TieredJit {
    /// `builder` has the symbols, and `isa` must be the one that it was made with; each tier sets its
    /// own `opt_level`. The client needs a [profile store](isojit::ClientBuilder::profiles).
    pub fn new(
        builder: JITBuilder,
        isa: OwnedTargetIsa,
        client: impl Into<Arc<Client>>,
    ) -> ModuleResult<Self> {
        Self::with_options(builder, isa, client, JitOptions::default())
    }

    /// Like [`new`](Self::new), with options.
    pub fn with_options(
        builder: JITBuilder,
        isa: OwnedTargetIsa,
        client: impl Into<Arc<Client>>,
        options: JitOptions,
    ) -> ModuleResult<Self> {
        let client = client.into();
        let store = client.profiles().filter(|_| !options.single_tier).cloned();
        if store.is_none() && !options.single_tier {
            return Err(backend(invalid("a tiered JIT needs a client with a profile store")));
        }
        if isa.flags().is_pic() {
            return Err(backend(invalid("a JIT cannot link code that is compiled with is_pic")));
        }
        let linker = Memory::reserve(options.address_space, checks_branch_targets(&isa))
            .and_then(|memory| Linker::new(memory, Symbols::new(builder)))
            .map_err(backend)?;
        let [counting, optimising] =
            ["none", "speed"].map(|level| Target::with_opt_level(&*isa, level));
        let plain = if options.single_tier { Target::new(&*isa) } else { optimising.clone() };
        let versions = Mutex::new(Versions::new(linker));
        Ok(Self {
            runtime: Arc::new(Runtime { client: Arc::downgrade(&client), optimising, versions }),
            compilers: Compilers { client, counting, plain },
            isa,
            options,
            declarations: ModuleDeclarations::default(),
            batch: Batch::default(),
            store,
            references: References::default(),
            threshold: 1000,
            is_in_use: false,
        })
    }

    pub(super) fn versions(&self) -> MutexGuard<'_, Versions> {
        lock(&self.runtime.versions)
    }

    /// Functions that are defined from now on are hot after this many entries, or eight times as many
    /// turns of their loops. The default is 1,000.
    pub fn tier_up_after(&mut self, entries: u64) {
        self.threshold = entries;
    }

    /// Calls `observe` for each tier of each function. It must not use the JIT or call its code.
    pub fn on_install(&mut self, observe: impl FnMut(Installed<'_>) + Send + 'static) {
        self.versions().on_install = Some(Box::new(observe));
    }

    /// Calls `observe` for each code that is freed, before
    /// other code can get it. It must not use the JIT or call its code.
    pub fn on_free(&mut self, observe: impl FnMut(Freed) + Send + 'static) {
        self.versions().on_free = Some(Box::new(observe));
    }

    /// Defines a function without waiting for the compiler, which keeps the isolates busy.
    /// [`finalize`](Self::finalize) gives the outcome.
    pub fn submit_function(&mut self, id: FuncId, function: &Function) -> ModuleResult<()> {
        self.check_undefined(FuncOrDataId::Func(id))?;
        self.redefine_function(id, function)
    }

    /// Like [`submit_function`](Self::submit_function), for a function that may have a body already.
    ///
    /// Calls that begin after [`finalize`](Self::finalize) get the new body, at the same address.
    /// Callers that had inlined the old one go back to tier 1, and their next call recompiles them.
    /// If the new body fails, the old one stays.
    pub fn redefine_function(&mut self, id: FuncId, function: &Function) -> ModuleResult<()> {
        let first = self.start(id, function, false)?;
        self.batch.insert(FuncOrDataId::Func(id), Pending::Compiling(first));
        Ok(())
    }

    /// Takes away the function's body at once, as if it had failed. The id can be defined again.
    pub fn undefine_function(&mut self, id: FuncId) -> ModuleResult<()> {
        self.definable_name(FuncOrDataId::Func(id))?;
        self.batch.remove(FuncOrDataId::Func(id));
        let mut versions = lock(&self.runtime.versions);
        if versions.has_code(id) {
            versions.linker.stub(id).map_err(backend)?;
            versions.set_body(id, None);
        }
        self.references.set(FuncOrDataId::Func(id), []);
        Ok(())
    }

    /// Sends the function's calls to `address` whenever it has no code: to an interpreter, say.
    ///
    /// # Safety
    /// `address` must be a function with the declared signature, for as long as it can be called.
    pub unsafe fn set_fallback(&mut self, id: FuncId, address: *const u8) -> ModuleResult<()> {
        self.definable_name(FuncOrDataId::Func(id))?;
        self.is_in_use = true;
        let mut versions = self.versions();
        versions.linker.stub(id).map_err(backend)?;
        versions.set_fallback(id, address.expose_provenance());
        Ok(())
    }

    /// Waits for every function that was defined, and makes them callable. Those that fail leave the
    /// rest as they are. A call of one traps, until it is defined again or has a
    /// [fall-back](Self::set_fallback).
    pub fn finalize(&mut self) -> Result<(), FailedDefinitions> {
        self.is_in_use = true;
        self.batch.finalize(&self.compilers, &self.runtime.versions, &mut self.references)
    }

    /// Like [`finalize`](Self::finalize), but it returns the functions that failed inside `Ok`.
    #[deprecated = "`?` passes over the failures that this returns: use `finalize`"]
    pub fn finalize_definitions(&mut self) -> ModuleResult<Vec<(FuncId, ModuleError)>> {
        let Err(failed) = self.finalize() else { return Ok(Vec::new()) };
        let function = |id| if let FuncOrDataId::Func(id) = id { Some(id) } else { None };
        if failed.failures.iter().any(|failure| function(failure.id).is_none()) {
            return Err(ModuleError::Backend(failed.into()));
        }
        Ok(failed
            .failures
            .into_iter()
            .filter_map(|it| Some((function(it.id)?, it.error)))
            .collect())
    }

    /// The other functions that lead to this one, directly or through others or through data.
    pub fn dependants(&self, id: FuncId) -> Vec<FuncId> {
        self.references.dependants(&[FuncOrDataId::Func(id)])
    }

    /// A finalised function's address, which is the same for every tier and body.
    ///
    /// # Panics
    /// If it has not been through [`finalize`](Self::finalize).
    pub fn get_finalized_function(&self, id: FuncId) -> *const u8 {
        self.place(FuncOrDataId::Func(id)).0
    }

    /// A finalised data object's address and size.
    ///
    /// # Panics
    /// If it has not been finalised.
    pub fn get_finalized_data(&self, id: DataId) -> (*const u8, usize) {
        self.place(FuncOrDataId::Data(id))
    }

    fn place(&self, id: FuncOrDataId) -> (*const u8, usize) {
        let place = self.versions().linker.place(id);
        let (address, size) = place.unwrap_or_else(|| panic!("{id:?} is not finalised"));
        (std::ptr::with_exposed_provenance(address), size)
    }

    /// The tier that a call of the function gets now.
    pub fn tier(&self, id: FuncId) -> Option<u32> {
        self.versions().tier(id)
    }

    /// What tier 1 has counted. A record's position is its instruction's number.
    pub fn profile(&self, id: FuncId) -> Option<ProfileView> {
        self.store.as_ref()?.view(self.versions().definition(id)?.profile.as_ref()?.id())
    }

    /// Queues tier 2 now, unless that has happened, and gives its ticket.
    pub fn tier_up(&self, id: FuncId) -> Result<Ticket, Error> {
        let definition = self.versions().definition(id).cloned();
        definition.ok_or_else(|| invalid(format!("{id} is not in tier 1")))?.promote()
    }

    /// The tickets of every tier 2 that was queued so far, for the current bodies.
    pub fn tier_ups(&self) -> Vec<Ticket> {
        self.versions().definitions().filter_map(|definition| definition.ticket()).collect()
    }

    /// Marks this moment, for [`free_replaced`](Self::free_replaced).
    pub fn checkpoint(&self) -> Checkpoint {
        self.versions().checkpoint()
    }

    /// Frees the code, IR and profiles that redefining and undefining had replaced by the checkpoint.
    ///
    /// # Safety
    /// The checkpoint must be this JIT's, and every call into this JIT's code that had begun by then
    /// must have ended, on every thread and suspended stack. Calls that began later may be running.
    pub unsafe fn free_replaced(&self, checkpoint: Checkpoint) {
        // SAFETY: a call that began later found only stubs and code that were current by then.
        unsafe { self.versions().free_replaced(checkpoint) };
    }

    /// Frees all of the JIT's code and data.
    ///
    /// # Safety
    /// None of its code may be running, and no address that it gave may be used again.
    pub unsafe fn free_memory(mut self) {
        self.is_in_use = false;
    }

    pub(super) fn definable_name(&self, id: FuncOrDataId) -> ModuleResult<String> {
        if !self.versions().linker.is_declared(id) {
            return Err(ModuleError::Undeclared(format!("{id:?}")));
        }
        let (name, linkage) = match id {
            FuncOrDataId::Func(id) => {
                let declaration = self.declarations.get_function_decl(id);
                (declaration.linkage_name(id).into_owned(), declaration.linkage)
            }
            FuncOrDataId::Data(id) => {
                let declaration = self.declarations.get_data_decl(id);
                (declaration.linkage_name(id).into_owned(), declaration.linkage)
            }
        };
        if linkage.is_definable() {
            Ok(name)
        } else {
            Err(ModuleError::InvalidImportDefinition(name))
        }
    }

    pub(super) fn check_undefined(&self, id: FuncOrDataId) -> ModuleResult<()> {
        let name = self.definable_name(id)?;
        let is_finalised = match id {
            FuncOrDataId::Func(id) => self.versions().has_code(id),
            FuncOrDataId::Data(_) => self.versions().linker.place(id).is_some(),
        };
        match is_finalised || self.batch.contains(id) {
            true => Err(ModuleError::DuplicateDefinition(name)),
            false => Ok(()),
        }
    }

    pub(super) fn start(
        &self,
        id: FuncId,
        function: &Function,
        disassemble: bool,
    ) -> ModuleResult<FirstTier> {
        let name = self.definable_name(FuncOrDataId::Func(id))?;
        let store = self.store.as_ref().filter(|_| freedom::of_function(function) > Freedom::Fixed);
        // Where the store has no room for a profile, the function starts in tier 2 as well.
        let profile = store.and_then(|store| allocate_profile(function, store).ok());
        let runtime = Arc::downgrade(&self.runtime);
        let definition = Definition::new(runtime, (id, name), function.clone(), profile);
        definition.set_threshold(self.threshold);
        Ok(FirstTier::start(definition, disassemble, &self.compilers))
    }
}

#[cfg(target_arch = "aarch64")]
fn checks_branch_targets(isa: &OwnedTargetIsa) -> bool {
    let is_set = |flag: &cranelift_codegen::settings::Value| flag.as_bool() == Some(true);
    std::arch::is_aarch64_feature_detected!("bti")
        && isa.isa_flags().iter().any(|flag| flag.name == "use_bti" && is_set(flag))
}

#[cfg(not(target_arch = "aarch64"))]
fn checks_branch_targets(_: &OwnedTargetIsa) -> bool {
    false
}

impl Drop for TieredJit {
    fn drop(&mut self) {
        self.batch.clear();
        let mut versions = self.versions();
        if self.is_in_use {
            versions.definitions().for_each(|definition| definition.close());
            versions.linker.memory.trim();
            // The code may run for good, and it counts in its definitions.
            std::mem::forget(self.runtime.clone());
        } else {
            versions.forget_all();
            // SAFETY: no address was given out, or `free_memory`'s caller has given them all up. A
            // tier 2 that is on its way finds its definition closed.
            unsafe { versions.linker.memory.unmap_all() };
        }
    }
}
