//! Cranelift's IR as a graph to dump. Its nodes are those of the events, in the same order.
//!
//! Instructions with an effect are chained by control edges, and the pure ones float. A block's
//! parameter is a phi of the arguments that branches pass to it.

use crate::figures::{Node, nodes};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};
use isojit::{Category, DumpGraph, NodeClass};
use std::collections::HashMap;

fn category(opcode: Opcode) -> Option<Category> {
    let has_effect = opcode.is_call()
        || opcode.can_load()
        || opcode.can_store()
        || opcode.can_trap()
        || opcode.other_side_effects();
    match opcode {
        Opcode::Jump => Some(Category::End),
        _ if opcode.is_branch() => Some(Category::ControlSplit),
        _ if opcode.is_terminator() => Some(Category::ControlSink),
        _ => has_effect.then_some(Category::Fixed),
    }
}

fn class_of(opcode: Opcode) -> NodeClass {
    let class = NodeClass::new(opcode.to_string(), format!("clif.{opcode}"))
        .property("label", "String")
        .input_list("args", "Value");
    match category(opcode) {
        None => class,
        Some(Category::Fixed) => class.category(Category::Fixed).successor("next"),
        Some(category) => class.category(category).successor_list("targets"),
    }
}

/// `function` must be valid.
pub(crate) fn build(function: &Function, graph: &mut DumpGraph) {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let mut inst_ids = SecondaryMap::<Inst, u32>::new();
    let mut definers = SecondaryMap::<Value, Option<u32>>::new();
    let mut incoming = SecondaryMap::<Value, Vec<Value>>::new();
    for (node, id) in nodes(function).zip(0..) {
        match node {
            Node::Parameter(value) => definers[value] = Some(id),
            Node::Instruction(inst) => {
                inst_ids[inst] = id;
                dfg.inst_results(inst).iter().for_each(|&value| definers[value] = Some(id));
                for call in
                    dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
                {
                    for (&parameter, argument) in dfg
                        .block_params(call.block(&dfg.value_lists))
                        .iter()
                        .zip(call.args(&dfg.value_lists))
                    {
                        incoming[parameter].extend(argument.as_value());
                    }
                }
            }
        }
    }
    let definer = |&value: &Value| definers[dfg.resolve_aliases(value)];
    let is_fixed = |inst: &Inst| category(dfg.insts[*inst].opcode()).is_some();
    let entries: HashMap<Block, u32> = layout
        .blocks()
        .filter_map(|block| Some((block, inst_ids[layout.block_insts(block).find(is_fixed)?])))
        .collect();
    let phi = graph.class(
        NodeClass::new("param", "clif.param")
            .category(Category::Phi)
            .property("label", "String")
            .input_list("values", "Value"),
    );
    let (mut classes, mut next_id) = (HashMap::new(), 0);
    for block in layout.blocks() {
        let first = next_id;
        for &value in dfg.block_params(block) {
            let mut node = graph.node(next_id, phi);
            node.block(block.as_u32())
                .property("label", format!("{value}: {}", dfg.value_type(value)));
            incoming[value].iter().filter_map(definer).for_each(|id| _ = node.edge("values", id));
            next_id += 1;
        }
        let mut following = layout.block_insts(block).filter(is_fixed).skip(1);
        for inst in layout.block_insts(block) {
            let opcode = dfg.insts[inst].opcode();
            let class = *classes.entry(opcode).or_insert_with(|| graph.class(class_of(opcode)));
            let mut node = graph.node(next_id, class);
            node.block(block.as_u32()).property("label", dfg.display_inst(inst).to_string());
            if layout.is_cold(block) {
                node.property("cold", true);
            }
            dfg.inst_args(inst).iter().filter_map(definer).for_each(|id| _ = node.edge("args", id));
            match category(opcode) {
                None => {}
                Some(Category::Fixed) => following
                    .next()
                    .into_iter()
                    .for_each(|next| _ = node.edge("next", inst_ids[next])),
                Some(_) => function
                    .block_successors(block)
                    .for_each(|target| _ = node.edge("targets", entries[&target])),
            }
            next_id += 1;
        }
        graph.block(
            block.as_u32(),
            first..next_id,
            function.block_successors(block).map(Block::as_u32),
        );
    }
}
