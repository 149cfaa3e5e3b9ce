//! Taking the code that an isolate has returned into a module or a `Context`.

use crate::compiled_code;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::incremental_cache::CacheKvStore;
use cranelift_codegen::ir::{ExternalName, Function, InstBuilder, TrapCode};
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

/// Makes these bytes the context's compiled code.
pub(crate) fn fill(ctx: &mut Context, isa: &dyn TargetIsa, bytes: &[u8]) -> ModuleResult<()> {
    // With these checks on, Cranelift would compile here to compare.
    let unchecked = (isa.flags().enable_incremental_compilation_cache_checks())
        .then(|| Builder::from_target_isa(isa).finish(Flags::new(settings::builder())))
        .transpose()?;
    // The cache hashes the body for a key that nobody needs, and compiles it in this process if the bytes
    // are unreadable. So it is shown another.
    let body = std::mem::replace(&mut ctx.func.stencil, only_a_trap().stencil);
    let (isa, control) = (unchecked.as_deref().unwrap_or(isa), &mut ControlPlane::default());
    let was_read = ctx.compile_with_cache(isa, &mut Hit(bytes), control).is_ok_and(|it| it.1);
    ctx.func.stencil = body;
    if !was_read {
        ctx.take_compiled_code();
        let error = compiled_code(&ctx.func, bytes).expect_err("they were just refused");
        return Err(backend(error));
    }
    Ok(())
}

fn only_a_trap() -> Function {
    let mut function = Function::new();
    let block = function.dfg.make_block();
    function.layout.append_block(block);
    FuncCursor::new(&mut function).at_bottom(block).ins().trap(TrapCode::unwrap_user(1));
    function
}

/// A cache that always hits, which is the only way to put compiled code into a `Context`.
struct Hit<'a>(&'a [u8]);

impl CacheKvStore for Hit<'_> {
    fn get(&self, _: &[u8]) -> Option<Cow<'_, [u8]>> {
        Some(self.0.into())
    }

    fn insert(&mut self, _: &[u8], _: Vec<u8>) {}
}

#[test]
fn unreadable_code_is_an_error_and_leaves_the_context_without_code() {
    let isa = cranelift_native::builder().unwrap().finish(Flags::new(settings::builder())).unwrap();
    let text = "function u0:1(i64) -> i64 {\nblock0(v0: i64):\nreturn v0\n}";
    let function = cranelift_reader::parse_functions(text).unwrap().remove(0);
    let mut ctx = Context::for_function(function.clone());
    let error = fill(&mut ctx, &*isa, b"no code").unwrap_err();
    assert!(error.to_string().contains("the isolate's code is unreadable"), "{error}");
    assert!(ctx.compiled_code().is_none());
    assert_eq!(ctx.func, function);
}
