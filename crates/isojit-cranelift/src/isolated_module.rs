//! A `Module` whose functions are compiled in an isolate.

use crate::{Target, compiled_code};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::incremental_cache::CacheKvStore;
use cranelift_codegen::ir::{ExternalName, Function, Signature};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CompiledCode, Context, FinalizedRelocTarget};
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleError, ModuleReloc,
    ModuleResult,
};
use isojit::{Client, Error, ErrorKind, Ticket};
use std::borrow::Cow;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// Wraps a [`Module`], so that its functions are compiled by a client's [`Cranelift`](crate::Cranelift)
/// isolates and never in this process. It dereferences to the wrapped module, for calls such as
/// `finalize_definitions`.
///
/// A failed compilation is a [`ModuleError::Backend`] that holds an [`isojit::Error`]. Unlike
/// `define_function` in process, it leaves `ctx.func` unoptimised, and a `JITModule` gets no
/// exception tables: read them from the [`CompiledCode`].
pub struct IsolatedModule<M> {
    inner: M,
    client: Arc<Client>,
    target: Target,
    submitted: Vec<Submitted>,
    /// All of `submitted` before this index have ended.
    ended: usize,
}

struct Submitted {
    id: FuncId,
    ticket: Ticket,
    /// Has only the function's names and base source location.
    shell: Function,
}

impl<M: Module> IsolatedModule<M> {
    /// Wraps `inner`. Several modules can share a client.
    pub fn new(inner: M, client: impl Into<Arc<Client>>) -> Self {
        let target = Target::new(inner.isa());
        Self { inner, client: client.into(), target, submitted: Vec::new(), ended: 0 }
    }

    /// Starts to compile `function`, which [`wait`](Self::wait) then defines as `id`. It blocks
    /// only while the client's queue is full of this module's functions.
    pub fn submit_function(&mut self, id: FuncId, function: &Function) -> ModuleResult<()> {
        let ticket = self.submit(id, function, false)?;
        self.submitted.push(Submitted { id, ticket, shell: shell_of(function) });
        Ok(())
    }

    /// Waits for every submitted function and defines those that compiled. It returns each one's
    /// outcome, in the order of submission.
    #[must_use = "a function that failed is not defined"]
    pub fn wait(&mut self) -> Vec<(FuncId, ModuleResult<CompiledCode>)> {
        self.ended = 0;
        let define = |Submitted { id, ticket, shell }| {
            let code = ticket.wait().map_err(backend);
            (id, code.and_then(|code| define(&mut self.inner, id, &shell, &code)))
        };
        std::mem::take(&mut self.submitted).into_iter().map(define).collect()
    }

    /// The wrapped module. Submitted functions that were not waited for stay undefined.
    pub fn into_inner(self) -> M {
        self.inner
    }

    fn submit(
        &mut self,
        id: FuncId,
        function: &Function,
        disassemble: bool,
    ) -> ModuleResult<Ticket> {
        let name = self.inner.declarations().get_function_decl(id).linkage_name(id);
        let mut task = self.target.task_with(name, function, disassemble, None);
        loop {
            match (self.client.submit(task), self.submitted.get(self.ended)) {
                (Err(rejected), Some(oldest))
                    if rejected.error().kind() == ErrorKind::QueueFull =>
                {
                    // Its outcome is read in `wait`.
                    let _ = oldest.ticket.wait();
                    self.ended += 1;
                    task = rejected.into_task();
                }
                (submitted, _) => return submitted.map_err(|rejected| backend(rejected.into())),
            }
        }
    }
}

pub(crate) fn backend(error: Error) -> ModuleError {
    ModuleError::Backend(error.into())
}

fn shell_of(function: &Function) -> Function {
    Function { params: function.params.clone(), ..Function::new() }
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

fn define(
    module: &mut impl Module,
    id: FuncId,
    function: &Function,
    code: &[u8],
) -> ModuleResult<CompiledCode> {
    let compiled = compiled_code(function, code).map_err(backend)?;
    module.define_function_bytes(
        id,
        compiled.buffer.alignment.into(),
        compiled.code_buffer(),
        &relocations(&compiled, function, id)?,
    )?;
    Ok(compiled)
}

/// A cache that always hits, which is the only way to put compiled code into a `Context`.
struct Hit<'a>(&'a [u8]);

impl CacheKvStore for Hit<'_> {
    fn get(&self, _: &[u8]) -> Option<Cow<'_, [u8]>> {
        Some(self.0.into())
    }

    fn insert(&mut self, _: &[u8], _: Vec<u8>) {}
}

impl<M: Module> Module for IsolatedModule<M> {
    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        control: &mut ControlPlane,
    ) -> ModuleResult<()> {
        let code = self.submit(id, &ctx.func, ctx.want_disasm)?.wait().map_err(backend)?;
        // This also proves the code readable: on an unreadable hit, Cranelift would compile here.
        define(&mut self.inner, id, &ctx.func, &code)?;
        // So would it with these checks on.
        if !self.isa().flags().enable_incremental_compilation_cache_checks() {
            // The cache hashes the body for a key that nobody needs, so it is shown an empty one.
            let body = std::mem::replace(&mut ctx.func.stencil, Function::new().stencil);
            let filled = ctx
                .compile_with_cache(self.isa(), &mut Hit(&code), control)
                .map(drop)
                .map_err(|error| error.inner);
            ctx.func.stencil = body;
            filled?;
        }
        Ok(())
    }

    fn isa(&self) -> &dyn TargetIsa {
        self.inner.isa()
    }

    fn declarations(&self) -> &ModuleDeclarations {
        self.inner.declarations()
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        self.inner.declare_function(name, linkage, signature)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        self.inner.declare_anonymous_function(signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        self.inner.declare_data(name, linkage, writable, tls)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        self.inner.declare_anonymous_data(writable, tls)
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.inner.define_function_bytes(id, alignment, bytes, relocs)
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        self.inner.define_data(id, data)
    }
}

impl<M> Deref for IsolatedModule<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}

impl<M> DerefMut for IsolatedModule<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.inner
    }
}
