//! Code or data that is ready to be linked.

use super::invalid;
use super::memory::Access;
use super::relocate::{VENEER_BYTES, is_near_call};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::LibCall;
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Init, ModuleReloc, ModuleRelocTarget,
};
use isojit::Error;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Symbol(FuncOrDataId),
    LibCall(LibCall),
    /// The start of the object itself.
    Itself,
    Address(usize),
}

pub(super) struct Relocation {
    pub field: (Reloc, u32),
    pub target: Target,
    pub addend: i64,
}

pub(super) struct Object {
    pub id: FuncOrDataId,
    /// The symbol's address is the object's own. Otherwise the object is reached through a stub.
    pub is_the_symbol: bool,
    pub access: Access,
    /// Zeros follow them, up to `size`.
    pub bytes: Vec<u8>,
    pub size: usize,
    pub alignment: usize,
    pub relocations: Vec<Relocation>,
}

impl Relocation {
    /// `owner` is the function or data that has it.
    pub fn new(relocation: &ModuleReloc, owner: FuncOrDataId) -> Result<Self, Error> {
        let function = |id| Target::Symbol(FuncOrDataId::Func(id));
        let (target, offset) = match relocation.name {
            ModuleRelocTarget::User { namespace: 0, index } if index != u32::MAX => {
                (function(FuncId::from_u32(index)), 0)
            }
            ModuleRelocTarget::User { namespace: 1, index } if index != u32::MAX => {
                (Target::Symbol(FuncOrDataId::Data(DataId::from_u32(index))), 0)
            }
            ModuleRelocTarget::FunctionOffset(id, offset) if owner == FuncOrDataId::Func(id) => {
                (Target::Itself, offset)
            }
            ModuleRelocTarget::FunctionOffset(id, offset) => (function(id), offset),
            ModuleRelocTarget::LibCall(libcall) => (Target::LibCall(libcall), 0),
            ref other => {
                return Err(invalid(format!("it refers to {other}, which is not declared")));
            }
        };
        let addend = relocation.addend.wrapping_add(offset.into());
        Ok(Self { field: (relocation.kind, relocation.offset), target, addend })
    }

    pub fn is_near_call(&self) -> bool {
        is_near_call(self.field.0, self.addend)
    }
}

fn checked_alignment(alignment: u64) -> Result<usize, Error> {
    let page = rustix::param::page_size();
    match alignment.is_power_of_two() && alignment <= page as u64 {
        true => Ok(alignment as usize),
        false => {
            Err(invalid(format!("an alignment of {alignment} is not a power of 2 up to {page}")))
        }
    }
}

impl Object {
    pub fn code(
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocations: Vec<Relocation>,
    ) -> Result<Self, Error> {
        // Any target of a near call may turn out to need a veneer.
        let calls = relocations.iter().filter(|relocation| relocation.is_near_call());
        let targets: std::collections::HashSet<_> = calls.map(|call| call.target).collect();
        Ok(Self {
            id: FuncOrDataId::Func(id),
            is_the_symbol: false,
            access: Access::Execute,
            bytes: bytes.to_vec(),
            size: bytes.len().next_multiple_of(VENEER_BYTES) + targets.len() * VENEER_BYTES,
            alignment: checked_alignment(alignment.max(VENEER_BYTES as u64))?,
            relocations,
        })
    }

    pub fn data(id: DataId, data: &DataDescription, writable: bool) -> Result<Self, Error> {
        let known = data.function_relocs.iter().all(|it| data.function_decls.is_valid(it.1))
            && data.data_relocs.iter().all(|it| data.data_decls.is_valid(it.1));
        if !known {
            return Err(invalid("it refers to a name that was not imported into it"));
        }
        let relocations =
            data.all_relocs(Reloc::Abs8).map(|it| Relocation::new(&it, FuncOrDataId::Data(id)));
        let relocations = relocations.collect::<Result<Vec<_>, _>>()?;
        let (bytes, size) = match &data.init {
            Init::Uninitialized => return Err(invalid("it has neither bytes nor a size")),
            Init::Bytes { contents } => (contents.to_vec(), contents.len()),
            // Zeros take no memory until they are written, so only those under addresses are made.
            Init::Zeros { size } => {
                let end = relocations.iter().map(|it| it.field.1 as usize + 8).max();
                (vec![0; end.unwrap_or(0).min(*size)], *size)
            }
        };
        Ok(Self {
            id: FuncOrDataId::Data(id),
            is_the_symbol: true,
            access: if writable { Access::Write } else { Access::Read },
            bytes,
            size,
            alignment: checked_alignment(data.align.unwrap_or(8))?,
            relocations,
        })
    }

    /// The functions and data that it names.
    pub fn symbols(&self) -> impl Iterator<Item = FuncOrDataId> {
        self.relocations.iter().filter_map(|relocation| match relocation.target {
            Target::Symbol(id) => Some(id),
            _ => None,
        })
    }
}
