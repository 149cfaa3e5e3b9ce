//! The definitions that wait to be finalised, and finalising them.

use super::first_tier::{Compilers, FirstTier, Ready};
use super::object::Object;
use super::references::References;
use super::versions::{Version, Versions};
use super::{invalid, lock};
use crate::failures::{Dependant, FailedDefinition, FailedDefinitions};
use crate::result::backend;
use cranelift_module::{FuncOrDataId, ModuleError};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

pub(super) enum Pending {
    Compiling(FirstTier),
    /// Data, or code from bytes.
    Given(Object),
}

#[derive(Default)]
pub(super) struct Batch(BTreeMap<FuncOrDataId, Pending>);

type Errors = BTreeMap<FuncOrDataId, ModuleError>;

impl Batch {
    pub fn contains(&self, id: FuncOrDataId) -> bool {
        self.0.contains_key(&id)
    }

    pub fn insert(&mut self, id: FuncOrDataId, pending: Pending) {
        self.remove(id);
        self.0.insert(id, pending);
    }

    pub fn remove(&mut self, id: FuncOrDataId) {
        if let Some(Pending::Compiling(first)) = self.0.remove(&id) {
            first.cancel();
        }
    }

    pub fn clear(&mut self) {
        while let Some(&id) = self.0.keys().next() {
            self.remove(id);
        }
    }

    /// Waits for the compilers, links what they give, and makes it callable.
    pub fn finalize(
        &mut self,
        compilers: &Compilers,
        versions: &Mutex<Versions>,
        references: &mut References,
    ) -> Result<(), FailedDefinitions> {
        let (mut ready, mut errors) = (Vec::new(), Errors::new());
        for (id, pending) in std::mem::take(&mut self.0) {
            match pending {
                Pending::Given(object) => ready.push((object, None)),
                Pending::Compiling(first) => match first.finish(compilers) {
                    Ok(Ready { object, compiled, code }) => {
                        ready.push((object, Some((compiled, code))))
                    }
                    Err(error) => _ = errors.insert(id, error),
                },
            }
        }
        let versions = &mut *lock(versions);
        // One that failed has an address too, so that others can link to it and it can be mended.
        errors.keys().for_each(|&id| give_stub(versions, id));
        ready.retain_mut(|(object, compiled)| {
            let FuncOrDataId::Func(id) = object.id else { return true };
            object.is_the_symbol =
                compiled.is_none() && versions.linker.existing_stub(id).is_none();
            let error = (!object.is_the_symbol).then(|| versions.linker.stub(id).err()).flatten();
            error.map(|error| errors.insert(object.id, backend(error))).is_none()
        });
        let (objects, compiled): (Vec<_>, Vec<_>) = ready.into_iter().unzip();
        let blocks = versions.linker.link(&objects);

        let (mut bodies, mut used) = (Vec::new(), BTreeSet::new());
        for ((object, compiled), block) in objects.iter().zip(compiled).zip(blocks) {
            let block = match block {
                Ok(block) => block,
                Err(error) => {
                    give_stub(versions, object.id);
                    errors.insert(object.id, backend(error));
                    continue;
                }
            };
            references.set(object.id, object.symbols());
            used.extend(object.symbols());
            let FuncOrDataId::Func(id) = object.id else { continue };
            let compiled = compiled.map(|(compiled, code)| {
                versions.announce(id, compiled.tier, &block, &code);
                compiled
            });
            bodies.push((id, Version { block, compiled }));
        }
        // Running threads can enter a redefined function at once, so its new callees come first.
        bodies.sort_by_key(|(id, _)| versions.is_callable(*id));
        bodies.into_iter().for_each(|(id, first)| versions.set_body(id, Some(first)));
        find_undefined(versions, used, &mut errors);
        report(versions, references, errors)
    }
}

/// If that fails, whatever needs the stub says so.
fn give_stub(versions: &mut Versions, id: FuncOrDataId) {
    if let FuncOrDataId::Func(id) = id {
        let _ = versions.linker.stub(id);
    }
}

/// Adds the functions among `used` whose stubs lead nowhere.
fn find_undefined(versions: &mut Versions, used: BTreeSet<FuncOrDataId>, errors: &mut Errors) {
    for id in used {
        let FuncOrDataId::Func(function) = id else { continue };
        let is_empty =
            versions.linker.existing_stub(function).is_some() && !versions.is_callable(function);
        if is_empty && !errors.contains_key(&id) {
            // As in a `JITModule`, the host's symbol stands in for one that was never defined.
            match versions.linker.find_in_host(id).filter(|_| !versions.was_defined(function)) {
                Some(address) => versions.set_fallback(function, address),
                None => _ = errors.insert(id, backend(invalid("it is used, and has no code"))),
            }
        }
    }
}

fn report(
    versions: &mut Versions,
    references: &References,
    errors: Errors,
) -> Result<(), FailedDefinitions> {
    if errors.is_empty() {
        return Ok(());
    }
    let mut empty = Vec::new();
    for &id in errors.keys() {
        if let FuncOrDataId::Func(function) = id
            && !versions.is_callable(function)
        {
            versions.set_body(function, None);
            empty.push(id);
        }
    }
    let name = |id| versions.linker.name(id).to_owned();
    let dependants = references
        .dependants(&empty)
        .into_iter()
        .map(|id| Dependant { id, name: name(FuncOrDataId::Func(id)) });
    let failures =
        errors.into_iter().map(|(id, error)| FailedDefinition { id, name: name(id), error });
    Err(FailedDefinitions { failures: failures.collect(), dependants: dependants.collect() })
}
