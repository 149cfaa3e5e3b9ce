//! Writing addresses into code and data.

use cranelift_codegen::binemit::Reloc;

pub(super) const VENEER_BYTES: usize = 16;

/// Why an address could not be written.
pub(super) enum Misfit {
    OutOfReach,
    Unsupported,
    OutsideObject,
}

/// Whether it is a near call or jump to the very start of its target, which a veneer can extend.
pub(super) fn is_near_call(kind: Reloc, addend: i64) -> bool {
    matches!((kind, addend), (Reloc::X86CallPCRel4, -4) | (Reloc::Arm64Call, 0))
}

/// A jump to anywhere, for a near call whose target is out of its reach.
pub(super) fn veneer(target: usize) -> Vec<u8> {
    let jump: [u8; 8] = match cfg!(target_arch = "aarch64") {
        true => [0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6], // ldr x16, .+8; br x16
        false => [0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc],   // jmp [rip + 2]
    };
    [jump, target.to_le_bytes()].concat()
}

/// Makes the field at `offset` of `bytes`, which will lie at `base`, refer to `target`.
pub(super) fn apply(
    bytes: &mut [u8],
    base: usize,
    (kind, offset): (Reloc, u32),
    target: usize,
) -> Result<(), Misfit> {
    let rest = bytes.get_mut(offset as usize..).ok_or(Misfit::OutsideObject)?;
    if kind == Reloc::Abs8 {
        *rest.first_chunk_mut().ok_or(Misfit::OutsideObject)? = target.to_le_bytes();
        return Ok(());
    }
    let field = rest.first_chunk_mut().ok_or(Misfit::OutsideObject)?;
    let (old, place) = (u32::from_le_bytes(*field), base + offset as usize);
    let signed = |distance: usize, shift: u32, bits: u32| {
        let steps = distance as isize >> shift;
        let fits = (-1 << (bits - 1)..1 << (bits - 1)).contains(&steps);
        fits.then_some(steps as u32 & (u32::MAX >> (32 - bits))).ok_or(Misfit::OutOfReach)
    };
    let new = match kind {
        Reloc::Abs4 => u32::try_from(target).map_err(|_| Misfit::OutOfReach)?,
        Reloc::X86PCRel4 | Reloc::X86CallPCRel4 => signed(target.wrapping_sub(place), 0, 32)?,
        Reloc::Arm64Call => old | signed(target.wrapping_sub(place), 2, 26)?,
        Reloc::Aarch64AdrPrelPgHi21 => {
            let pages = signed((target & !0xfff).wrapping_sub(place & !0xfff), 12, 21)?;
            old | (pages & 3) << 29 | (pages >> 2) << 5
        }
        Reloc::Aarch64AddAbsLo12Nc => old | (target as u32 & 0xfff) << 10,
        _ => return Err(Misfit::Unsupported),
    };
    *field = new.to_le_bytes();
    Ok(())
}
