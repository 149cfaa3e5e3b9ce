//! What the two sides of the tiered JIT agree on.
//!
//! A function's profile has a record at each branch, switch and call, whose position is the
//! instruction's number. Names in namespace 0 are a function's entry stub, which never changes.

use cranelift_codegen::ir::{Function, Inst, InstructionData, Signature};
use isojit::RecordKind;
use serde::{Deserialize, Serialize};

/// Names the best code that a function has when its caller is installed, which spares the stub.
pub(crate) const DIRECT_NAMESPACE: u32 = 2;
/// The kind under which IR sizes are noted: instructions before optimisation.
pub(crate) const IR_KIND: u32 = u32::from_le_bytes(*b"clif");

/// The question is a `Reference`, and the answer an `Option<Callee>`.
pub(crate) const QUERY_CALLEE: u32 = 1;
/// The question is a `Reference`, and the answer an `Option<Function>`.
pub(crate) const QUERY_BODY: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(crate) enum Plan {
    Count(Counting),
    /// With the profile's id.
    Optimise(u64),
}

/// Addresses in the client, which tier 1's code has as constants.
#[derive(Serialize, Deserialize)]
pub(crate) struct Counting {
    pub profile: u64,
    /// Of the invocations, which the back edges follow.
    pub counters: u64,
    /// Of the two counts at which `on_hot` is due.
    pub thresholds: u64,
    pub records: Vec<(Inst, u64)>,
    /// What the hooks get first.
    pub context: u64,
    /// `fn(context)`.
    pub on_hot: u64,
    /// `fn(context, position, target)`.
    pub on_indirect_call: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Reference {
    Function(u32),
    Address(u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Callee {
    pub id: u32,
    pub name: String,
    pub profile: u64,
    pub signature: Signature,
}

pub(crate) fn instructions(function: &Function) -> impl Iterator<Item = Inst> + '_ {
    function.layout.blocks().flat_map(|block| function.layout.block_insts(block))
}

pub(crate) fn record_kind(function: &Function, inst: Inst) -> Option<RecordKind> {
    match function.dfg.insts[inst] {
        InstructionData::Brif { .. } => Some(RecordKind::Branch),
        InstructionData::BranchTable { table, .. } => {
            Some(RecordKind::Switch(function.dfg.jump_tables.get(table)?.as_slice().len() as u32))
        }
        InstructionData::Call { .. } | InstructionData::CallIndirect { .. } => {
            Some(RecordKind::Call)
        }
        _ => None,
    }
}
