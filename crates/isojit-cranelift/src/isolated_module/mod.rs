//! A `Module` whose functions are compiled in an isolate.

mod exceptions;
mod jit;
#[cfg(feature = "object")]
mod object;

use crate::result::{backend, fill, relocations};
use crate::{Target, compiled_code};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, Signature};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::{CompiledCode, Context};
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleReloc, ModuleResult,
};
use isojit::{Client, ErrorKind, Ticket};
use jit::NamedSymbols;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

type OnSubmit = Box<dyn FnMut(FuncId, &Ticket) + Send + Sync>;

/// Wraps a [`Module`], so that its functions are compiled by a client's [`Cranelift`](crate::Cranelift)
/// isolates and never in this process.
///
/// It dereferences to the wrapped module, for calls such as `get_finalized_function`, but never
/// mutably. A function that defines code takes `&mut impl Module`:
///
/// ```
/// # use isojit_cranelift::{IsolatedModule, jit::JITModule, module::Module};
/// fn translate(module: &mut impl Module) {}
/// fn run(mut module: IsolatedModule<JITModule>) { translate(&mut module) }
/// ```
///
/// One that took the wrapped module would compile in this process, so it cannot be called:
///
/// ```compile_fail,E0596
/// # use isojit_cranelift::{IsolatedModule, jit::JITModule};
/// fn translate(module: &mut JITModule) {}
/// fn run(mut module: IsolatedModule<JITModule>) { translate(&mut module) }
/// ```
///
/// A failed compilation is a [`ModuleError::Backend`](cranelift_module::ModuleError::Backend) that
/// holds an [`isojit::Error`]. Unlike `define_function` in process, it leaves `ctx.func` unoptimised.
pub struct IsolatedModule<M> {
    inner: M,
    client: Arc<Client>,
    target: Target,
    priority: i32,
    deadline: Deadline,
    on_submit: Option<OnSubmit>,
    /// `define_function` only submits.
    is_pipelined: bool,
    submitted: Vec<Submitted>,
    /// All of `submitted` before this index have ended.
    ended: usize,
    named: NamedSymbols,
    /// Why a `JITModule` stopped in the middle of linking, which it cannot take up again.
    broken_link: Option<String>,
    allows_exception_handlers: bool,
    /// Kept for an `ObjectModule`, which takes none with code that it has not compiled itself.
    unwind_info: Vec<(FuncId, UnwindInfo)>,
}

enum Deadline {
    OfClient,
    Own(Option<Duration>),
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
        Self {
            target: Target::new(inner.isa()),
            inner,
            client: client.into(),
            priority: 0,
            deadline: Deadline::OfClient,
            on_submit: None,
            is_pipelined: false,
            submitted: Vec::new(),
            ended: 0,
            named: NamedSymbols::default(),
            broken_link: None,
            allows_exception_handlers: false,
            unwind_info: Vec::new(),
        }
    }

    /// Sets the priority of the functions that are defined or submitted from now on. Higher runs first.
    pub fn set_priority(&mut self, priority: i32) {
        self.priority = priority;
    }

    /// Replaces the client's [deadline](isojit::ClientBuilder::deadline) for the functions that are
    /// defined or submitted from now on.
    pub fn set_deadline(&mut self, deadline: impl Into<Option<Duration>>) {
        self.deadline = Deadline::Own(deadline.into());
    }

    /// Calls `observe` with each function's ticket. Through a clone of it, another thread can cancel
    /// a `define_function` or a [`wait`](Self::wait) that is under way.
    pub fn on_submit(&mut self, observe: impl FnMut(FuncId, &Ticket) + Send + Sync + 'static) {
        self.on_submit = Some(Box::new(observe));
    }

    /// Says that the host reads exception handlers from each function's [`CompiledCode`].
    ///
    /// With cranelift-jit's feature `wasmtime-unwinder`, a function that has handlers is otherwise
    /// refused: `JITModule::lookup_wasmtime_exception_data` knows only the code that it has compiled.
    pub fn allow_exception_handlers(&mut self) {
        self.allows_exception_handlers = true;
    }

    /// Starts to compile `function`, which [`wait`](Self::wait) then defines as `id`. It blocks
    /// only while the client's queue is full of this module's functions.
    pub fn submit_function(&mut self, id: FuncId, function: &Function) -> ModuleResult<()> {
        let ticket = self.submit(id, function, false)?;
        let shell = Function { params: function.params.clone(), ..Function::new() };
        self.submitted.push(Submitted { id, ticket, shell });
        Ok(())
    }

    /// The ticket of a function that is submitted and not yet waited for, to cancel it or to change
    /// its priority.
    pub fn ticket(&self, id: FuncId) -> Option<&Ticket> {
        Some(&self.submitted.iter().rfind(|submitted| submitted.id == id)?.ticket)
    }

    /// Waits for every submitted function and defines those that compiled. It returns each one's
    /// outcome, in the order of submission.
    #[must_use = "a function that failed is not defined"]
    pub fn wait(&mut self) -> Vec<(FuncId, ModuleResult<CompiledCode>)> {
        let submitted = self.take_submitted().into_iter();
        submitted.map(|it| (it.id, self.wait_and_define(it))).collect()
    }

    /// The wrapped module, which has no unwind information for the functions that isolates compiled.
    /// Submitted functions that were not waited for stay undefined.
    ///
    /// For an `ObjectModule`, `finish_with_unwind_info` keeps that information. The feature `object`
    /// adds it. There is no `into_inner` that would lose it unasked:
    ///
    /// ```compile_fail,E0599
    /// # use isojit_cranelift::{IsolatedModule, object::ObjectModule};
    /// fn unwrap(module: IsolatedModule<ObjectModule>) -> ObjectModule { module.into_inner() }
    /// ```
    pub fn into_inner_without_unwind_info(self) -> M {
        self.inner
    }

    fn take_submitted(&mut self) -> Vec<Submitted> {
        self.ended = 0;
        std::mem::take(&mut self.submitted)
    }

    fn wait_and_define(&mut self, submitted: Submitted) -> ModuleResult<CompiledCode> {
        let Submitted { id, ticket, shell } = submitted;
        let code = ticket.wait().and_then(|it| compiled_code(&shell, &it)).map_err(backend)?;
        self.define(id, &shell, &code).map(|()| code)
    }

    fn submit(
        &mut self,
        id: FuncId,
        function: &Function,
        disassemble: bool,
    ) -> ModuleResult<Ticket> {
        let name = self.inner.declarations().get_function_decl(id).linkage_name(id);
        let mut task =
            self.target.task_with(name, function, disassemble, None).priority(self.priority);
        if let Deadline::Own(deadline) = self.deadline {
            task = task.deadline(deadline);
        }
        let ticket = loop {
            match (self.client.submit(task), self.submitted.get(self.ended)) {
                (Err(rejected), Some(oldest))
                    if rejected.error().kind() == ErrorKind::QueueFull =>
                {
                    // Its outcome is read in `wait`.
                    let _ = oldest.ticket.wait();
                    self.ended += 1;
                    task = rejected.into_task();
                }
                (submitted, _) => break submitted.map_err(|rejected| backend(rejected.into()))?,
            }
        };
        self.on_submit.iter_mut().for_each(|observe| observe(id, &ticket));
        Ok(ticket)
    }

    fn define(&mut self, id: FuncId, function: &Function, code: &CompiledCode) -> ModuleResult<()> {
        let relocations = relocations(code, function, id)?;
        // By its name, since this crate may be built without the one that has the type.
        let is_object = std::any::type_name::<M>().contains("ObjectModule");
        if !is_object && !self.allows_exception_handlers {
            let name = self.declarations().get_function_decl(id).linkage_name(id);
            exceptions::refuse_lost_handlers(&name, code)?;
        }
        let unwind_info = if is_object { code.create_unwind_info(self.isa())? } else { None };
        let alignment = code.buffer.alignment.into();
        self.define_function_bytes(id, alignment, code.code_buffer(), &relocations)?;
        self.unwind_info.extend(unwind_info.map(|info| (id, info)));
        Ok(())
    }
}

impl<M: Module> Module for IsolatedModule<M> {
    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        _: &mut ControlPlane,
    ) -> ModuleResult<()> {
        if self.is_pipelined {
            // An earlier function's code must not be taken for this one's.
            ctx.take_compiled_code();
            return self.submit_function(id, &ctx.func);
        }
        let result = self.submit(id, &ctx.func, ctx.want_disasm)?.wait().map_err(backend)?;
        fill(ctx, self.isa(), &result)?;
        let defined = self.define(id, &ctx.func, ctx.compiled_code().expect("just filled"));
        defined.inspect_err(|_| _ = ctx.take_compiled_code())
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
        self.inner.define_function_bytes(id, alignment, bytes, relocs)?;
        self.named.extend(relocs.iter().map(|relocation| &relocation.name));
        Ok(())
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        self.inner.define_data(id, data)?;
        let functions = data.function_relocs.iter().map(|it| &data.function_decls[it.1]);
        self.named
            .extend(functions.chain(data.data_relocs.iter().map(|it| &data.data_decls[it.1])));
        Ok(())
    }
}

impl<M> Deref for IsolatedModule<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}
