//! Tier 2: what the profile adds to Cranelift's own optimisation.
//!
//! Each function is shaped by its own profile first, while its instructions still have the numbers
//! that the profile knows, and only then inlined into its caller.

use super::calls::{bypass_stubs, guard_call, module_function};
use super::inlining::{can_inline, inline};
use super::plan::{Callee, IR_KIND, QUERY_BODY, QUERY_CALLEE, Reference, instructions};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode};
use isojit::{CompileError, Expansion, Job, ProfileId, ProfileView};
use serde::de::DeserializeOwned;
use std::collections::{HashMap, HashSet};

/// Instructions that one compilation may inline, and that one callee may have.
const BUDGET: u64 = 800;
const LARGEST_CALLEE: u64 = 150;
const DEEPEST: usize = 5;
/// A call is hot if it runs at least this often for each call of the function being compiled.
const HOT: f64 = 0.05;
/// An indirect call's target is dominant from this share on, so there are at most two.
const DOMINANT: f64 = 0.4;
/// An edge is cold below this probability, once its branch has run enough to tell.
const COLD: f64 = 0.002;
const ENOUGH_RUNS: u64 = 64;

struct Optimiser<'a, 'j> {
    job: &'a mut Job<'j>,
    budget: u64,
    callees: HashMap<Reference, Option<Callee>>,
    bodies: HashMap<u32, Option<Function>>,
}

/// Where a function lies in the tree of inlined calls.
#[derive(Clone, Copy)]
struct Place {
    expansion: u32,
    depth: usize,
    /// Its calls for each call of the root.
    frequency: f64,
}

pub(crate) fn optimise(
    function: &mut Function,
    profile: u64,
    root: u32,
    job: &mut Job<'_>,
) -> Result<(), CompileError> {
    let mut optimiser =
        Optimiser { job, budget: BUDGET, callees: HashMap::new(), bodies: HashMap::new() };
    optimiser.shape(function, profile, Place { expansion: root, depth: 0, frequency: 1.0 })?;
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

    fn callee(&mut self, reference: Reference) -> Result<Option<Callee>, CompileError> {
        if !self.callees.contains_key(&reference) {
            let callee = self.ask(QUERY_CALLEE, reference)?;
            self.callees.insert(reference, callee);
        }
        Ok(self.callees[&reference].clone())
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
            self.bodies.insert(callee.id, body.filter(can_inline));
        }
        let Some(body) = &self.bodies[&callee.id] else { return Ok(None) };
        let left = self.budget.checked_sub(instructions(body).count() as u64);
        self.budget = left.unwrap_or(self.budget);
        Ok(left.map(|_| body.clone()))
    }

    fn shape(
        &mut self,
        function: &mut Function,
        profile: u64,
        place: Place,
    ) -> Result<(), CompileError> {
        let mut view = self.job.profile(ProfileId::from_bits(profile))?;
        // The runtime has decided that the function is hot, by whatever threshold it chose.
        view.force_mature();
        mark_cold_blocks(function, &view);
        let mut calls = self.hot_calls(function, &view, place)?;
        calls.sort_by(|a, b| b.frequency.total_cmp(&a.frequency).then(a.position.cmp(&b.position)));
        // A function's own calls get the budget before the calls inside them do.
        let mut chosen = Vec::new();
        for call in calls.into_iter().filter(|_| place.depth < DEEPEST) {
            chosen.extend(self.affordable_body(&call.callee)?.map(|body| (call, body)));
        }
        let mut bodies = Vec::new();
        for (Call { inst, position, callee, frequency }, mut body) in chosen {
            let expansion = self
                .job
                .expand(|| Expansion::new(&callee.name).called_from(place.expansion, position));
            self.shape(
                &mut body,
                callee.profile,
                Place { expansion, depth: place.depth + 1, frequency },
            )?;
            bodies.push((inst, body));
        }
        Ok(inline(function, bodies)?)
    }

    /// The hot direct calls, among them those that it makes of indirect ones.
    fn hot_calls(
        &mut self,
        function: &mut Function,
        view: &ProfileView,
        place: Place,
    ) -> Result<Vec<Call>, CompileError> {
        let mut calls = Vec::new();
        // From the end, since a guard splits its block, which walks all that follows the call.
        for inst in instructions(function).collect::<Vec<_>>().into_iter().rev() {
            let position = inst.as_u32();
            let frequency = place.frequency * view.execution_count(position).unwrap_or(0) as f64
                / view.invocations().max(1) as f64;
            if frequency < HOT || function.dfg.user_stack_map_entries(inst).is_some() {
                continue;
            }
            match function.dfg.insts[inst] {
                InstructionData::Call { opcode: Opcode::Call, func_ref, .. }
                    if !function.dfg.ext_funcs[func_ref].patchable =>
                {
                    let Some(id) = module_function(function, func_ref) else { continue };
                    let signature =
                        &function.dfg.signatures[function.dfg.ext_funcs[func_ref].signature];
                    let callee = self
                        .callee(Reference::Function(id))?
                        .filter(|callee| callee.signature == *signature);
                    calls.extend(callee.map(|callee| Call { inst, position, callee, frequency }));
                }
                InstructionData::CallIndirect { opcode: Opcode::CallIndirect, sig_ref, .. } => {
                    let targets =
                        view.methods(position).map(|rows| rows.entries).unwrap_or_default();
                    let (mut fallback, mut missed) = (inst, 1.0);
                    for (address, share) in
                        targets.into_iter().filter(|(_, share)| *share >= DOMINANT)
                    {
                        let callee = self.callee(Reference::Address(address))?;
                        let Some(callee) = callee
                            .filter(|callee| callee.signature == function.dfg.signatures[sig_ref])
                        else {
                            continue;
                        };
                        missed -= share;
                        let direct;
                        (direct, fallback) = guard_call(
                            function,
                            fallback,
                            sig_ref,
                            callee.id,
                            address,
                            missed < COLD,
                        );
                        calls.push(Call {
                            inst: direct,
                            position,
                            callee,
                            frequency: frequency * share,
                        });
                    }
                }
                _ => {}
            }
        }
        Ok(calls)
    }
}

struct Call {
    inst: Inst,
    position: u32,
    callee: Callee,
    frequency: f64,
}

fn mark_cold_blocks(function: &mut Function, view: &ProfileView) {
    let mut warm_edges = HashMap::new();
    for block in function.layout.blocks() {
        let position =
            function.layout.last_inst(block).expect("a valid block has a terminator").as_u32();
        let branch = view.branch_probability(position).map(|taken| vec![taken, 1.0 - taken]);
        // Cranelift has a table's default first, and the profile has it last.
        let switch = || {
            view.switch_probabilities(position)
                .map(|cases| [&cases[cases.len() - 1..], &cases[..cases.len() - 1]].concat())
        };
        let shares =
            branch.or_else(switch).filter(|_| view.execution_count(position) >= Some(ENOUGH_RUNS));
        for (edge, target) in function.block_successors(block).enumerate() {
            *warm_edges.entry(target).or_insert(0) +=
                usize::from(shares.as_ref().is_none_or(|shares| shares[edge] >= COLD));
        }
    }
    let (flow, mut passed) = (ControlFlowGraph::with_function(function), HashSet::new());
    for block in function.layout.blocks().collect::<Vec<_>>() {
        let all_from_cold = flow.pred_iter(block).all(|from| function.layout.is_cold(from.block));
        // A loop that is rarely entered can still be where the time goes.
        let heads_a_loop = flow.pred_iter(block).any(|from| !passed.contains(&from.block));
        if warm_edges.get(&block).is_some_and(|&warm| warm == 0 || all_from_cold) && !heads_a_loop {
            function.layout.set_cold(block);
        }
        passed.insert(block);
    }
}
