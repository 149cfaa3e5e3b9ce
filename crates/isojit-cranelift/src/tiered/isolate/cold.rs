//! Moving the blocks that a profile has rarely seen out of the way.

use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::Function;
use isojit::ProfileView;
use std::collections::{HashMap, HashSet};

/// An edge is cold below this probability, once its branch has run enough to tell.
pub(super) const COLD: f64 = 0.002;
const ENOUGH_RUNS: u64 = 64;

pub(super) fn mark_cold_blocks(function: &mut Function, view: &ProfileView) {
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
