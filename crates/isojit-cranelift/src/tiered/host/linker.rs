//! Giving objects their addresses. One that cannot be linked fails by itself, with whatever needs
//! its address.

use super::invalid;
use super::memory::{Access, Block, Memory};
use super::object::{Object, Relocation, Target};
use super::relocate::{self, Misfit, VENEER_BYTES};
use super::stubs::{self, Stub};
use super::symbols::Symbols;
use cranelift_module::{FuncId, FuncOrDataId, Linkage};
use isojit::Error;
use std::collections::HashMap;

const ACCESSES: [Access; 3] = [Access::Execute, Access::Read, Access::Write];

#[derive(Clone, Copy)]
enum Location {
    /// Nothing has been defined or asked for it.
    Unknown,
    /// It was defined, and could not be linked.
    Failed,
    Stub(Stub),
    Object {
        address: usize,
        size: usize,
    },
}

struct Symbol {
    name: String,
    is_anonymous: bool,
    linkage: Linkage,
    location: Location,
}

pub(super) struct Linker {
    pub memory: Memory,
    host: Symbols,
    symbols: HashMap<FuncOrDataId, Symbol>,
    spare_stubs: Vec<Stub>,
    stub_owners: HashMap<usize, FuncId>,
}

impl Linker {
    /// It makes its first stubs at once, so that a system that forbids executable memory says so here.
    pub fn new(mut memory: Memory, host: Symbols) -> Result<Self, Error> {
        let spare_stubs = stubs::make_page(&mut memory)?;
        Ok(Self { memory, host, symbols: HashMap::new(), spare_stubs, stub_owners: HashMap::new() })
    }

    /// A later declaration can change the linkage.
    pub fn declare(&mut self, id: FuncOrDataId, name: Option<&str>, linkage: Linkage) {
        let shown = match (name, id) {
            (Some(name), _) => name.to_owned(),
            (None, FuncOrDataId::Func(id)) => id.to_string(),
            (None, FuncOrDataId::Data(id)) => id.to_string(),
        };
        let (is_anonymous, location) = (name.is_none(), Location::Unknown);
        let new = Symbol { name: shown, is_anonymous, linkage, location };
        self.symbols.entry(id).or_insert(new).linkage = linkage;
    }

    pub fn is_declared(&self, id: FuncOrDataId) -> bool {
        self.symbols.contains_key(&id)
    }

    pub fn name(&self, id: FuncOrDataId) -> &str {
        &self.symbols[&id].name
    }

    fn set_location(&mut self, id: FuncOrDataId, location: Location) {
        self.symbols.get_mut(&id).expect("it is declared").location = location;
    }

    /// Its address and size, if it has an address in this JIT.
    pub fn place(&self, id: FuncOrDataId) -> Option<(usize, usize)> {
        match self.symbols.get(&id)?.location {
            Location::Unknown | Location::Failed => None,
            Location::Stub(stub) => Some((stub.address, 0)),
            Location::Object { address, size } => Some((address, size)),
        }
    }

    pub fn existing_stub(&self, id: FuncId) -> Option<Stub> {
        match self.symbols.get(&FuncOrDataId::Func(id))?.location {
            Location::Stub(stub) => Some(stub),
            _ => None,
        }
    }

    /// The function's stub, which is made if need be.
    pub fn stub(&mut self, id: FuncId) -> Result<Stub, Error> {
        if let Some(stub) = self.existing_stub(id) {
            return Ok(stub);
        }
        if self.place(FuncOrDataId::Func(id)).is_some() {
            let name = self.name(FuncOrDataId::Func(id));
            return Err(invalid(format!(
                "{name} was defined from bytes, so its code cannot change"
            )));
        }
        if self.spare_stubs.is_empty() {
            self.spare_stubs = stubs::make_page(&mut self.memory)?;
        }
        let stub = self.spare_stubs.pop().expect("a page has several");
        self.stub_owners.insert(stub.address, id);
        self.set_location(FuncOrDataId::Func(id), Location::Stub(stub));
        Ok(stub)
    }

    pub fn owner_of_stub(&self, address: usize) -> Option<FuncId> {
        self.stub_owners.get(&address).copied()
    }

    /// The host's symbol of the same name.
    pub fn find_in_host(&mut self, id: FuncOrDataId) -> Option<usize> {
        let symbol = self.symbols.get(&id).filter(|symbol| !symbol.is_anonymous)?;
        self.host.find(&symbol.name)
    }

    fn resolve(&mut self, id: FuncOrDataId) -> Result<usize, Error> {
        let undeclared = || invalid(format!("it refers to {id:?}, which is not declared"));
        let &Symbol { linkage, location, .. } = self.symbols.get(&id).ok_or_else(undeclared)?;
        let missing =
            |linker: &Self, why| invalid(format!("it refers to {}, which {why}", linker.name(id)));
        match (location, id) {
            (Location::Stub(Stub { address, .. }) | Location::Object { address, .. }, _) => {
                Ok(address)
            }
            (Location::Unknown, _) if linkage == Linkage::Preemptible => {
                Ok(self.find_in_host(id).unwrap_or(0))
            }
            // Its code can come later.
            (_, FuncOrDataId::Func(id)) if linkage.is_definable() => Ok(self.stub(id)?.address),
            (Location::Failed, _) => Err(missing(self, "could not be linked")),
            _ => self.find_in_host(id).ok_or_else(|| missing(self, "is not defined")),
        }
    }

    /// Gives each object's block, or why it has none.
    pub fn link(&mut self, objects: &[Object]) -> Vec<Result<Block, Error>> {
        let mut errors: Vec<Option<Error>> = vec![None; objects.len()];
        // Others may have been given the address of one that fails, so all start again without it.
        let mut blocks = loop {
            let groups = ACCESSES.map(|access| {
                let is_wanted =
                    |&index: &usize| objects[index].access == access && errors[index].is_none();
                (0..objects.len()).filter(is_wanted).collect::<Vec<_>>()
            });
            let mut blocks = [(); 3].map(|()| Vec::new());
            let failures = self.try_to_link(objects, &groups, &mut blocks);
            if failures.is_empty() {
                let placed = groups.into_iter().flatten().zip(blocks.into_iter().flatten());
                break placed.collect::<HashMap<_, _>>();
            }
            // SAFETY: nothing outside this round has learnt of these blocks.
            blocks.into_iter().flatten().for_each(|block| unsafe { self.memory.release(block) });
            for object in objects.iter().filter(|object| object.is_the_symbol) {
                if self.is_object(object.id) || matches!(object.id, FuncOrDataId::Data(_)) {
                    self.set_location(object.id, Location::Failed);
                }
            }
            failures.into_iter().for_each(|(index, error)| errors[index] = Some(error));
        };
        let outcome = |(index, error): (usize, Option<Error>)| {
            blocks.remove(&index).ok_or_else(|| error.expect("each has a block or an error"))
        };
        errors.into_iter().enumerate().map(outcome).collect()
    }

    fn is_object(&self, id: FuncOrDataId) -> bool {
        matches!(self.symbols[&id].location, Location::Object { .. })
    }

    /// `groups` has the indices of the objects of each access. Gives those that fail.
    fn try_to_link(
        &mut self,
        objects: &[Object],
        groups: &[Vec<usize>; 3],
        blocks: &mut [Vec<Block>; 3],
    ) -> Vec<(usize, Error)> {
        let blame = |indices: &[usize], error: Error| {
            indices.iter().map(|&index| (index, error.clone())).collect()
        };
        for ((access, group), blocks) in ACCESSES.into_iter().zip(groups).zip(&mut *blocks) {
            let members = || group.iter().map(|&index| &objects[index]);
            match self.memory.allocate(access, members().map(|it| (it.size, it.alignment))) {
                Ok(allocated) => *blocks = allocated,
                Err(error) => {
                    // The smaller ones may still fit.
                    let total: u128 = members().map(|object| object.size as u128).sum();
                    let mean = (total / group.len() as u128) as usize;
                    let large = group.iter().copied().filter(|&index| objects[index].size >= mean);
                    return blame(&large.collect::<Vec<_>>(), error);
                }
            }
            for (object, block) in members().zip(&*blocks).filter(|(it, _)| it.is_the_symbol) {
                let location = Location::Object { address: block.address, size: block.size };
                self.set_location(object.id, location);
            }
        }
        let (mut images, mut failures) = ([(); 3].map(|()| Vec::new()), Vec::new());
        for ((group, blocks), images) in groups.iter().zip(&*blocks).zip(&mut images) {
            for (&index, block) in group.iter().zip(blocks) {
                match self.relocated(&objects[index], block.address) {
                    Ok(image) => images.push(image),
                    Err(error) => failures.push((index, error)),
                }
            }
        }
        if !failures.is_empty() {
            return failures;
        }
        for ((group, blocks), images) in groups.iter().zip(&*blocks).zip(&images) {
            if let Err(error) = self.memory.fill(blocks, images.iter().map(Vec::as_slice)) {
                return blame(group, error);
            }
        }
        Vec::new()
    }

    /// The object's bytes as they must be at `base`, with its veneers after them.
    fn relocated(&mut self, object: &Object, base: usize) -> Result<Vec<u8>, Error> {
        let (mut image, mut veneers) = (object.bytes.clone(), HashMap::new());
        for relocation in &object.relocations {
            let &Relocation { field, target, addend } = relocation;
            let address = match target {
                Target::Symbol(id) => self.resolve(id)?,
                Target::LibCall(libcall) => self.host.find_libcall(libcall).map_err(|name| {
                    invalid(format!("it calls the library function {name}, which is not defined"))
                })?,
                Target::Itself => base,
                Target::Address(address) => address,
            };
            let write = |image: &mut [u8], address: usize| {
                let target = address.wrapping_add_signed(addend as isize);
                relocate::apply(&mut image[..object.bytes.len()], base, field, target)
            };
            let mut written = write(&mut image, address);
            if matches!(written, Err(Misfit::OutOfReach)) && relocation.is_near_call() {
                let veneer = *veneers.entry(target).or_insert_with(|| {
                    image.resize(image.len().next_multiple_of(VENEER_BYTES), 0);
                    image.extend(relocate::veneer(address));
                    base + image.len() - VENEER_BYTES
                });
                written = write(&mut image, veneer);
            }
            written.map_err(|misfit| self.explain(misfit, relocation))?;
        }
        Ok(image)
    }

    fn explain(&self, misfit: Misfit, relocation: &Relocation) -> Error {
        let name = match relocation.target {
            Target::Symbol(id) => self.name(id).to_owned(),
            Target::LibCall(libcall) => format!("the library function {libcall}"),
            Target::Itself | Target::Address(_) => "code".to_owned(),
        };
        invalid(match misfit {
            Misfit::OutOfReach => {
                format!("it takes {name} to be colocated, but that is too far away")
            }
            Misfit::OutsideObject => format!("its reference to {name} lies outside it"),
            Misfit::Unsupported => {
                format!("it refers to {name} by {:?}, which a JIT cannot link", relocation.field.0)
            }
        })
    }
}
