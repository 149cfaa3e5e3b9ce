//! Putting a callee's body in the place of a call.
//!
//! Cranelift's own inliner is for front ends that number their alias regions and symbols alike in
//! every function, and it drops source locations. This one takes what `freedom` calls inlinable.

use crate::tiered::plan::instructions;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::function::FunctionParameters;
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Constant, DynamicStackSlot, ExceptionTable, ExtFuncData,
    ExternalName, FuncRef, Function, GlobalValue, GlobalValueData, Immediate, Inst, InstBuilder,
    JumpTable, JumpTableData, MemFlags, Opcode, SigRef, SourceLoc, StackSlot, Value, ValueList,
};
use cranelift_codegen::traversals::Dfs;
use std::collections::HashMap;

/// Makes the function's source locations count from 0. From any other base, the location just
/// below it cannot be told from none, and an inlined instruction may have that one.
pub(super) fn rebase_locations(function: &mut Function) {
    let locations: Vec<_> =
        instructions(function).map(|inst| (inst, function.srcloc(inst))).collect();
    let Function { stencil, params, .. } = function;
    let old = std::mem::replace(params, FunctionParameters::new());
    params.ensure_base_srcloc(SourceLoc::new(0));
    let symbols = stencil.global_values.values_mut().filter_map(|global| match global {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    for name in symbols.chain(stencil.dfg.ext_funcs.values_mut().map(|callee| &mut callee.name)) {
        *name = renumber(name, &old, params);
    }
    locations.into_iter().for_each(|(inst, location)| function.set_srcloc(inst, location));
}

fn renumber(
    name: &ExternalName,
    from: &FunctionParameters,
    to: &mut FunctionParameters,
) -> ExternalName {
    match name {
        ExternalName::User(number) => {
            ExternalName::user(to.ensure_user_func_name(from.user_named_funcs()[*number].clone()))
        }
        other => other.clone(),
    }
}

/// Removes `call` and cuts its block there. Gives the first half, which lacks a terminator, and the
/// second, whose parameters stand for the call's results.
pub(super) fn cut_at(function: &mut Function, call: Inst) -> (Block, Block) {
    let before = function.layout.inst_block(call).expect("it is in the layout");
    let after = function.dfg.make_block();
    function.layout.split_block(after, call);
    function.layout.remove_inst(call);
    let results = function.dfg.inst_results(call).to_vec();
    function.dfg.clear_results(call);
    for result in results {
        let ty = function.dfg.value_type(result);
        let parameter = function.dfg.append_block_param(after, ty);
        function.dfg.change_to_alias(result, parameter);
    }
    (before, after)
}

pub(super) fn as_arguments(values: &[Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

/// Replaces `call`, a direct one, with the body of `callee`.
pub(super) fn inline(caller: &mut Function, call: Inst, callee: &Function) {
    let (arguments, location) = (as_arguments(caller.dfg.inst_args(call)), caller.srcloc(call));
    // Two accesses in different regions are taken not to overlap unless a call lies between them, so
    // a fence must stand wherever the call did. It emits no code.
    let fenced = caller.dfg.alias_regions.len() + callee.dfg.alias_regions.len() > 0;
    let (before, after) = cut_at(caller, call);
    let entry = Copier::new(caller, callee).copy_body(after);
    let mut at = FuncCursor::new(caller).with_srcloc(location).at_bottom(before);
    let jump = at.ins().jump(entry, &arguments);
    if fenced {
        at.goto_inst(jump);
        at.ins().sequence_point();
        at.goto_first_inst(after);
        at.ins().sequence_point();
    }
}

/// Copies a callee's entities into the caller as its instructions name them.
struct Copier<'a> {
    caller: &'a mut Function,
    callee: &'a Function,
    blocks: HashMap<Block, Block>,
    values: HashMap<Value, Value>,
    slots: HashMap<StackSlot, StackSlot>,
}

impl<'a> Copier<'a> {
    fn new(caller: &'a mut Function, callee: &'a Function) -> Self {
        let (blocks, values, slots) = Default::default();
        Self { caller, callee, blocks, values, slots }
    }

    /// Puts the reachable blocks before `after`, which is where returns go. Gives the entry.
    fn copy_body(mut self, after: Block) -> Block {
        let callee = self.callee;
        // In this order, each value is defined before it is used.
        let reachable: Vec<_> = Dfs::new().pre_order_iter(callee).collect();
        for &block in &reachable {
            let copy = self.caller.dfg.make_block();
            self.blocks.insert(block, copy);
            for &parameter in callee.dfg.block_params(block) {
                let ty = callee.dfg.value_type(parameter);
                self.values.insert(parameter, self.caller.dfg.append_block_param(copy, ty));
            }
        }
        for block in callee.layout.blocks() {
            let Some(&copy) = self.blocks.get(&block) else { continue };
            self.caller.layout.insert_block(copy, after);
            if callee.layout.is_cold(block) {
                self.caller.layout.set_cold(copy);
            }
        }
        for &block in &reachable {
            for inst in callee.layout.block_insts(block) {
                let copy = self.copy_instruction(inst, after);
                self.caller.layout.append_inst(copy, self.blocks[&block]);
                self.caller.set_srcloc(copy, callee.srcloc(inst));
            }
        }
        self.blocks[&reachable[0]]
    }

    fn copy_instruction(&mut self, inst: Inst, after: Block) -> Inst {
        let from = &self.callee.dfg;
        let mut data = from.insts[inst].map(&mut *self);
        let to = &mut self.caller.dfg;
        if data.opcode() == Opcode::Return {
            let results = as_arguments(data.arguments(&to.value_lists));
            let destination = to.block_call(after, &results);
            data =
                cranelift_codegen::ir::InstructionData::Jump { opcode: Opcode::Jump, destination };
        }
        let copy = to.make_inst(data);
        to.make_inst_results(copy, from.ctrl_typevar(inst));
        let results = from.inst_results(inst).iter().zip(to.inst_results(copy));
        self.values.extend(results.map(|(&old, &new)| (old, new)));
        copy
    }
}

impl InstructionMapper for Copier<'_> {
    fn map_value(&mut self, value: Value) -> Value {
        self.values[&self.callee.dfg.resolve_aliases(value)]
    }

    fn map_value_list(&mut self, list: ValueList) -> ValueList {
        let old = list.as_slice(&self.callee.dfg.value_lists);
        let new: Vec<_> = old.iter().map(|&value| self.map_value(value)).collect();
        ValueList::from_slice(&new, &mut self.caller.dfg.value_lists)
    }

    fn map_block(&mut self, block: Block) -> Block {
        self.blocks[&block]
    }

    fn map_block_call(&mut self, edge: BlockCall) -> BlockCall {
        let lists = &self.callee.dfg.value_lists;
        let arguments: Vec<_> = edge
            .args(lists)
            .map(|argument| argument.map_value(|value| self.map_value(value)))
            .collect();
        self.caller.dfg.block_call(self.blocks[&edge.block(lists)], &arguments)
    }

    fn map_jump_table(&mut self, table: JumpTable) -> JumpTable {
        let table = &self.callee.dfg.jump_tables[table];
        let default = self.map_block_call(table.default_block());
        let cases: Vec<_> =
            table.as_slice().iter().map(|&edge| self.map_block_call(edge)).collect();
        self.caller.create_jump_table(JumpTableData::new(default, &cases))
    }

    fn map_global_value(&mut self, global: GlobalValue) -> GlobalValue {
        let mut data = self.callee.global_values[global].clone();
        let GlobalValueData::Symbol { name, .. } = &mut data else {
            unreachable!("only symbols are inlinable")
        };
        *name = renumber(name, &self.callee.params, &mut self.caller.params);
        self.caller.create_global_value(data)
    }

    fn map_func_ref(&mut self, reference: FuncRef) -> FuncRef {
        let data = &self.callee.dfg.ext_funcs[reference];
        let name = renumber(&data.name, &self.callee.params, &mut self.caller.params);
        let signature = self.map_sig_ref(data.signature);
        self.caller.import_function(ExtFuncData { name, signature, ..*data })
    }

    fn map_sig_ref(&mut self, signature: SigRef) -> SigRef {
        self.caller.import_signature(self.callee.dfg.signatures[signature].clone())
    }

    fn map_stack_slot(&mut self, slot: StackSlot) -> StackSlot {
        let data = &self.callee.sized_stack_slots[slot];
        *self.slots.entry(slot).or_insert_with(|| self.caller.create_sized_stack_slot(data.clone()))
    }

    fn map_constant(&mut self, constant: Constant) -> Constant {
        self.caller.dfg.constants.insert(self.callee.dfg.constants.get(constant).clone())
    }

    fn map_immediate(&mut self, immediate: Immediate) -> Immediate {
        self.caller.dfg.immediates.push(self.callee.dfg.immediates[immediate].clone())
    }

    fn map_mem_flags(&mut self, flags: MemFlags) -> MemFlags {
        let (from, to) = (&self.callee.dfg, &mut self.caller.dfg);
        let flags = from.mem_flags[flags];
        // It may become one with a region of the caller's, which the fences make harmless.
        let region = flags.alias_region().map(|region| {
            let data = &from.alias_regions[region];
            to.alias_regions
                .get(data.user_id)
                .unwrap_or_else(|| to.alias_regions.insert(data.clone()))
        });
        to.mem_flags.insert_unchecked(flags.with_alias_region(region))
    }

    fn map_exception_table(&mut self, _: ExceptionTable) -> ExceptionTable {
        unreachable!("a function that catches is not inlinable")
    }

    fn map_dynamic_stack_slot(&mut self, _: DynamicStackSlot) -> DynamicStackSlot {
        unreachable!("a function with dynamic slots is not inlinable")
    }
}
