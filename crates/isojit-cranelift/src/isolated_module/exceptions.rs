//! A `JITModule` makes exception tables only for code that it compiles itself, so an unwinder that asks
//! it would pass over the handlers of our functions. Those functions are refused.

use crate::result::backend;
use cranelift_codegen::CompiledCode;
use cranelift_jit::JITModule;
use cranelift_module::ModuleResult;
use isojit::{Error, ErrorKind};
use std::any::{Any, TypeId};

/// Whether cranelift-jit has its feature `wasmtime-unwinder`, without which it has no tables in process
/// either. Any crate of the program can turn that on, and `cfg` does not see it. But the feature adds a
/// method, and a type's own method is chosen before a trait's.
fn jit_has_tables() -> bool {
    #[allow(dead_code, reason = "it is used only without the feature")]
    trait WithoutTheFeature {
        fn lookup_wasmtime_exception_data(&self, _: usize) {}
    }
    impl WithoutTheFeature for JITModule {}

    fn result_of<T: Any>(_: impl Fn(&'static JITModule, usize) -> T) -> TypeId {
        TypeId::of::<T>()
    }
    result_of(JITModule::lookup_wasmtime_exception_data) != TypeId::of::<()>()
}

/// Fails if a `JITModule` that had compiled `code` itself would know of handlers in it.
pub(super) fn refuse_lost_handlers(name: &str, code: &CompiledCode) -> ModuleResult<()> {
    let has_handlers = code.buffer.call_sites().any(|site| !site.exception_handlers.is_empty());
    if !has_handlers || !jit_has_tables() {
        return Ok(());
    }
    let message = format!(
        "{name} has exception handlers, which lookup_wasmtime_exception_data would not find: read \
         them from its CompiledCode, and call IsolatedModule::allow_exception_handlers"
    );
    Err(backend(Error::new(ErrorKind::InvalidArgument, message)))
}
