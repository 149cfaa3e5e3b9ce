//! What may be done to a function without changing its meaning.
//!
//! Some of Cranelift's IR makes promises that hold only within one function or one call. This file
//! lists what is known to be safe, and anything that it does not list gets the least freedom. The
//! structs are taken apart without `..`, so that a field which Cranelift adds fails the build.
//!
//! Three such promises are kept by the inliner instead: alias regions, the numbers of names, and the
//! base of source locations.

use super::plan::instructions;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, ExtFuncData, Function, GlobalValueData, Inst, InstructionData,
    MemFlagsData, Opcode, Signature, StackSlotData, StackSlotKind, types,
};
use cranelift_codegen::isa::CallConv;

/// From the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Freedom {
    /// It is compiled once, as it is.
    Fixed,
    /// It may count, be replaced and inline others, but it needs a call and a frame of its own.
    OwnFrame,
    /// It may also be inlined.
    Inlinable,
}

use Freedom::{Fixed, Inlinable, OwnFrame};

fn inlinable_if(holds: bool) -> Freedom {
    if holds { Inlinable } else { OwnFrame }
}

/// The host calls this on IR that nothing has verified.
pub(super) fn of_function(function: &Function) -> Freedom {
    let FunctionStencil {
        version_marker: _,
        signature,
        sized_stack_slots,
        dynamic_stack_slots,
        // Each is judged where an instruction or the stack limit uses it.
        global_values: _,
        dfg,
        layout: _,
        srclocs: _,
        // They and the labels describe this frame to a debugger.
        debug_tags,
        stack_limit,
    } = &function.stencil;
    let is_plain_slot = |&StackSlotData { kind, size: _, align_shift, key }: &StackSlotData| {
        // A key names a slot of this frame, and no frame is aligned to more than 16 bytes.
        kind == StackSlotKind::ExplicitSlot && key.is_none() && align_shift <= 4
    };
    let frame = inlinable_if(
        sized_stack_slots.values().all(is_plain_slot)
            && dynamic_stack_slots.is_empty()
            && dfg.dynamic_types.is_empty()
            && debug_tags.is_empty()
            && dfg.values_labels.is_none()
            && stack_limit.is_none(),
    );
    instructions(function)
        .map(|inst| of_instruction(function, inst))
        .fold(frame.min(of_signature(signature)), Freedom::min)
}

/// Whether the call may be replaced. A stack map or a debug tag belongs to that very instruction.
pub(super) fn is_plain_call(function: &Function, call: Inst) -> bool {
    function.dfg.user_stack_map_entries(call).is_none() && !function.debug_tags.has(call)
}

fn of_signature(Signature { params, returns, call_conv }: &Signature) -> Freedom {
    use CallConv::*;
    let is_plain = |&AbiParam { value_type: _, purpose, extension: _ }: &AbiParam| {
        // A struct argument is the callee's own copy, and the others tie a value to the frame.
        purpose == ArgumentPurpose::Normal
    };
    match call_conv {
        Fast | Tail | SystemV | WindowsFastcall | AppleAarch64 => {
            inlinable_if(params.iter().chain(returns).all(is_plain))
        }
        // They make promises about registers that a call of the host could break.
        Probestack | Winch | PreserveAll => Fixed,
    }
}

fn of_instruction(function: &Function, inst: Inst) -> Freedom {
    let (dfg, data) = (&function.dfg, &function.dfg.insts[inst]);
    let operands = match *data {
        InstructionData::Call { func_ref, .. }
        | InstructionData::TryCall { func_ref, .. }
        | InstructionData::FuncAddr { func_ref, .. } => match dfg.ext_funcs.get(func_ref) {
            Some(ExtFuncData { name: _, signature: _, colocated: _, patchable: false }) => {
                Inlinable
            }
            // What the runtime has patched would be lost with the code.
            _ => Fixed,
        },
        InstructionData::CallIndirect { .. } => match dfg.inst_args(inst).first() {
            // Profiles and guards take a target for 64 bits.
            Some(&target) if dfg.value_is_valid(target) && dfg.value_type(target) == types::I64 => {
                Inlinable
            }
            _ => Fixed,
        },
        InstructionData::UnaryGlobalValue { global_value, .. } => inlinable_if(matches!(
            function.global_values.get(global_value),
            Some(GlobalValueData::Symbol { name: _, offset: _, colocated: _, tls: false })
        )),
        _ => inlinable_if(data.memflags().is_none_or(|flags| {
            dfg.mem_flags.is_valid(flags) && holds_anywhere(dfg.mem_flags[flags])
        })),
    };
    of_opcode(data.opcode()).min(operands).min(inlinable_if(is_plain_call(function, inst)))
}

/// Whether it has only flags that speak of the access itself. `readonly` and `can_move` speak of the
/// whole call, and the caller may well write that memory afterwards.
fn holds_anywhere(flags: MemFlagsData) -> bool {
    let mut known = MemFlagsData::new()
        .with_trap_code(flags.trap_code())
        .with_alias_region(flags.alias_region());
    if flags.aligned() {
        known.set_aligned();
    }
    flags.explicit_endianness().into_iter().for_each(|order| known.set_endianness(order));
    known == flags
}

#[rustfmt::skip]
fn of_opcode(opcode: Opcode) -> Freedom {
    use Opcode::*;
    match opcode {
        // Control.
        Jump | Brif | BrTable | Return | Call | CallIndirect | Trap | Trapz | Trapnz | Nop
        // Constants and addresses.
        | Iconst | F16const | F32const | F64const | F128const | Vconst | FuncAddr | SymbolValue
        | StackAddr
        // Memory.
        | Load | Store | Uload8 | Sload8 | Istore8 | Uload16 | Sload16 | Istore16 | Uload32 | Sload32
        | Istore32 | Uload8x8 | Sload8x8 | Uload16x4 | Sload16x4 | Uload32x2 | Sload32x2 | AtomicRmw
        | AtomicCas | AtomicLoad | AtomicStore | Fence
        // Integers.
        | Icmp | Iadd | Isub | Ineg | Iabs | Imul | Umulhi | Smulhi | Udiv | Sdiv | Urem | Srem | Smin
        | Umin | Smax | Umax | UaddSat | SaddSat | UsubSat | SsubSat | UaddOverflow | SaddOverflow
        | UsubOverflow | SsubOverflow | UmulOverflow | SmulOverflow | UaddOverflowTrap
        | SaddOverflowCin | UaddOverflowCin | SsubOverflowBin | UsubOverflowBin
        // Bits.
        | Band | Bor | Bxor | Bnot | Rotl | Rotr | Ishl | Ushr | Sshr | Bitrev | Clz | Cls | Ctz | Bswap
        | Popcnt | Select | SelectSpectreGuard | Bitselect
        // Floating point.
        | Fcmp | Fadd | Fsub | Fmul | Fdiv | Sqrt | Fma | Fneg | Fabs | Fcopysign | Fmin | Fmax | Ceil
        | Floor | Trunc | Nearest
        // Conversions.
        | Bitcast | Bmask | Ireduce | Uextend | Sextend | Isplit | Iconcat | Fpromote | Fdemote
        | FcvtToUint | FcvtToSint | FcvtToUintSat | FcvtToSintSat | FcvtFromUint | FcvtFromSint
        // Vectors.
        | Splat | Swizzle | Shuffle | Insertlane | Extractlane | ScalarToVector | AvgRound
        | SqmulRoundSat | Blendv | VanyTrue | VallTrue | VhighBits | Snarrow | Unarrow | Uunarrow
        | SwidenLow | SwidenHigh | UwidenLow | UwidenHigh | IaddPairwise | Fvdemote | FvpromoteLow
        | X86Pshufb | X86Pmulhrsw | X86Pmaddubsw | X86Cvtt2dq => Inlinable,

        // They read, replace or unwind to the frame.
        GetFramePointer | GetReturnAddress | ReturnCall | ReturnCallIndirect | TryCall
        | TryCallIndirect | DynamicStackAddr | ExtractVector
        // A debugger stops at them, and looks at the frame.
        | Debugtrap | SequencePoint
        // A call may come back on another thread, and a register is a matter of the convention.
        | TlsValue | GetPinnedReg | SetPinnedReg => OwnFrame,

        // Among them `get_stack_pointer` and `stack_switch`, which would notice that the tiers' frames
        // differ, and `get_exception_handler_address`, which names a block that inlining may split.
        _ => Fixed,
    }
}
