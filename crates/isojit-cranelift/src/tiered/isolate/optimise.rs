//! Tier 2: what the profile adds to Cranelift's own optimisation.
//!
//! Each function is shaped by its own profile first, while its instructions still have the numbers
//! that the profile knows, and only then inlined into its caller.

use super::calls::{bypass_stubs, guard_call, module_function};
use super::cold::{COLD, mark_cold_blocks};
use super::frame::{FrameLimit, GROWTH_OF_A_LEAF, GROWTH_WITH_CALLS};
use super::inlining::{inline, rebase_locations};
use crate::tiered::freedom::{self, Freedom};
use crate::tiered::plan::{Callee, IR_KIND, QUERY_BODY, QUERY_CALLEE, Reference, instructions};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, SigRef};
use cranelift_codegen::isa::TargetIsa;
use isojit::{CompileError, Expansion, Job, ProfileId, ProfileView};
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

/// Instructions that one compilation may inline, and that one callee may have.
const MOST_INLINED: u64 = 800;
const LARGEST_CALLEE: u64 = 150;
const DEEPEST: usize = 5;
/// A call is hot if it runs at least this often for each call of the function being compiled.
const HOT: f64 = 0.05;
/// An indirect call's target is dominant from this share on, so there are at most two.
const DOMINANT: f64 = 0.4;

/// What may still be inlined.
#[derive(Clone, Copy)]
struct Budget {
    instructions: u64,
    slot_bytes: u32,
}

struct Optimiser<'a, 'j> {
    job: &'a mut Job<'j>,
    budget: Budget,
    /// What this try has inlined. Callers come before their callees.
    inlined: Vec<Inlined>,
    // Every try sees the same answers.
    callees: HashMap<Reference, Option<Callee>>,
    bodies: HashMap<u32, Option<Function>>,
    profiles: HashMap<u64, Rc<ProfileView>>,
}

struct Inlined {
    name: String,
    /// An index into `Optimiser::inlined`, or `None` for the function being compiled.
    caller: Option<usize>,
    position: u32,
}

/// Where a function lies in the tree of inlined calls.
#[derive(Clone, Copy)]
struct Nesting {
    /// As `Inlined::caller` names it.
    index: Option<usize>,
    depth: usize,
    /// Its calls for each call of the function being compiled.
    frequency: f64,
}

struct Call {
    inst: Inst,
    position: u32,
    callee: Callee,
    frequency: f64,
}

/// Inlines as much as the frame allows, trying with less each time that it grows too far.
pub(crate) fn optimise(
    function: &mut Function,
    profile: u64,
    root: u32,
    isa: &dyn TargetIsa,
    job: &mut Job<'_>,
) -> Result<(), CompileError> {
    if freedom::of_function(function) == Freedom::Fixed {
        return Ok(());
    }
    let mut budget = Budget { instructions: MOST_INLINED, slot_bytes: GROWTH_OF_A_LEAF };
    let (inlined, callees, bodies, profiles) = Default::default();
    let mut optimiser = Optimiser { job, budget, inlined, callees, bodies, profiles };
    let limit = FrameLimit::new(function, isa);
    *function = loop {
        let mut shaped = function.clone();
        optimiser.shape(&mut shaped, profile, Nesting { index: None, depth: 0, frequency: 1.0 })?;
        if optimiser.inlined.is_empty() || limit.allows(&shaped) {
            break shaped;
        }
        let left = optimiser.budget;
        if budget.slot_bytes - left.slot_bytes > GROWTH_WITH_CALLS / 2 {
            budget.slot_bytes = GROWTH_WITH_CALLS / 2;
        } else {
            budget.instructions = (budget.instructions - left.instructions) / 2;
        }
        optimiser.budget = budget;
        optimiser.inlined.clear();
    };
    let mut expansions = Vec::new();
    for Inlined { name, caller, position } in &optimiser.inlined {
        let caller = caller.map_or(root, |index| expansions[index]);
        expansions
            .push(optimiser.job.expand(|| Expansion::new(name).called_from(caller, *position)));
    }
    bypass_stubs(function);
    Ok(())
}

impl Optimiser<'_, '_> {
    fn ask<T: DeserializeOwned>(
        &mut self,
        kind: u32,
        reference: Reference,
    ) -> Result<Option<T>, CompileError> {
        Ok(postcard::from_bytes(&self.job.query(kind, &postcard::to_stdvec(&reference)?)?)?)
    }

    /// The function that a call leads to, if the call has its signature.
    fn callee(
        &mut self,
        reference: Reference,
        caller: &Function,
        signature: SigRef,
    ) -> Result<Option<Callee>, CompileError> {
        if !self.callees.contains_key(&reference) {
            let callee = self.ask(QUERY_CALLEE, reference)?;
            self.callees.insert(reference, callee);
        }
        let callee = self.callees[&reference].as_ref();
        Ok(callee.filter(|callee| callee.signature == caller.dfg.signatures[signature]).cloned())
    }

    fn profile(&mut self, id: u64) -> Result<Rc<ProfileView>, CompileError> {
        Ok(match self.profiles.entry(id) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => {
                let mut view = self.job.profile(ProfileId::from_bits(id))?;
                // The runtime has decided that the function is hot, by whatever threshold it chose.
                view.force_mature();
                unknown.insert(view.into()).clone()
            }
        })
    }

    /// The callee's IR, if it may be inlined and the budget has room. Its noted size spares
    /// fetching one that is too large.
    fn affordable_body(&mut self, callee: &Callee) -> Result<Option<Function>, CompileError> {
        if !self.bodies.contains_key(&callee.id) {
            let small = self
                .job
                .ir_size(ProfileId::from_bits(callee.profile), IR_KIND)?
                .is_some_and(|size| size <= LARGEST_CALLEE);
            let body =
                if small { self.ask(QUERY_BODY, Reference::Function(callee.id))? } else { None };
            let body = body.filter(|body| freedom::of_function(body) == Freedom::Inlinable);
            self.bodies.insert(callee.id, body);
        }
        let Some(body) = &self.bodies[&callee.id] else { return Ok(None) };
        let (Some(instructions), Some(slot_bytes)) = (
            self.budget.instructions.checked_sub(instructions(body).count() as u64),
            self.budget.slot_bytes.checked_sub(body.fixed_stack_size()),
        ) else {
            return Ok(None);
        };
        self.budget = Budget { instructions, slot_bytes };
        Ok(Some(body.clone()))
    }

    fn shape(
        &mut self,
        function: &mut Function,
        profile: u64,
        nesting: Nesting,
    ) -> Result<(), CompileError> {
        let view = self.profile(profile)?;
        rebase_locations(function);
        mark_cold_blocks(function, &view);
        let mut calls = self.hot_calls(function, &view, nesting.frequency)?;
        calls.sort_by(|a, b| b.frequency.total_cmp(&a.frequency).then(a.position.cmp(&b.position)));
        // A function's own calls get the budget before the calls inside them do.
        let mut chosen = Vec::new();
        for call in calls.into_iter().filter(|_| nesting.depth < DEEPEST) {
            chosen.extend(self.affordable_body(&call.callee)?.map(|body| (call, body)));
        }
        for (Call { inst, position, callee, frequency }, mut body) in chosen {
            let index = Some(self.inlined.len());
            self.inlined.push(Inlined { name: callee.name, caller: nesting.index, position });
            let inner = Nesting { index, depth: nesting.depth + 1, frequency };
            self.shape(&mut body, callee.profile, inner)?;
            inline(function, inst, &body);
        }
        function.dfg.resolve_all_aliases();
        Ok(())
    }

    /// The hot direct calls, among them those that it makes of indirect ones.
    fn hot_calls(
        &mut self,
        function: &mut Function,
        view: &ProfileView,
        entries: f64,
    ) -> Result<Vec<Call>, CompileError> {
        let mut calls = Vec::new();
        // From the end, since a guard splits its block, which walks all that follows the call.
        for inst in instructions(function).collect::<Vec<_>>().into_iter().rev() {
            let position = inst.as_u32();
            let frequency = entries * view.execution_count(position).unwrap_or(0) as f64
                / view.invocations().max(1) as f64;
            if frequency < HOT || !freedom::is_plain_call(function, inst) {
                continue;
            }
            match function.dfg.insts[inst] {
                InstructionData::Call { opcode: Opcode::Call, func_ref, .. } => {
                    let Some(id) = module_function(function, func_ref) else { continue };
                    let signature = function.dfg.ext_funcs[func_ref].signature;
                    let callee = self.callee(Reference::Function(id), function, signature)?;
                    calls.extend(callee.map(|callee| Call { inst, position, callee, frequency }));
                }
                InstructionData::CallIndirect { opcode: Opcode::CallIndirect, sig_ref, .. } => {
                    let targets =
                        view.methods(position).map(|rows| rows.entries).unwrap_or_default();
                    let (mut indirect, mut missed) = (inst, 1.0);
                    for (address, share) in
                        targets.into_iter().filter(|(_, share)| *share >= DOMINANT)
                    {
                        let callee = self.callee(Reference::Address(address), function, sig_ref)?;
                        let Some(callee) = callee else { continue };
                        missed -= share;
                        let direct;
                        (direct, indirect) =
                            guard_call(function, indirect, callee.id, address, missed < COLD);
                        let frequency = frequency * share;
                        calls.push(Call { inst: direct, position, callee, frequency });
                    }
                }
                _ => {}
            }
        }
        Ok(calls)
    }
}
