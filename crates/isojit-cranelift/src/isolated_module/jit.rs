//! Finalising a wrapped `JITModule`, whose linker panics where it should fail.

use super::IsolatedModule;
use crate::result::backend;
use cranelift_jit::JITModule;
use cranelift_module::{ModuleRelocTarget, ModuleResult};
use isojit::{Error, ErrorKind};
use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What the definitions since the last finalising refer to, each once.
#[derive(Default)]
pub(super) struct NamedSymbols {
    declared: HashSet<(u32, u32)>,
    others: HashMap<String, ModuleRelocTarget>,
}

impl NamedSymbols {
    pub fn extend<'a>(&mut self, targets: impl Iterator<Item = &'a ModuleRelocTarget>) {
        for target in targets {
            match *target {
                ModuleRelocTarget::User { namespace, index } => {
                    _ = self.declared.insert((namespace, index))
                }
                ModuleRelocTarget::FunctionOffset(..) => {}
                _ => _ = self.others.insert(target.to_string(), target.clone()),
            }
        }
    }

    fn all(&self) -> impl Iterator<Item = ModuleRelocTarget> {
        let declared =
            self.declared.iter().map(|&(space, index)| ModuleRelocTarget::user(space, index));
        declared.chain(self.others.values().cloned())
    }
}

fn contained<T>(link: impl FnOnce() -> T) -> ModuleResult<T> {
    catch_unwind(AssertUnwindSafe(link)).map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let cause = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("it panicked");
        backend(Error::new(
            ErrorKind::InvalidArgument,
            format!("the JITModule cannot link: {cause}"),
        ))
    })
}

impl IsolatedModule<JITModule> {
    /// `JITModule::finalize_definitions`, with errors for its panics. After a missing symbol nothing is
    /// lost: define it, and call this again.
    ///
    /// The panic hook still runs, and a program that aborts on panics still aborts.
    /// [`TieredJit`](crate::TieredJit) has a linker of its own, which does neither.
    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        contained(|| self.named.all().for_each(|target| _ = self.inner.get_address(&target)))?;
        self.named = NamedSymbols::default();
        contained(|| self.inner.finalize_definitions())?
    }
}
