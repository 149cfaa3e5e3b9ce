//! Tier 1: code that counts. Its counters are 64 bits, which no run lasts long enough to fill.

use crate::tiered::plan::Counting;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, Function, Inst, InstBuilder, InstructionData, MemFlagsData,
    Signature, Value,
};
use cranelift_codegen::isa::CallConv;

/// Offsets from `Counting::counters`, and from `Counting::thresholds`.
const INVOCATIONS: u64 = 0;
const BACK_EDGES: u64 = 8;

struct Instrumenter<'a> {
    at: FuncCursor<'a>,
    plan: &'a Counting,
    host: CallConv,
}

/// `function` must be valid.
pub(crate) fn instrument(function: &mut Function, plan: &Counting, host: CallConv) {
    let dominators =
        DominatorTree::with_function(function, &ControlFlowGraph::with_function(function));
    let mut back_edges = Vec::new();
    for block in function.layout.blocks().filter(|&block| dominators.is_reachable(block)) {
        let last = function.layout.last_inst(block).expect("a valid block has a terminator");
        let targets = function.block_successors(block).enumerate();
        // A call's edges pass values that exist only on them, so they cannot be split like this.
        let loops = targets.filter(|&(_, target)| {
            dominators.block_dominates(target, block)
                && !function.dfg.insts[last].opcode().is_call()
        });
        back_edges.extend(loops.map(|(edge, _)| (last, edge)));
    }
    let mut instrumenter = Instrumenter { at: FuncCursor::new(function), plan, host };
    plan.records.iter().for_each(|&(inst, counters)| instrumenter.count_at(inst, counters));
    back_edges.into_iter().for_each(|(branch, edge)| instrumenter.count_back_edge(branch, edge));
    instrumenter.count_entry();
}

impl Instrumenter<'_> {
    fn constant(&mut self, value: u64) -> Value {
        self.at.ins().iconst(I64, value as i64)
    }

    fn bump(&mut self, address: Value) -> Value {
        let count = self.at.ins().load(I64, MemFlagsData::trusted(), address, 0);
        let count = self.at.ins().iadd_imm_s(count, 1);
        self.at.ins().store(MemFlagsData::trusted(), count, address, 0);
        count
    }

    fn call_hook(&mut self, hook: u64, more: &[Value]) {
        let arguments = [&[self.constant(self.plan.context)], more].concat();
        let signature = Signature {
            params: vec![AbiParam::new(I64); arguments.len()],
            ..Signature::new(self.host)
        };
        let (signature, hook) = (self.at.func.import_signature(signature), self.constant(hook));
        self.at.ins().call_indirect(signature, hook, &arguments);
    }

    fn count_at(&mut self, inst: Inst, counters: u64) {
        self.at.goto_inst(inst);
        let first = self.constant(counters);
        let address = match self.at.func.dfg.insts[inst] {
            InstructionData::Brif { arg, .. } => {
                let not_taken = self.constant(counters + 8);
                self.at.ins().select(arg, first, not_taken)
            }
            InstructionData::BranchTable { arg, table, .. } => {
                let default =
                    self.constant(self.at.func.dfg.jump_tables[table].as_slice().len() as u64);
                let (case, stride) = (self.at.ins().uextend(I64, arg), self.constant(8));
                let case = self.at.ins().umin(case, default);
                let offset = self.at.ins().imul(case, stride);
                self.at.ins().iadd(first, offset)
            }
            InstructionData::CallIndirect { .. } => {
                let (position, target) =
                    (self.constant(inst.as_u32().into()), self.at.func.dfg.inst_args(inst)[0]);
                self.call_hook(self.plan.on_indirect_call, &[position, target]);
                first
            }
            _ => first,
        };
        self.bump(address);
    }

    /// Fills the empty `block`: it counts, tells the runtime if that is due, and goes on to `target`.
    fn count_heat(&mut self, block: Block, which: u64, target: Block, arguments: &[BlockArg]) {
        let hot = self.at.func.dfg.make_block();
        self.at.func.layout.append_block(hot);
        self.at.func.layout.set_cold(hot);
        self.at.goto_bottom(block);
        let (counter, threshold) = (
            self.constant(self.plan.counters + which),
            self.constant(self.plan.thresholds + which),
        );
        let (count, threshold) =
            (self.bump(counter), self.at.ins().load(I64, MemFlagsData::trusted(), threshold, 0));
        let due = self.at.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, count, threshold);
        self.at.ins().brif(due, hot, &[], target, arguments);
        self.at.goto_bottom(hot);
        self.call_hook(self.plan.on_hot, &[]);
        self.at.ins().jump(target, arguments);
    }

    fn count_back_edge(&mut self, branch: Inst, edge: usize) {
        let stencil = &mut self.at.func.stencil;
        let (block, dfg) = (stencil.dfg.make_block(), &mut stencil.dfg);
        let detour = dfg.block_call(block, &[]);
        let original = std::mem::replace(
            &mut dfg.insts[branch]
                .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)[edge],
            detour,
        );
        let (target, arguments) =
            (original.block(&dfg.value_lists), original.args(&dfg.value_lists).collect::<Vec<_>>());
        stencil.layout.insert_block_after(
            block,
            stencil.layout.inst_block(branch).expect("it is in the layout"),
        );
        self.count_heat(block, BACK_EDGES, target, &arguments);
    }

    fn count_entry(&mut self) {
        let stencil = &mut self.at.func.stencil;
        let (body, entry) = (
            stencil.layout.entry_block().expect("a valid function has one"),
            stencil.dfg.make_block(),
        );
        stencil.layout.insert_block(entry, body);
        let parameters = stencil.signature.params.iter();
        let arguments: Vec<_> = parameters
            .map(|parameter| stencil.dfg.append_block_param(entry, parameter.value_type).into())
            .collect();
        self.count_heat(entry, INVOCATIONS, body, &arguments);
    }
}
