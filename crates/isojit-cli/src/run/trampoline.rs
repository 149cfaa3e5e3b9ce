//! Calling a function of any signature, through a stub that keeps its values in 16-byte slots.

use super::guest::Guest;
use super::helpers;
use super::program::{OwnedJit, Program, explain};
use crate::Trouble;
use isojit::Client;
use isojit_cranelift::codegen::data_value::DataValue;
use isojit_cranelift::codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Signature};
use isojit_cranelift::codegen::isa::{OwnedTargetIsa, TargetIsa};
use isojit_cranelift::frontend::{FunctionBuilder, FunctionBuilderContext};
use isojit_cranelift::module::Module;
use std::collections::HashMap;
use std::sync::Arc;

const SLOT_BYTES: u32 = 16;

pub type Trampoline = unsafe extern "C" fn(callee: *const u8, slots: *mut u128);

pub struct Trampolines {
    module: OwnedJit,
    known: HashMap<Signature, Trampoline>,
}

impl Trampolines {
    pub fn new(isa: &OwnedTargetIsa, client: &Arc<Client>) -> Result<Self, Trouble> {
        Ok(Self { module: OwnedJit::new(isa, client, false)?, known: HashMap::new() })
    }

    pub fn call(
        &mut self,
        guest: &mut Guest,
        program: &Program,
        index: usize,
        signature: &Signature,
        arguments: &[DataValue],
    ) -> Result<Vec<DataValue>, String> {
        let trampoline = self
            .get(signature)
            .map_err(|trouble| format!("cannot be called: {}", explain(&*trouble)))?;
        let callee = program.address(index);
        let mut slots = vec![0u128; signature.params.len().max(signature.returns.len())];
        for (argument, slot) in arguments.iter().zip(&mut slots) {
            // SAFETY: no value is wider than a slot.
            unsafe { argument.write_value_to(slot) };
        }
        // SAFETY: the trampoline was made for the callee's signature, and there is a slot for each
        // of its values. What the callee does is the user's program, which they asked to run.
        helpers::with_handlers(&program.handlers, || unsafe {
            guest.call(trampoline, callee, slots.as_mut_ptr())
        })?;
        let read = |(result, slot): (&AbiParam, &u128)| {
            // SAFETY: `get` has checked that the type fits a slot.
            unsafe { DataValue::read_value_from(slot, result.value_type) }
        };
        Ok(signature.returns.iter().zip(&slots).map(read).collect())
    }

    fn get(&mut self, signature: &Signature) -> Result<Trampoline, Trouble> {
        if let Some(&trampoline) = self.known.get(signature) {
            return Ok(trampoline);
        }
        let mut types =
            signature.params.iter().chain(&signature.returns).map(|value| value.value_type);
        if let Some(wide) = types.find(|ty| ty.is_dynamic_vector() || ty.bytes() > SLOT_BYTES) {
            return Err(format!("values of type {wide} cannot be passed").into());
        }
        let module = &mut *self.module;
        let function = build(signature, module.isa());
        let id = module.declare_anonymous_function(&function.signature)?;
        module.submit_function(id, &function)?;
        module.finalize().map_err(|mut failed| failed.failures.remove(0).error)?;
        // SAFETY: `build` gave the function this signature, in the host's convention.
        let trampoline = unsafe {
            std::mem::transmute::<*const u8, Trampoline>(module.get_finalized_function(id))
        };
        self.known.insert(signature.clone(), trampoline);
        Ok(trampoline)
    }
}

fn build(callee: &Signature, isa: &dyn TargetIsa) -> Function {
    let mut function = Function::new();
    function.signature = Signature::new(isa.default_call_conv());
    function.signature.params = vec![AbiParam::new(isa.pointer_type()); 2];
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut scratch);
    let block = builder.create_block();
    builder.append_block_params_for_function_params(block);
    builder.switch_to_block(block);
    builder.seal_block(block);
    let (address, slots) = (builder.block_params(block)[0], builder.block_params(block)[1]);
    let (flags, offsets) = (MemFlagsData::trusted(), (0..).step_by(SLOT_BYTES as usize));
    let load = |(param, offset): (&AbiParam, i32)| {
        builder.ins().load(param.value_type, flags, slots, offset)
    };
    let arguments: Vec<_> = callee.params.iter().zip(offsets.clone()).map(load).collect();
    let signature = builder.import_signature(callee.clone());
    let call = builder.ins().call_indirect(signature, address, &arguments);
    for (result, offset) in builder.inst_results(call).to_vec().into_iter().zip(offsets) {
        builder.ins().store(flags, result, slots, offset);
    }
    builder.ins().return_(&[]);
    builder.finalize(isa.frontend_config());
    function
}
