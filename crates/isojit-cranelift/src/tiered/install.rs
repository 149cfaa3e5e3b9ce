//! Code memory. A function is a stub that jumps through a slot, and each tier's code is an
//! anonymous function whose address goes into that slot. Old code stays, as a thread may be in it.

use super::plan::DIRECT_NAMESPACE;
use crate::compiled_code;
use crate::isolated_module::{backend, relocations};
use cranelift_codegen::CompiledCode;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::Function;
use cranelift_jit::JITModule;
use cranelift_module::{
    DataDescription, DataId, FuncId, Module, ModuleError, ModuleReloc, ModuleRelocTarget,
    ModuleResult,
};
use std::collections::HashMap;
use std::sync::atomic::{AtomicPtr, Ordering};

/// One tier's code of a function, just before it can run.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Installed<'a> {
    /// The function.
    pub id: FuncId,
    /// 1 or 2.
    pub tier: u32,
    /// Where this tier's code is, which is not the function's address.
    pub address: *const u8,
    /// Its metadata, such as its exception tables.
    pub code: &'a CompiledCode,
}

pub(super) type OnInstall = Box<dyn FnMut(Installed<'_>) + Send>;

/// The stub's code, and the relocation of its slot's address.
#[cfg(target_arch = "x86_64")]
const STUB: (&[u8], u32, Reloc, i64) = (&[0xff, 0x25, 0, 0, 0, 0], 2, Reloc::X86PCRel4, -4); // jmp [rip + slot]
#[cfg(target_arch = "aarch64")]
const STUB: (&[u8], u32, Reloc, i64) = (
    // bti c; ldr x16, slot's address; ldr x16, [x16]; br x16
    &[
        0x5f, 0x24, 0x03, 0xd5, 0x70, 0, 0, 0x58, 0x10, 0x02, 0x40, 0xf9, 0, 0x02, 0x1f, 0xd6, 0,
        0, 0, 0, 0, 0, 0, 0,
    ],
    16,
    Reloc::Abs8,
    0,
);

/// The user's ids are those of `TieredJit`'s own declarations. Versions and slots take ids in the
/// inner module only, so the two differ.
pub(super) struct Linker {
    pub module: JITModule,
    pub functions: HashMap<FuncId, FuncId>,
    pub data: HashMap<DataId, DataId>,
    slots: HashMap<FuncId, DataId>,
    /// Each function's highest tier so far, and that tier's code.
    pub best: HashMap<FuncId, (u32, FuncId)>,
    pub on_install: Option<OnInstall>,
}

pub(super) struct Version {
    function: FuncId,
    tier: u32,
    inner: FuncId,
    code: CompiledCode,
}

impl Linker {
    pub fn new(module: JITModule) -> Self {
        Self {
            module,
            functions: HashMap::new(),
            data: HashMap::new(),
            slots: HashMap::new(),
            best: HashMap::new(),
            on_install: None,
        }
    }

    pub fn translate(&self, target: &mut ModuleRelocTarget) -> ModuleResult<()> {
        if let ModuleRelocTarget::FunctionOffset(id, _) = target {
            *id = *self.functions.get(id).ok_or_else(|| ModuleError::Undeclared(id.to_string()))?;
        } else if let ModuleRelocTarget::User { namespace, index } = *target {
            let function = FuncId::from_u32(index);
            let optimised = self
                .best
                .get(&function)
                .filter(|(tier, _)| namespace == DIRECT_NAMESPACE && *tier == 2);
            let inner = match namespace {
                1 => self.data.get(&DataId::from_u32(index)).map(|&data| data.into()),
                _ => optimised
                    .map(|(_, code)| code)
                    .or(self.functions.get(&function))
                    .map(|&code| code.into()),
            };
            *target =
                inner.ok_or_else(|| ModuleError::Undeclared(format!("u{namespace}:{index}")))?;
        }
        Ok(())
    }

    pub fn define_stub(&mut self, function: FuncId) -> ModuleResult<()> {
        let (slot, mut empty) =
            (self.module.declare_anonymous_data(true, false)?, DataDescription::new());
        empty.define_zeroinit(8);
        self.module.define_data(slot, &empty)?;
        self.slots.insert(function, slot);
        let (code, offset, kind, addend) = STUB;
        self.module.define_function_bytes(
            self.functions[&function],
            16,
            code,
            &[ModuleReloc { offset, kind, name: slot.into(), addend }],
        )
    }

    pub fn define_version(
        &mut self,
        function: FuncId,
        tier: u32,
        ir: &Function,
        code: &[u8],
    ) -> ModuleResult<Version> {
        // Inlining adds names, so the isolate says which it ended with.
        let (params, code) =
            postcard::take_from_bytes(code).map_err(|error| ModuleError::Backend(error.into()))?;
        let shell = Function { params, ..Function::new() };
        let code = compiled_code(&shell, code).map_err(backend)?;
        let inner = self.module.declare_anonymous_function(&ir.signature)?;
        let mut relocations = relocations(&code, &shell, inner)?;
        for relocation in &mut relocations {
            match relocation.name {
                ModuleRelocTarget::User { namespace: DIRECT_NAMESPACE, index }
                    if index == function.as_u32() =>
                {
                    relocation.name = inner.into()
                }
                ModuleRelocTarget::FunctionOffset(..) => {}
                _ => self.translate(&mut relocation.name)?,
            }
        }
        self.module.define_function_bytes(
            inner,
            code.buffer.alignment.into(),
            code.code_buffer(),
            &relocations,
        )?;
        Ok(Version { function, tier, inner, code })
    }

    /// Makes all that is defined executable, and then switches to the new versions.
    pub fn publish(&mut self, versions: Vec<Version>) -> ModuleResult<()> {
        self.module.finalize_definitions()?;
        for Version { function, tier, inner, code } in versions {
            if self.best.get(&function).is_some_and(|(best, _)| *best >= tier) {
                continue;
            }
            self.best.insert(function, (tier, inner));
            let (address, slot) = (
                self.module.get_finalized_function(inner),
                self.module.get_finalized_data(self.slots[&function]).0,
            );
            if let Some(on_install) = &mut self.on_install {
                on_install(Installed { id: function, tier, address, code: &code });
            }
            // SAFETY: the slot is 8 aligned, writable bytes that are never freed, and stubs only load them.
            let slot = unsafe { AtomicPtr::<u8>::from_ptr(slot.cast_mut().cast()) };
            // Release: the code is written, and the instruction caches flushed, before a stub can find it.
            slot.store(address.cast_mut(), Ordering::Release);
        }
        Ok(())
    }
}
