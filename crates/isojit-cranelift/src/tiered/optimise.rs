//! Tier 2: what the profile adds to Cranelift's own optimisation.
//!
//! Each function is shaped by its own profile first, while its instructions still have the numbers
//! that the profile knows, and only then inlined into its caller.

use super::plan::{
    Callee, DIRECT_NAMESPACE, IR_KIND, QUERY_BODY, QUERY_CALLEE, Reference, instructions,
};
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    ArgumentPurpose, BlockArg, ExtFuncData, ExternalName, FuncRef, Function, GlobalValueData, Inst,
    InstBuilder, InstructionData, Opcode, SigRef, UserExternalName, Value,
};
use isojit::{CompileError, Expansion, Job, ProfileId, ProfileView};
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

/// Instructions that one compilation may inline, and that one callee may have.
const BUDGET: u64 = 800;
const LARGEST_CALLEE: u64 = 150;
const DEEPEST: usize = 5;
/// Inlining grows the frame, which a deep recursion pays for at each level.
const LARGEST_FRAME: u32 = 256;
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
        calls.sort_by(|a, b| b.frequency.total_cmp(&a.frequency));
        // A function's own calls get the budget before the calls inside them do.
        let mut chosen = Vec::new();
        for call in calls.into_iter().filter(|_| place.depth < DEEPEST) {
            chosen.extend(self.affordable_body(&call.callee)?.map(|body| (call, body)));
        }
        let mut bodies = Bodies(HashMap::new());
        for (Call { inst, position, callee, frequency }, mut body) in chosen {
            let expansion = self
                .job
                .expand(|| Expansion::new(&callee.name).called_from(place.expansion, position));
            self.shape(
                &mut body,
                callee.profile,
                Place { expansion, depth: place.depth + 1, frequency },
            )?;
            bodies.0.insert(inst, body);
        }
        let mut context = Context::for_function(std::mem::replace(function, Function::new()));
        context.inline(bodies)?;
        *function = context.func;
        function.dfg.resolve_all_aliases();
        Ok(())
    }

    /// The hot direct calls, among them those that it makes of indirect ones.
    fn hot_calls(
        &mut self,
        function: &mut Function,
        view: &ProfileView,
        place: Place,
    ) -> Result<Vec<Call>, CompileError> {
        let mut calls = Vec::new();
        for inst in instructions(function).collect::<Vec<_>>() {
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

struct Bodies(HashMap<Inst, Function>);

impl Inline for Bodies {
    fn inline(
        &mut self,
        _: &Function,
        call: Inst,
        _: Opcode,
        _: FuncRef,
        _: &[Value],
    ) -> InlineCommand<'_> {
        self.0.remove(&call).map_or(InlineCommand::KeepCall, |body| InlineCommand::Inline {
            callee: Cow::Owned(body),
            visit_callee: false,
        })
    }
}

/// Whether nothing in it depends on having a frame of its own.
fn can_inline(function: &Function) -> bool {
    use Opcode::*;
    let needs_frame = |inst| {
        let opcode = function.dfg.insts[inst].opcode();
        matches!(
            opcode,
            GetFramePointer
                | GetStackPointer
                | GetReturnAddress
                | ReturnCall
                | ReturnCallIndirect
                | TryCall
                | TryCallIndirect
                | StackSwitch
        )
    };
    !instructions(function).any(needs_frame)
        && function
            .signature
            .params
            .iter()
            .all(|parameter| parameter.purpose == ArgumentPurpose::Normal)
        && function
            .global_values
            .values()
            .all(|global| matches!(global, GlobalValueData::Symbol { .. }))
        && function.stack_limit.is_none()
        && function.dynamic_stack_slots.is_empty()
        && function.fixed_stack_size() <= LARGEST_FRAME
}

fn module_function(function: &Function, reference: FuncRef) -> Option<u32> {
    let ExternalName::User(name) = function.dfg.ext_funcs[reference].name else { return None };
    Some(&function.params.user_named_funcs()[name])
        .filter(|name| name.namespace == 0)
        .map(|name| name.index)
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

/// Turns `call`, an indirect one, into a direct call if its target is `address` and otherwise the
/// same indirect call. Returns those two.
fn guard_call(
    function: &mut Function,
    call: Inst,
    signature: SigRef,
    id: u32,
    address: u64,
    misses_are_cold: bool,
) -> (Inst, Inst) {
    let name =
        ExternalName::user(function.declare_imported_user_function(UserExternalName::new(0, id)));
    let callee = function.import_function(ExtFuncData {
        name,
        signature,
        colocated: true,
        patchable: false,
    });
    let (operands, results) =
        (function.dfg.inst_args(call).to_vec(), function.dfg.inst_results(call).to_vec());
    let [hit, miss, join] = [(); 3].map(|()| function.dfg.make_block());
    let before = function.layout.inst_block(call).expect("it is in the layout");
    function.layout.split_block(join, call);
    function.layout.remove_inst(call);
    function.dfg.clear_results(call);
    for result in results {
        let ty = function.dfg.value_type(result);
        let parameter = function.dfg.append_block_param(join, ty);
        function.dfg.change_to_alias(result, parameter);
    }
    function.layout.insert_block(hit, join);
    function.layout.insert_block(miss, join);
    if misses_are_cold {
        function.layout.set_cold(miss);
    }
    let mut at = FuncCursor::new(function).at_bottom(before);
    let expected = at.ins().icmp_imm_s(IntCC::Equal, operands[0], address as i64);
    at.ins().brif(expected, hit, &[], miss, &[]);
    let [direct, indirect] = [hit, miss].map(|block| {
        at.goto_bottom(block);
        let call = if block == hit {
            at.ins().call(callee, &operands[1..])
        } else {
            at.ins().call_indirect(signature, operands[0], &operands[1..])
        };
        let results: Vec<BlockArg> =
            at.func.dfg.inst_results(call).iter().map(|&result| result.into()).collect();
        at.ins().jump(join, &results);
        call
    });
    (direct, indirect)
}

/// Only calls may skip the stub: a function's address must stay the same in every tier.
fn bypass_stubs(function: &mut Function) {
    let mut direct = HashMap::new();
    for inst in instructions(function).collect::<Vec<_>>() {
        let InstructionData::Call { func_ref, .. } = function.dfg.insts[inst] else { continue };
        let Some(id) = module_function(function, func_ref) else { continue };
        let renamed = *direct.entry(func_ref).or_insert_with(|| {
            let name = ExternalName::user(
                function
                    .declare_imported_user_function(UserExternalName::new(DIRECT_NAMESPACE, id)),
            );
            function
                .import_function(ExtFuncData { name, ..function.dfg.ext_funcs[func_ref].clone() })
        });
        if let InstructionData::Call { func_ref, .. } = &mut function.dfg.insts[inst] {
            *func_ref = renamed;
        }
    }
}
