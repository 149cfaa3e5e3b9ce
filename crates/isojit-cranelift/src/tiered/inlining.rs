//! Putting a callee's body into its caller, where that keeps its meaning.

use super::plan::instructions;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{
    ArgumentPurpose, ExternalName, FuncRef, Function, GlobalValueData, Inst, Opcode, Value,
};
use cranelift_codegen::{CodegenResult, Context};
use std::borrow::Cow;
use std::collections::HashMap;

/// Inlining grows the frame, which a deep recursion pays for at each level.
const LARGEST_FRAME: u32 = 256;

/// Replaces each of these calls with its body.
pub(super) fn inline(
    function: &mut Function,
    mut bodies: Vec<(Inst, Function)>,
) -> CodegenResult<()> {
    bodies.iter_mut().for_each(|(_, body)| share_names(function, body));
    let mut context = Context::for_function(std::mem::replace(function, Function::new()));
    context.inline(Bodies(bodies.into_iter().collect()))?;
    *function = context.func;
    function.dfg.resolve_all_aliases();
    Ok(())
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

/// Cranelift's inliner copies a symbol without translating the number of its name, so that it would
/// name something else in the caller. This gives the callee the caller's numbers, which is right
/// whether the inliner translates them or not.
fn share_names(caller: &mut Function, callee: &mut Function) {
    if callee.global_values.is_empty() {
        return;
    }
    let places: Vec<_> = instructions(callee).map(|inst| (inst, callee.srcloc(inst))).collect();
    let Function { stencil, params: own, .. } = &mut *callee;
    let symbols = stencil.global_values.values_mut().filter_map(|global| match global {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    for name in symbols.chain(stencil.dfg.ext_funcs.values_mut().map(|it| &mut it.name)) {
        if let ExternalName::User(number) = name {
            *number =
                caller.declare_imported_user_function(own.user_named_funcs()[*number].clone());
        }
    }
    callee.params = caller.params.clone();
    // Source locations count from a base that is among the parameters.
    for (inst, place) in places.into_iter().filter(|(_, place)| !place.is_default()) {
        callee.set_srcloc(inst, place);
    }
}

/// Whether nothing in it depends on having a frame of its own, or holds only for the length of a call.
pub(super) fn can_inline(function: &Function) -> bool {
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
    // The caller may well write what is read-only while the callee runs.
    let reads_a_constant = |inst| {
        function.dfg.insts[inst].memflags_data(&function.dfg).is_some_and(|flags| flags.readonly())
    };
    !instructions(function).any(|inst| needs_frame(inst) || reads_a_constant(inst))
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
