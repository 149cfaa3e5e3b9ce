//! Finalising a wrapped `JITModule`, whose linker panics where it should fail.

use super::IsolatedModule;
use crate::result::backend;
use crate::{FailedDefinition, FailedDefinitions};
use cranelift_jit::JITModule;
use cranelift_module::{FuncOrDataId, Module, ModuleError, ModuleRelocTarget, ModuleResult};
use isojit::{Error, ErrorKind};
use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The namespace in which a module numbers its functions.
const FUNCTIONS: u32 = 0;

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

fn cannot_link(cause: &str) -> ModuleError {
    backend(Error::new(ErrorKind::InvalidArgument, format!("the JITModule cannot link: {cause}")))
}

/// The error is a panic's message.
fn contained<T>(link: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(link)).map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("it panicked").to_owned()
    })
}

impl IsolatedModule<JITModule> {
    /// Has `define_function` submit its function and return, so that the front end goes on while isolates
    /// compile. [`finalize_definitions`](Self::finalize_definitions) then waits for them all.
    ///
    /// The `Context` gets no compiled code. If any function fails, nothing is finalised, and the error is
    /// a [`ModuleError::Backend`] that holds [`FailedDefinitions`]. The others stay defined.
    #[must_use]
    pub fn pipelined(mut self) -> Self {
        self.is_pipelined = true;
        self
    }

    /// `JITModule::finalize_definitions`, with errors for its panics. After a missing symbol nothing is
    /// lost: define it, and call this again. After any other panic its code is half linked, so every
    /// later call fails too.
    ///
    /// The panic hook still runs, and a program that aborts on panics still aborts.
    /// [`TieredJit`](crate::TieredJit) has a linker of its own, which does neither.
    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        if let Some(cause) = &self.broken_link {
            return Err(cannot_link(cause));
        }
        if self.is_pipelined {
            self.define_submitted()?;
        }
        self.refuse_references_to_submitted()?;
        for target in self.named.all() {
            contained(|| self.inner.get_address(&target)).map_err(|cause| cannot_link(&cause))?;
        }
        self.named = NamedSymbols::default();
        contained(|| self.inner.finalize_definitions())
            .map_err(|cause| cannot_link(self.broken_link.insert(cause)))?
    }

    /// The wrapped module. Submitted functions that were not waited for stay undefined.
    pub fn into_inner(self) -> JITModule {
        self.inner
    }

    fn define_submitted(&mut self) -> ModuleResult<()> {
        let mut failures = Vec::new();
        for submitted in self.take_submitted() {
            let id = submitted.id;
            if let Err(error) = self.wait_and_define(submitted) {
                let name = self.declarations().get_function_decl(id).linkage_name(id).into();
                failures.push(FailedDefinition { id: FuncOrDataId::Func(id), name, error });
            }
        }
        if failures.is_empty() {
            return Ok(());
        }
        Err(ModuleError::Backend(FailedDefinitions { failures, dependants: Vec::new() }.into()))
    }

    /// The `JITModule` would link them to whatever this process has under their names.
    fn refuse_references_to_submitted(&self) -> ModuleResult<()> {
        for submitted in &self.submitted {
            let id = submitted.id;
            if self.named.declared.contains(&(FUNCTIONS, id.as_u32())) {
                let name = self.declarations().get_function_decl(id).linkage_name(id);
                return Err(cannot_link(&format!("{name} is submitted, but not yet waited for")));
            }
        }
        Ok(())
    }
}
