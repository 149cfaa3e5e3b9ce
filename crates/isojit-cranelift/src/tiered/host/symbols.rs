//! The host's symbols. Only a `JITModule` can read a `JITBuilder`'s, so an empty one looks them up.
//! It panics at a symbol that it needs and lacks, so it is never left to need one.

use cranelift_codegen::ir::LibCall;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, ModuleRelocTarget, default_libcall_names};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

/// The address that the module is given for a libcall that is known to be missing.
const MISSING: usize = usize::MAX;

pub(super) struct Symbols {
    module: JITModule,
    missing: Arc<Mutex<Option<String>>>,
}

impl Symbols {
    pub fn new(mut builder: JITBuilder) -> Self {
        let missing = Arc::<Mutex<Option<String>>>::default();
        let known = missing.clone();
        builder.symbol_lookup_fn(Box::new(move |name| {
            (super::lock(&known).as_deref() == Some(name))
                .then_some(std::ptr::without_provenance(MISSING))
        }));
        Self { module: JITModule::new(builder), missing }
    }

    pub fn find(&mut self, name: &str) -> Option<usize> {
        if name.contains('\0') {
            return None;
        }
        // A weak symbol that is missing is null.
        let id = self.module.declare_data(name, Linkage::Preemptible, false, false).ok()?;
        let address = self.module.get_address(&id.into()).expose_provenance();
        Some(address).filter(|address| ![0, MISSING].contains(address))
    }

    /// The error is the libcall's usual name.
    pub fn find_libcall(&mut self, libcall: LibCall) -> Result<usize, String> {
        let usual = default_libcall_names()(libcall);
        let is_missing = self.find(&usual).is_none();
        *super::lock(&self.missing) = is_missing.then(|| usual.clone());
        // It can still panic if the builder has another name for the libcall, which it does not tell.
        let target = ModuleRelocTarget::LibCall(libcall);
        let found = catch_unwind(AssertUnwindSafe(|| self.module.get_address(&target)));
        *super::lock(&self.missing) = None;
        found.ok().map(<*const u8>::expose_provenance).filter(|&it| it != MISSING).ok_or(usual)
    }
}
