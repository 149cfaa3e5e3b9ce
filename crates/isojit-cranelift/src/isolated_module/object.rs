//! Finishing a wrapped `ObjectModule` with the unwind information that it could not take itself.

use super::IsolatedModule;
use cranelift_codegen::gimli::write::{
    Address, EhFrame, EndianVec, FrameTable, RelocateWriter, Relocation, RelocationTarget,
};
use cranelift_codegen::gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4, RunTimeEndian};
use cranelift_codegen::ir::Endianness;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_module::{FuncId, Module, ModuleError, ModuleResult};
use cranelift_object::object::write::{self, StandardSection};
use cranelift_object::object::{BinaryFormat, RelocationEncoding, RelocationFlags, RelocationKind};
use cranelift_object::{ObjectModule, ObjectProduct};
use isojit::{Error, ErrorKind};

/// The bytes of `.eh_frame`, and where they name functions.
struct Section(EndianVec<RunTimeEndian>, Vec<Relocation>);

impl RelocateWriter for Section {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.0
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.0
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.1.push(relocation);
    }
}

fn unsupported(cause: impl std::fmt::Display) -> ModuleError {
    let message = format!("cannot write unwind information: {cause}");
    crate::result::backend(Error::new(ErrorKind::InvalidArgument, message))
}

impl IsolatedModule<ObjectModule> {
    /// `ObjectModule::finish`, with an `.eh_frame` entry for each function that an isolate compiled.
    /// The object must be ELF, and Cranelift's setting `unwind_info` on.
    pub fn finish_with_unwind_info(self) -> ModuleResult<ObjectProduct> {
        let isa = self.inner.isa();
        if !isa.flags().unwind_info() {
            return Err(unsupported("the setting unwind_info is off"));
        }
        let mut common = isa.create_systemv_cie().ok_or_else(|| unsupported("the ISA has none"))?;
        // Relative, so that the section needs no relocation when it is loaded.
        common.fde_address_encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4;
        let mut table = FrameTable::default();
        let common = table.add_cie(common);
        for (id, info) in &self.unwind_info {
            let UnwindInfo::SystemV(info) = info else {
                return Err(unsupported("it is not DWARF"));
            };
            let start = Address::Symbol { symbol: id.as_u32() as usize, addend: 0 };
            table.add_fde(common, info.to_fde(start));
        }
        let order = match isa.endianness() {
            Endianness::Little => RunTimeEndian::Little,
            Endianness::Big => RunTimeEndian::Big,
        };
        let mut section = EhFrame(Section(EndianVec::new(order), Vec::new()));
        table.write_eh_frame(&mut section).map_err(unsupported)?;

        let (mut product, EhFrame(Section(bytes, relocations))) = (self.inner.finish(), section);
        if product.object.format() != BinaryFormat::Elf {
            return Err(unsupported("the object is not ELF"));
        }
        let section = product.object.section_id(StandardSection::EhFrame);
        // An alignment of 1 leaves no gap after entries that are there already, which would end the list.
        let alignment = if product.object.section(section).data().is_empty() { 8 } else { 1 };
        let start = product.object.append_section_data(section, bytes.slice(), alignment);
        for Relocation { offset, target, addend, .. } in relocations {
            let RelocationTarget::Symbol(id) = target else { continue };
            let relocation = write::Relocation {
                offset: start + offset as u64,
                symbol: product.function_symbol(FuncId::from_u32(id as u32)),
                addend,
                flags: RelocationFlags::Generic {
                    kind: RelocationKind::Relative,
                    encoding: RelocationEncoding::Generic,
                    size: 32,
                },
            };
            product.object.add_relocation(section, relocation).map_err(unsupported)?;
        }
        Ok(product)
    }
}
