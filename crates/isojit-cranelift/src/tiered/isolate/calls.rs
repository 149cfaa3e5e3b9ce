//! Making calls more direct.

use super::inlining::{as_arguments, cut_at};
use crate::tiered::plan::{DIRECT_NAMESPACE, instructions};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    ExtFuncData, ExternalName, FuncRef, Function, Inst, InstBuilder, InstructionData,
    UserExternalName,
};
use std::collections::HashMap;

pub(super) fn module_function(function: &Function, reference: FuncRef) -> Option<u32> {
    let ExternalName::User(name) = function.dfg.ext_funcs[reference].name else { return None };
    Some(&function.params.user_named_funcs()[name])
        .filter(|name| name.namespace == 0)
        .map(|name| name.index)
}

/// Turns `call`, an indirect one, into a direct call if its target is `address` and otherwise the
/// same indirect call. Returns those two.
pub(super) fn guard_call(
    function: &mut Function,
    call: Inst,
    id: u32,
    address: u64,
    misses_are_cold: bool,
) -> (Inst, Inst) {
    let signature = function.dfg.call_signature(call).expect("it is a call");
    let name =
        ExternalName::user(function.declare_imported_user_function(UserExternalName::new(0, id)));
    let callee = function.import_function(ExtFuncData {
        name,
        signature,
        colocated: true,
        patchable: false,
    });
    let (operands, location) = (function.dfg.inst_args(call).to_vec(), function.srcloc(call));
    let (before, join) = cut_at(function, call);
    let [hit, miss] = [(); 2].map(|()| function.dfg.make_block());
    function.layout.insert_block(hit, join);
    function.layout.insert_block(miss, join);
    if misses_are_cold {
        function.layout.set_cold(miss);
    }
    let mut at = FuncCursor::new(function).with_srcloc(location).at_bottom(before);
    let expected = at.ins().icmp_imm_s(IntCC::Equal, operands[0], address as i64);
    at.ins().brif(expected, hit, &[], miss, &[]);
    let [direct, indirect] = [hit, miss].map(|block| {
        at.goto_bottom(block);
        let call = if block == hit {
            at.ins().call(callee, &operands[1..])
        } else {
            at.ins().call_indirect(signature, operands[0], &operands[1..])
        };
        let results = as_arguments(at.func.dfg.inst_results(call));
        at.ins().jump(join, &results);
        call
    });
    (direct, indirect)
}

/// Only calls may skip the stub: a function's address must stay the same in every tier.
pub(super) fn bypass_stubs(function: &mut Function) {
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
