//! One body of a function: its IR, what its tier 1 counts, and its way to tier 2.

use super::lock;
use crate::tiered::plan::{Counting, instructions, record_kind};
use cranelift_codegen::ir::{Function, Inst};
use cranelift_module::FuncId;
use isojit::{Error, ErrorKind, Profile, ProfileLayout, ProfileStore, Ticket};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

/// A loop's turns count for this much less than calls do.
const TURNS_A_CALL: u64 = 8;

/// Queues tier 2.
pub(super) trait Recompiler: Send + Sync {
    fn submit(self: Arc<Self>, definition: Arc<Definition>, priority: i32)
    -> Result<Ticket, Error>;
}

/// How far a body is on its way to tier 2.
enum Promotion {
    NotQueued,
    Queued(Ticket),
    /// It was replaced, or its JIT is gone.
    Closed,
}

/// Tier 1's code has its address as a constant, so it must last as long as that code.
pub(super) struct Definition {
    /// For `on_hot`, which gets only a reference from running code.
    this: Weak<Self>,
    recompiler: Weak<dyn Recompiler>,
    pub id: FuncId,
    pub name: String,
    pub ir: Function,
    /// `None` if it cannot count.
    pub profile: Option<Profile>,
    /// The invocations and the back edges at which tier 1 next calls `on_hot`.
    thresholds: [AtomicU64; 2],
    promotion: Mutex<Promotion>,
}

pub(super) fn allocate_profile(ir: &Function, store: &ProfileStore) -> Result<Profile, Error> {
    let mut layout = ProfileLayout::new(ir.dfg.num_insts() as u32);
    layout.rows(0, 4).extra_exceptions(1);
    for inst in instructions(ir) {
        record_kind(ir, inst).map(|kind| layout.record(inst.as_u32(), kind));
    }
    store.allocate(&layout)
}

impl Definition {
    pub fn new(
        recompiler: Weak<dyn Recompiler>,
        (id, name): (FuncId, String),
        ir: Function,
        profile: Option<Profile>,
    ) -> Arc<Self> {
        let (thresholds, promotion) = (Default::default(), Promotion::NotQueued.into());
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            recompiler,
            id,
            name,
            ir,
            profile,
            thresholds,
            promotion,
        })
    }

    /// The plan of its tier 1, if it can count.
    pub fn counting(&self) -> Option<Counting> {
        let profile = self.profile.as_ref()?;
        let address = |counters: &[AtomicU64]| counters.as_ptr().expose_provenance() as u64;
        let counters =
            |inst: Inst| Some((inst, address(profile.record(inst.as_u32())?.counters())));
        Some(Counting {
            profile: profile.id().to_bits(),
            counters: address(profile.counters()),
            thresholds: address(&self.thresholds),
            records: instructions(&self.ir).filter_map(counters).collect(),
            context: std::ptr::from_ref(self).expose_provenance() as u64,
            on_hot: on_hot as *const () as u64,
            on_indirect_call: on_indirect_call as *const () as u64,
        })
    }

    pub fn set_threshold(&self, entries: u64) {
        // Relaxed: thresholds only say when to look at the counts again.
        self.thresholds[0].store(entries, Ordering::Relaxed);
        self.thresholds[1].store(entries.saturating_mul(TURNS_A_CALL), Ordering::Relaxed);
    }

    /// The ticket of its tier 2, if that was queued and still counts.
    pub fn ticket(&self) -> Option<Ticket> {
        match &*lock(&self.promotion) {
            Promotion::Queued(ticket) => Some(ticket.clone()),
            Promotion::NotQueued | Promotion::Closed => None,
        }
    }

    /// For a body whose first code is its last.
    pub fn set_final(&self, ticket: Ticket) {
        *lock(&self.promotion) = Promotion::Queued(ticket);
    }

    /// Forgets its tier 2, and has its next call queue another.
    pub fn restart(&self) {
        let mut promotion = lock(&self.promotion);
        if let Promotion::Queued(ticket) = &*promotion {
            ticket.cancel();
            *promotion = Promotion::NotQueued;
            self.set_threshold(0);
        }
    }

    /// It gets no tier 2 from now on.
    pub fn close(&self) {
        let mut promotion = lock(&self.promotion);
        if let Promotion::Queued(ticket) = std::mem::replace(&mut *promotion, Promotion::Closed) {
            ticket.cancel();
        }
        self.set_threshold(u64::MAX);
    }

    /// Queues tier 2, unless that has happened.
    pub fn promote(&self) -> Result<Ticket, Error> {
        self.promote_locked(&mut lock(&self.promotion))
    }

    /// Queues tier 2 or, if it waits, moves it up. Tier 1 comes back whenever its counts have
    /// doubled, until there is nothing more to move.
    fn promote_locked(&self, promotion: &mut Promotion) -> Result<Ticket, Error> {
        // Relaxed: counts.
        let count = |index: usize| {
            self.profile.as_ref().map_or(0, |it| it.counters()[index].load(Ordering::Relaxed))
        };
        let heat = count(0).max(count(1) / TURNS_A_CALL).max(1);
        let priority = heat.ilog2() as i32;
        let gone = || Error::new(ErrorKind::Shutdown, "the function's JIT is gone");
        let (ticket, may_move) = match promotion {
            Promotion::Closed => return Err(gone()),
            Promotion::Queued(ticket) => (Ok(ticket.clone()), ticket.set_priority(priority)),
            Promotion::NotQueued => {
                let both = self.recompiler.upgrade().zip(self.this.upgrade()).ok_or_else(gone);
                (both.and_then(|(recompiler, this)| recompiler.submit(this, priority)), true)
            }
        };
        self.set_threshold(if may_move { heat.saturating_mul(2) } else { u64::MAX });
        ticket.inspect(|ticket| *promotion = Promotion::Queued(ticket.clone()))
    }
}

/// Running code waits for no lock, which in a forked child might never be free. If tier 2 cannot be
/// queued, it carries on in tier 1 and asks again later.
extern "C" fn on_hot(definition: &Definition) {
    if let Ok(mut promotion) = definition.promotion.try_lock() {
        let _ = definition.promote_locked(&mut promotion);
    }
}

extern "C" fn on_indirect_call(definition: &Definition, position: u64, target: u64) {
    if let Some(record) = definition.profile.as_ref().and_then(|it| it.record(position as u32)) {
        record.count_method(target);
    }
}
