//! Taking the code that an isolate has returned into a module or a `Context`.

use crate::compiled_code;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::incremental_cache::CacheKvStore;
use cranelift_codegen::ir::{ExternalName, Function};
use cranelift_codegen::isa::{Builder, TargetIsa};
use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen::{CodegenError, CompiledCode, Context, FinalizedRelocTarget};
use cranelift_module::{FuncId, ModuleError, ModuleReloc, ModuleResult};
use isojit::{Error, ErrorKind};
use std::borrow::Cow;

pub(crate) fn backend(error: Error) -> ModuleError {
    ModuleError::Backend(error.into())
}

/// A module applies them unchecked, so a compiler gone wrong could write anywhere in this process.
pub(crate) fn relocations(
    code: &CompiledCode,
    function: &Function,
    id: FuncId,
) -> ModuleResult<Vec<ModuleReloc>> {
    let damaged = |what| {
        backend(Error::new(ErrorKind::InvalidArgument, format!("the isolate's code has {what}")))
    };
    if !code.buffer.alignment.is_power_of_two() {
        return Err(damaged("an impossible alignment"));
    }
    let convert = |relocation: &cranelift_codegen::FinalizedMachReloc| {
        let width =
            if matches!(relocation.kind, Reloc::Abs8 | Reloc::RiscvCallPlt) { 8 } else { 4 };
        match &relocation.target {
            FinalizedRelocTarget::ExternalName(ExternalName::TestCase(name)) => {
                Err(CodegenError::Unsupported(format!(
                    "a reference to {name}, which is not declared in the module"
                ))
                .into())
            }
            FinalizedRelocTarget::ExternalName(ExternalName::User(name))
                if !function.params.user_named_funcs().is_valid(*name) =>
            {
                Err(damaged("a reference to no name"))
            }
            _ if relocation.offset as usize + width > code.code_buffer().len() => {
                Err(damaged("a relocation outside it"))
            }
            _ => Ok(ModuleReloc::from_mach_reloc(relocation, function, id)),
        }
    };
    code.buffer.relocs().iter().map(convert).collect()
}

/// Code that has been read once. On an unreadable one, Cranelift would compile in this process.
pub(crate) struct Decoded<'a> {
    bytes: &'a [u8],
    pub code: CompiledCode,
}

impl<'a> Decoded<'a> {
    pub fn new(function: &Function, bytes: &'a [u8]) -> ModuleResult<Self> {
        Ok(Self { bytes, code: compiled_code(function, bytes).map_err(backend)? })
    }

    /// Makes it the context's compiled code.
    pub fn fill(&self, ctx: &mut Context, isa: &dyn TargetIsa) -> ModuleResult<()> {
        // With these checks on, Cranelift would compile here to compare.
        let unchecked = (isa.flags().enable_incremental_compilation_cache_checks())
            .then(|| Builder::from_target_isa(isa).finish(Flags::new(settings::builder())))
            .transpose()?;
        // The cache hashes the body for a key that nobody needs, so it is shown an empty one.
        let body = std::mem::replace(&mut ctx.func.stencil, Function::new().stencil);
        let (isa, control) = (unchecked.as_deref().unwrap_or(isa), &mut ControlPlane::default());
        let filled = ctx.compile_with_cache(isa, &mut Hit(self.bytes), control);
        let filled = filled.map(drop).map_err(|error| error.inner.into());
        ctx.func.stencil = body;
        filled
    }
}

/// A cache that always hits, which is the only way to put compiled code into a `Context`.
struct Hit<'a>(&'a [u8]);

impl CacheKvStore for Hit<'_> {
    fn get(&self, _: &[u8]) -> Option<Cow<'_, [u8]>> {
        Some(self.0.into())
    }

    fn insert(&mut self, _: &[u8], _: Vec<u8>) {}
}
