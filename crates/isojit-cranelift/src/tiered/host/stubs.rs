//! A function's address is a stub: a jump through a slot, which holds the address of its current
//! code. Stubs are made a page at a time, and last as long as the JIT's memory.

use super::memory::{Access, Memory};
use super::relocate;
use cranelift_codegen::binemit::Reloc;
use isojit::Error;
use std::sync::atomic::{AtomicUsize, Ordering};

#[cfg(target_arch = "x86_64")]
mod machine {
    /// `jmp [rip + slot]`
    pub const STUB: &[u8] = &[0xff, 0x25, 0, 0, 0, 0];
    pub const SLOT_FIELD: (super::Reloc, u32) = (super::Reloc::X86PCRel4, 2);
    pub const SLOT_ADDEND: isize = -4;
    /// `ud2`
    pub const TRAP: &[u8] = &[0x0f, 0x0b];
}

#[cfg(target_arch = "aarch64")]
mod machine {
    /// `bti c; ldr x16, slot's address; ldr x16, [x16]; br x16`, and that address.
    pub const STUB: &[u8] = &[
        0x5f, 0x24, 0x03, 0xd5, 0x70, 0, 0, 0x58, 0x10, 0x02, 0x40, 0xf9, 0, 0x02, 0x1f, 0xd6, 0,
        0, 0, 0, 0, 0, 0, 0,
    ];
    pub const SLOT_FIELD: (super::Reloc, u32) = (super::Reloc::Abs8, 16);
    pub const SLOT_ADDEND: isize = 0;
    /// `udf 0`
    pub const TRAP: &[u8] = &[0; 4];
}

const STRIDE: usize = machine::STUB.len().next_multiple_of(16);

#[derive(Clone, Copy)]
pub(super) struct Stub {
    pub address: usize,
    slot: usize,
    trap: usize,
}

impl Stub {
    /// Sends calls to `code`. With `None` they trap, as they do at first.
    ///
    /// # Safety
    /// The memory that the stub came from must still be mapped.
    pub unsafe fn point_at(self, code: Option<usize>) {
        // SAFETY: the slot is 8 aligned, writable bytes, which stubs only load.
        let slot =
            unsafe { AtomicUsize::from_ptr(std::ptr::with_exposed_provenance_mut(self.slot)) };
        // Release: the code is written, and the instruction caches flushed, before a stub can find it.
        slot.store(code.unwrap_or(self.trap), Ordering::Release);
    }
}

/// A page of new stubs, in descending order. The page begins with the trap that they lead to.
pub(super) fn make_page(memory: &mut Memory) -> Result<Vec<Stub>, Error> {
    let page = rustix::param::page_size();
    let slots = memory.allocate(Access::Write, [(page / STRIDE * 8, 8)])?;
    let code = memory.allocate(Access::Execute, [(page, page)])?;
    let (trap, mut bytes) = (code[0].address, vec![0; page]);
    bytes[..machine::TRAP.len()].copy_from_slice(machine::TRAP);
    let mut stubs = Vec::new();
    for (index, bytes) in bytes.chunks_mut(STRIDE).enumerate().skip(1).rev() {
        let stub =
            Stub { address: trap + index * STRIDE, slot: slots[0].address + index * 8, trap };
        bytes[..machine::STUB.len()].copy_from_slice(machine::STUB);
        let slot = stub.slot.wrapping_add_signed(machine::SLOT_ADDEND);
        let reaches = relocate::apply(bytes, stub.address, machine::SLOT_FIELD, slot).is_ok();
        assert!(reaches, "all of the memory is within reach");
        stubs.push(stub);
    }
    memory.fill(&slots, [&trap.to_ne_bytes().repeat(page / STRIDE)[..]])?;
    memory.fill(&code, [&bytes[..]])?;
    Ok(stubs)
}
