//! Ways to make a function smaller, and the places where each can be made. An edit passes over places that
//! an earlier one has removed. Its result may be invalid.

use isojit_cranelift::codegen::cursor::{Cursor, FuncCursor};
use isojit_cranelift::codegen::flowgraph::ControlFlowGraph;
use isojit_cranelift::codegen::ir::{
    AbiParam, Block, BlockCall, Function, Inst, InstBuilder, Opcode, TrapCode, Type, Value,
    ValueDef, types,
};
use isojit_cranelift::codegen::traversals::Dfs;
use std::collections::{HashMap, HashSet};

/// What the users of a removed instruction's result get.
#[derive(Clone, Copy)]
pub enum StandIn {
    /// One of the function's.
    Parameter,
    /// The instruction's first of that type.
    Operand,
    Zero,
}

/// Every accepted edit lowers it, so the search ends.
pub fn weight(function: &Function) -> [usize; 4] {
    let all = instructions(function);
    let with = |count: &dyn Fn(Inst) -> usize| all.iter().map(|&inst| count(inst)).sum::<usize>();
    let operands = with(&|inst| function.dfg.inst_values(inst).count());
    let edges = with(&|inst| destinations(function, inst).len());
    [
        all.len(),
        operands + edges,
        block_parameters(function).len(),
        function.signature.params.len() + function.signature.returns.len(),
    ]
}

pub fn blocks(function: &Function) -> Vec<Block> {
    function.layout.blocks().collect()
}

pub fn instructions(function: &Function) -> Vec<Inst> {
    function.layout.blocks().flat_map(|block| function.layout.block_insts(block)).collect()
}

pub fn removable(function: &Function) -> Vec<Inst> {
    let is_inner = |&inst: &Inst| !function.dfg.insts[inst].opcode().is_terminator();
    instructions(function).into_iter().filter(is_inner).collect()
}

pub fn branches(function: &Function) -> Vec<Inst> {
    instructions(function)
        .into_iter()
        .filter(|&inst| destinations(function, inst).len() > 1)
        .collect()
}

pub fn returned(function: &Function) -> Vec<usize> {
    (0..function.signature.returns.len()).collect()
}

pub fn block_parameters(function: &Function) -> Vec<Value> {
    function
        .layout
        .blocks()
        .skip(1)
        .flat_map(|block| function.dfg.block_params(block))
        .copied()
        .collect()
}

pub fn unused_parameters(function: &Function) -> Vec<Value> {
    let used: HashSet<_> =
        instructions(function).into_iter().flat_map(|it| function.dfg.inst_values(it)).collect();
    function
        .dfg
        .block_params(entry(function))
        .iter()
        .copied()
        .filter(|it| !used.contains(it))
        .collect()
}

fn entry(function: &Function) -> Block {
    function.layout.entry_block().expect("a function has a block")
}

fn destinations(function: &Function, inst: Inst) -> &[BlockCall] {
    function.dfg.insts[inst]
        .branch_destination(&function.dfg.jump_tables, &function.dfg.exception_tables)
}

fn last_of(function: &Function, block: Block) -> Option<Inst> {
    function.layout.last_inst(block).filter(|_| function.layout.is_block_inserted(block))
}

pub fn remove_unreachable(function: &mut Function) {
    let reached: HashSet<_> = Dfs::new().pre_order_iter(function).collect();
    for block in blocks(function).into_iter().filter(|block| !reached.contains(block)) {
        while let Some(inst) = function.layout.first_inst(block) {
            function.layout.remove_inst(inst);
        }
        function.layout.remove_block(block);
    }
}

pub fn end_with_traps(function: &mut Function, blocks: &[Block]) {
    for &block in blocks {
        let Some(last) = last_of(function, block) else { continue };
        function.layout.remove_inst(last);
        FuncCursor::new(function).at_bottom(block).ins().trap(TrapCode::unwrap_user(1));
    }
}

/// Turns branches into jumps to their first or last destination.
pub fn take_one_way(function: &mut Function, branches: &[Inst], last: bool) {
    for &branch in branches {
        let Some(block) = function.layout.inst_block(branch) else { continue };
        let ways = destinations(function, branch);
        let (way, pool) = (ways[if last { ways.len() - 1 } else { 0 }], &function.dfg.value_lists);
        let (target, arguments) = (way.block(pool), Vec::from_iter(way.args(pool)));
        function.layout.remove_inst(branch);
        FuncCursor::new(function).at_bottom(block).ins().jump(target, &arguments);
    }
}

/// `positions` rise. Those that an earlier edit has moved get their turn in the next round.
pub fn stop_returning(function: &mut Function, positions: &[usize]) {
    let is_return = |&inst: &Inst| function.dfg.insts[inst].opcode() == Opcode::Return;
    for inst in Vec::from_iter(instructions(function).into_iter().filter(is_return)) {
        let values = function.dfg.inst_args(inst).iter().enumerate();
        let kept = Vec::from_iter(values.filter(|it| !positions.contains(&it.0)).map(|it| *it.1));
        let mut cursor = FuncCursor::new(function).at_inst(inst);
        cursor.ins().return_(&kept);
        cursor.remove_inst();
    }
    positions.iter().rev().for_each(|&at| _ = function.signature.returns.remove(at));
}

pub fn remove(function: &mut Function, insts: &[Inst], stand_in: StandIn) {
    let mut gone = HashMap::new();
    for &inst in insts {
        if function.layout.inst_block(inst).is_none() {
            continue;
        }
        for &result in function.dfg.inst_results(inst) {
            let is_alike =
                |it: &Value| function.dfg.value_type(*it) == function.dfg.value_type(result);
            let operand = function.dfg.inst_values(inst).find(is_alike);
            let operand = operand.filter(|_| matches!(stand_in, StandIn::Operand));
            gone.insert(result, operand.and_then(|it| *gone.get(&it).unwrap_or(&Some(it))));
        }
        function.layout.remove_inst(inst);
    }
    replace(function, &gone, if matches!(stand_in, StandIn::Zero) { zero } else { parameter });
}

/// Gives each use of a value that is gone its replacement, or else what `make` makes of its type.
fn replace(
    function: &mut Function,
    gone: &HashMap<Value, Option<Value>>,
    make: fn(&mut Function, Type) -> Value,
) {
    let mut made = HashMap::new();
    for inst in instructions(function) {
        let mut values = Vec::from_iter(function.dfg.inst_values(inst));
        for value in &mut values {
            let (Some(&replacement), kind) = (gone.get(value), function.dfg.value_type(*value))
            else {
                continue;
            };
            let replacement = replacement.filter(|it| !gone.contains_key(it));
            *value = replacement
                .unwrap_or_else(|| *made.entry(kind).or_insert_with(|| make(function, kind)));
        }
        function.dfg.overwrite_inst_values(inst, values.into_iter());
    }
}

/// A new one, as equal operands would let the optimiser fold what is being looked for.
fn parameter(function: &mut Function, kind: Type) -> Value {
    let entry = entry(function);
    function.signature.params.push(AbiParam::new(kind));
    function.dfg.append_block_param(entry, kind)
}

fn zero(function: &mut Function, kind: Type) -> Value {
    let entry = entry(function);
    let mut cursor = FuncCursor::new(function).at_first_insertion_point(entry);
    match kind {
        types::I8 | types::I16 | types::I32 | types::I64 => cursor.ins().iconst(kind, 0),
        types::F32 => cursor.ins().f32const(0.0),
        types::F64 => cursor.ins().f64const(0.0),
        _ => parameter(function, kind),
    }
}

/// Removes parameters of blocks, or of the function, with the arguments that they get.
pub fn remove_parameters(function: &mut Function, values: &[Value]) {
    let flow = ControlFlowGraph::with_function(function);
    for &value in values {
        let ValueDef::Param(block, at) = function.dfg.value_def(value) else { continue };
        if block == entry(function) {
            function.signature.params.remove(at);
        }
        let dfg = &mut function.dfg;
        dfg.remove_block_param(value);
        for branch in flow.pred_iter(block) {
            let ways = dfg.insts[branch.inst]
                .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
            for way in ways {
                if way.block(&dfg.value_lists) == block {
                    way.remove(at, &mut dfg.value_lists);
                }
            }
        }
    }
    replace(function, &values.iter().map(|&value| (value, None)).collect(), parameter);
}

/// Appends to each block the one that it jumps to, if nothing else leads there.
pub fn join_successors(function: &mut Function, blocks: &[Block]) {
    let flow = ControlFlowGraph::with_function(function);
    for &block in blocks.iter().rev() {
        let Some(jump) = last_of(function, block) else { continue };
        let ([way], Opcode::Jump) =
            (destinations(function, jump), function.dfg.insts[jump].opcode())
        else {
            continue;
        };
        let next = way.block(&function.dfg.value_lists);
        if next == block || flow.pred_iter(next).count() != 1 {
            continue;
        }
        let arguments = Vec::from_iter(function.dfg.inst_values(jump));
        let parameters = function.dfg.block_params(next).to_vec();
        function.dfg.detach_block_params(next);
        parameters
            .into_iter()
            .zip(arguments)
            .for_each(|(to, from)| function.dfg.change_to_alias(to, from));
        function.layout.remove_inst(jump);
        while let Some(inst) = function.layout.first_inst(next) {
            function.layout.remove_inst(inst);
            function.layout.append_inst(inst, block);
        }
        function.layout.remove_block(next);
    }
    function.dfg.resolve_all_aliases();
}
