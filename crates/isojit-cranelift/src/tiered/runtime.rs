//! What running code and the compiler's queries need of the JIT.

use super::install::Linker;
use super::plan::{Callee, Counting, Plan, QUERY_BODY, Reference, instructions};
use crate::Target;
use cranelift_codegen::ir::Function;
use cranelift_module::FuncId;
use isojit::{Client, Code, Compilable, Compilation, Error, ErrorKind, Profile, Refusal, Ticket};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// A loop's turns count for this much less than calls do.
pub(super) const TURNS_A_CALL: u64 = 8;

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Runtime {
    /// Weak, so that the client can end while the code lives on.
    pub client: Weak<Client>,
    /// For tiers 1 and 2.
    pub targets: [Target; 2],
    pub linker: Mutex<Linker>,
    /// The functions that can run, by id and by the address of their stubs.
    pub functions: Mutex<HashMap<Reference, Arc<Tiered>>>,
}

/// A function that has tiers.
pub(super) struct Tiered {
    /// For `on_hot`, which gets only a reference from running code.
    pub this: Weak<Tiered>,
    pub runtime: Arc<Runtime>,
    pub id: FuncId,
    pub name: String,
    pub ir: Function,
    /// 2 if it reads its stack pointer: it would notice a swap, as the tiers' frames differ.
    pub first_tier: u32,
    pub profile: Profile,
    /// The invocations and the back edges at which tier 1 next calls `on_hot`.
    pub thresholds: [AtomicU64; 2],
    pub promotion: Mutex<Option<Ticket>>,
}

impl Tiered {
    pub fn submit(self: &Arc<Self>, tier: u32, priority: i32) -> Result<Ticket, Error> {
        let profile = self.profile.id().to_bits();
        let address = |counters: &[AtomicU64]| counters.as_ptr().expose_provenance() as u64;
        let counters = |inst: cranelift_codegen::ir::Inst| {
            Some((inst, address(self.profile.record(inst.as_u32())?.counters())))
        };
        let plan = match tier {
            1 => Plan::Count(Counting {
                profile,
                counters: address(self.profile.counters()),
                thresholds: address(&self.thresholds),
                records: instructions(&self.ir).filter_map(counters).collect(),
                context: Arc::as_ptr(self).expose_provenance() as u64,
                on_hot: on_hot as *const () as u64,
                on_indirect_call: on_indirect_call as *const () as u64,
            }),
            _ => Plan::Optimise(profile),
        };
        let task = self.runtime.targets[tier as usize - 1].task_with(
            &self.name,
            &self.ir,
            false,
            Some(plan),
        );
        let client = self
            .runtime
            .client
            .upgrade()
            .ok_or_else(|| Error::new(ErrorKind::Shutdown, "the client is gone"))?;
        Ok(client.submit(task.tier(tier).priority(priority).compilable(self.clone()))?)
    }

    /// Queues tier 2 or, if it waits, moves it up. Tier 1 comes back whenever its counts have
    /// doubled, until there is nothing more to move.
    pub fn promote(self: &Arc<Self>, promotion: &mut Option<Ticket>) -> Result<Ticket, Error> {
        // Relaxed: counts, and thresholds that only say when to look at them again.
        let [calls, turns] =
            [0, 1].map(|index| self.profile.counters()[index].load(Ordering::Relaxed));
        let heat = calls.max(turns / TURNS_A_CALL).max(1);
        let ticket = promotion.clone().map_or_else(|| self.submit(2, heat.ilog2() as i32), Ok);
        let waits =
            promotion.as_ref().is_none_or(|ticket| ticket.set_priority(heat.ilog2() as i32));
        let next = if waits { heat.saturating_mul(2) } else { u64::MAX };
        self.thresholds[0].store(next, Ordering::Relaxed);
        self.thresholds[1].store(next.saturating_mul(TURNS_A_CALL), Ordering::Relaxed);
        *promotion = ticket.clone().ok();
        ticket
    }
}

/// Running code waits for no lock, which in a forked child might never be free. If tier 2 cannot be
/// queued, it carries on in tier 1 and asks again later.
extern "C" fn on_hot(function: &Tiered) {
    if let (Some(known), Ok(mut promotion)) =
        (function.this.upgrade(), function.promotion.try_lock())
    {
        let _ = known.promote(&mut promotion);
    }
}

extern "C" fn on_indirect_call(function: &Tiered, position: u64, target: u64) {
    if let Some(record) = function.profile.record(position as u32) {
        record.count_method(target);
    }
}

impl Compilable for Tiered {
    fn query(&self, _: &Compilation<'_>, kind: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        let found = postcard::from_bytes(question)
            .ok()
            .and_then(|reference| lock(&self.runtime.functions).get(&reference).cloned());
        let describe = |found: &Tiered| Callee {
            id: found.id.as_u32(),
            name: found.name.clone(),
            profile: found.profile.id().to_bits(),
            signature: found.ir.signature.clone(),
        };
        let answer = match kind {
            QUERY_BODY => postcard::to_stdvec(&found.as_ref().map(|found| &found.ir)),
            _ => postcard::to_stdvec(&found.as_deref().map(describe)),
        };
        answer.map_err(|error| Refusal::permanent(error.to_string()))
    }

    /// The first tier is installed by `finalize_definitions`, when all that it refers to is there.
    fn install(&self, compilation: &Compilation<'_>, code: &Code) -> Result<(), Refusal> {
        if compilation.tier() == self.first_tier {
            return Ok(());
        }
        let mut linker = lock(&self.runtime.linker);
        let version = linker.define_version(self.id, 2, &self.ir, code);
        version
            .and_then(|version| linker.publish(vec![version]))
            .map_err(|error| Refusal::permanent(error.to_string()))
    }
}
