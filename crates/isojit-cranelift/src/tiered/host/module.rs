//! The JIT as a Cranelift `Module`.

use super::batch::Pending;
use super::jit::TieredJit;
use super::object::{Object, Relocation};
use crate::result::{backend, fill};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::TargetIsa;
use cranelift_module::FuncOrDataId::{Data, Func};
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleReloc, ModuleResult,
};

fn refuse_thread_local(tls: bool) -> ModuleResult<()> {
    if tls { Err(backend(super::invalid("a JIT cannot have thread-local data"))) } else { Ok(()) }
}

impl Module for TieredJit {
    /// Waits for the first tier, and puts its code in `ctx`. A failure comes from
    /// [`TieredJit::finalize`], unless [`fail_in_define`](super::JitOptions::fail_in_define) is set.
    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        _: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.check_undefined(Func(id))?;
        let mut first = self.start(id, &ctx.func, ctx.want_disasm)?;
        ctx.take_compiled_code();
        let filled = first
            .wait(&self.compilers)
            .map_err(backend)
            .and_then(|result| fill(ctx, &*self.isa, first.code_in(&result).map_err(backend)?));
        if filled.is_err() && self.options.fail_in_define {
            first.cancel();
            return filled;
        }
        self.batch.insert(Func(id), Pending::Compiling(first));
        Ok(())
    }

    fn isa(&self) -> &dyn TargetIsa {
        &*self.isa
    }

    fn declarations(&self) -> &ModuleDeclarations {
        &self.declarations
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        let (id, linkage) = self.declarations.declare_function(name, linkage, signature)?;
        self.versions().linker.declare(Func(id), Some(name), linkage);
        Ok(id)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        let id = self.declarations.declare_anonymous_function(signature)?;
        self.versions().linker.declare(Func(id), None, Linkage::Local);
        Ok(id)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        refuse_thread_local(tls)?;
        let (id, linkage) = self.declarations.declare_data(name, linkage, writable, tls)?;
        self.versions().linker.declare(Data(id), Some(name), linkage);
        Ok(id)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        refuse_thread_local(tls)?;
        let id = self.declarations.declare_anonymous_data(writable, tls)?;
        self.versions().linker.declare(Data(id), None, Linkage::Local);
        Ok(id)
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.check_undefined(Func(id))?;
        let relocations = relocs.iter().map(|relocation| Relocation::new(relocation, Func(id)));
        let relocations = relocations.collect::<Result<_, _>>().map_err(backend)?;
        let object = Object::code(id, alignment, bytes, relocations).map_err(backend)?;
        self.batch.insert(Func(id), Pending::Given(object));
        Ok(())
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        self.check_undefined(Data(id))?;
        let writable = self.declarations.get_data_decl(id).writable;
        let object = Object::data(id, data, writable).map_err(backend)?;
        self.batch.insert(Data(id), Pending::Given(object));
        Ok(())
    }
}
