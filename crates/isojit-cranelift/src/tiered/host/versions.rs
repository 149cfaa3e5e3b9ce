//! Which code each function runs.
//!
//! A function keeps the first code of its body while it has tier 2, because tier 2 can lapse: it
//! *relies on* each body that it has looked at, inlined or calls past the stub. When one of those is
//! replaced, the function goes back to tier 1. Replaced code is kept until the host says that no
//! thread is in it.

use super::definition::Definition;
use super::linker::Linker;
use super::memory::Block;
use cranelift_codegen::CompiledCode;
use cranelift_module::FuncId;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

/// One tier's code of a function, just before it can run.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Installed<'a> {
    /// The function.
    pub id: FuncId,
    /// 1 or 2.
    pub tier: u32,
    /// Where this tier's code is, which is not the function's address.
    pub address: *const u8,
    /// Its metadata, such as its exception tables.
    pub code: &'a CompiledCode,
}

/// Code that is about to be freed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Freed {
    /// As it was [installed](Installed::address).
    pub address: *const u8,
}

/// A moment in the life of one JIT, for [`TieredJit::free_replaced`](super::TieredJit::free_replaced).
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint(u64);

pub(super) type OnInstall = Box<dyn FnMut(Installed<'_>) + Send>;
pub(super) type OnFree = Box<dyn FnMut(Freed) + Send>;

pub(super) struct Version {
    pub block: Block,
    /// `None` for code that was defined from bytes.
    pub compiled: Option<Compiled>,
}

pub(super) struct Compiled {
    pub definition: Arc<Definition>,
    pub tier: u32,
    /// It is instrumented, so a tier 2 can follow.
    pub counts: bool,
}

#[derive(Default)]
struct Entry {
    first: Option<Version>,
    optimised: Option<Version>,
    /// Runs while there is no code.
    fallback: Option<usize>,
    /// The functions whose tier 2 relies on this one's body.
    reliant: BTreeSet<FuncId>,
}

pub(super) struct Versions {
    pub linker: Linker,
    entries: BTreeMap<FuncId, Entry>,
    /// Oldest first.
    replaced: VecDeque<Version>,
    freed: u64,
    pub on_install: Option<OnInstall>,
    pub on_free: Option<OnFree>,
}

impl Versions {
    pub fn new(linker: Linker) -> Self {
        let (entries, replaced) = Default::default();
        Self { linker, entries, replaced, freed: 0, on_install: None, on_free: None }
    }

    fn first(&self, id: FuncId) -> Option<&Compiled> {
        self.entries.get(&id)?.first.as_ref()?.compiled.as_ref()
    }

    pub fn definition(&self, id: FuncId) -> Option<&Arc<Definition>> {
        Some(&self.first(id)?.definition)
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Arc<Definition>> {
        self.entries.keys().filter_map(|&id| self.definition(id))
    }

    /// Its body, if that has a tier 1 which counts.
    pub fn counted_definition(&self, id: FuncId) -> Option<&Arc<Definition>> {
        self.first(id).filter(|first| first.counts).map(|first| &first.definition)
    }

    pub fn has_code(&self, id: FuncId) -> bool {
        self.entries.get(&id).is_some_and(|entry| entry.first.is_some())
    }

    /// Whether it has had a body, or failed to get one.
    pub fn was_defined(&self, id: FuncId) -> bool {
        self.entries.contains_key(&id)
    }

    /// Whether a call of it gets anywhere.
    pub fn is_callable(&self, id: FuncId) -> bool {
        self.entries.get(&id).is_some_and(|entry| entry.first.is_some() || entry.fallback.is_some())
    }

    pub fn tier(&self, id: FuncId) -> Option<u32> {
        Some(self.best(id)?.compiled.as_ref()?.tier)
    }

    fn best(&self, id: FuncId) -> Option<&Version> {
        let entry = self.entries.get(&id)?;
        entry.optimised.as_ref().or(entry.first.as_ref())
    }

    /// Where its code is, if no better code of this body will follow.
    pub fn final_address(&self, id: FuncId) -> Option<usize> {
        let is_final = |best: &&Version| best.compiled.as_ref().is_some_and(|it| !it.counts);
        Some(self.best(id).filter(is_final)?.block.address)
    }

    pub fn rely(&mut self, caller: FuncId, callee: FuncId) {
        self.entries.entry(callee).or_default().reliant.insert(caller);
    }

    pub fn announce(&mut self, id: FuncId, tier: u32, block: &Block, code: &CompiledCode) {
        if let Some(on_install) = &mut self.on_install {
            let address = std::ptr::with_exposed_provenance(block.address);
            on_install(Installed { id, tier, address, code });
        }
    }

    /// Gives the function another body, or none.
    pub fn set_body(&mut self, id: FuncId, first: Option<Version>) {
        self.withdraw_reliant(id);
        self.definition(id).inspect(|old| old.close());
        let entry = self.entries.entry(id).or_default();
        self.replaced.extend(entry.optimised.take());
        self.replaced.extend(std::mem::replace(&mut entry.first, first));
        self.update_stub(id);
    }

    /// Takes back every tier 2 that relies on `id`, and then those that rely on these.
    fn withdraw_reliant(&mut self, id: FuncId) {
        let mut pending = vec![id];
        while let Some(callee) = pending.pop() {
            for caller in std::mem::take(&mut self.entries.entry(callee).or_default().reliant) {
                self.counted_definition(caller).inspect(|definition| definition.restart());
                if let Some(optimised) = self.entries.entry(caller).or_default().optimised.take() {
                    self.replaced.push_back(optimised);
                    self.update_stub(caller);
                    pending.push(caller);
                }
            }
        }
    }

    pub fn set_optimised(&mut self, id: FuncId, version: Version) {
        self.replaced.extend(self.entries.entry(id).or_default().optimised.replace(version));
        self.update_stub(id);
    }

    pub fn set_fallback(&mut self, id: FuncId, address: usize) {
        self.entries.entry(id).or_default().fallback = Some(address);
        self.update_stub(id);
    }

    fn update_stub(&mut self, id: FuncId) {
        let code = self.best(id).map(|best| best.block.address).or(self.entries[&id].fallback);
        if let Some(stub) = self.linker.existing_stub(id) {
            // SAFETY: the memory is unmapped only after `forget_all`, which leaves nobody to call this.
            unsafe { stub.point_at(code) };
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.freed + self.replaced.len() as u64)
    }

    /// # Safety
    /// No thread may be in code that was replaced before the checkpoint.
    pub unsafe fn free_replaced(&mut self, Checkpoint(until): Checkpoint) {
        while self.freed < until
            && let Some(Version { block, compiled }) = self.replaced.pop_front()
        {
            self.freed += 1;
            if let (Some(on_free), Some(_)) = (&mut self.on_free, compiled) {
                on_free(Freed { address: std::ptr::with_exposed_provenance(block.address) });
            }
            // SAFETY: no stub or current code leads to it, and the caller vouches for the rest.
            unsafe { self.linker.memory.release(block) };
        }
    }

    /// Drops every version. No code may run after this.
    pub fn forget_all(&mut self) {
        self.definitions().for_each(|definition| definition.close());
        let entries = std::mem::take(&mut self.entries).into_values();
        let current = entries.flat_map(|entry| [entry.first, entry.optimised]).flatten();
        for version in self.replaced.drain(..).chain(current).filter(|it| it.compiled.is_some()) {
            let address = std::ptr::with_exposed_provenance(version.block.address);
            self.on_free.iter_mut().for_each(|on_free| on_free(Freed { address }));
        }
    }
}
