//! The program and its libraries, and the names of the functions in them.

use object::elf::{FileHeader64, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, Sym};
use object::{NativeEndian, pod};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{MapFlags, ProtFlags};
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

/// What is known of an address.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// The path of its file, which is empty for the program, and the address that it has in that file.
    pub module: Option<(&'static [u8], usize)>,
    pub symbol: Option<&'static CStr>,
}

struct Module {
    path: &'static CStr,
    /// What loading has added to its addresses.
    bias: usize,
    segments: &'static [libc::Elf64_Phdr],
}

/// By their bias.
static MAPPED: OnceLock<Vec<(usize, &'static [u8])>> = OnceLock::new();

/// Maps every module's file, for when none can be opened any more. Nothing is read until a crash.
pub fn map_all() {
    let mut files = Vec::new();
    each_module(&mut |module| files.extend(module.map().map(|file| (module.bias, file))));
    MAPPED.get_or_init(|| files);
}

fn each_module(mut visit: &mut dyn FnMut(Module)) {
    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: the loader describes a module that is loaded, and `data` is `visit`. What is kept of it
        // is used within one backtrace.
        unsafe {
            let info = &*info;
            (*data.cast::<&mut dyn FnMut(Module)>())(Module {
                path: CStr::from_ptr(info.dlpi_name),
                bias: info.dlpi_addr as usize,
                segments: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            });
        }
        0
    }
    // SAFETY: `call` gets the data that it expects.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

impl Module {
    fn contains(&self, address: usize) -> bool {
        let own = address.wrapping_sub(self.bias) as u64;
        let has = |it: &libc::Elf64_Phdr| own.wrapping_sub(it.p_vaddr) < it.p_memsz;
        self.segments.iter().any(|segment| segment.p_type == libc::PT_LOAD && has(segment))
    }

    fn map(&self) -> Option<&'static [u8]> {
        let path = if self.path.is_empty() { c"/proc/self/exe" } else { self.path };
        let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let length = rustix::fs::fstat(&file).ok()?.st_size as usize;
        // SAFETY: the mapping is new and never unmapped. Whoever changes the file changes the running code too.
        unsafe {
            let (access, kind) = (ProtFlags::READ, MapFlags::PRIVATE);
            let start = rustix::mm::mmap(std::ptr::null_mut(), length, access, kind, file, 0);
            Some(std::slice::from_raw_parts(start.ok()?.cast(), length))
        }
    }

    /// `wanted` has addresses in the file, in order, each with its index in `places`.
    fn name(&self, wanted: &[(u64, usize)], places: &mut [Place]) -> Option<()> {
        let mapped = MAPPED.get().and_then(|all| all.iter().find(|it| it.0 == self.bias));
        let (file, endian) = (mapped.map(|it| it.1).or_else(|| self.map())?, NativeEndian);
        let header = FileHeader64::<NativeEndian>::parse(file).ok()?;
        // SAFETY: a segment's header is plain numbers, without padding.
        let loaded: &[u8] = unsafe { self.segments.align_to().1 };
        // An upgrade may have replaced the file, whose names would then be wrong.
        if pod::bytes_of_slice(header.program_headers(endian, file).ok()?) != loaded {
            return None;
        }
        let sections = header.sections(endian, file).ok()?;
        let tables = [SHT_SYMTAB, SHT_DYNSYM].map(|kind| sections.symbols(endian, file, kind));
        let table = tables.into_iter().flatten().find(|table| !table.is_empty())?;
        let strings = sections.section(table.string_section()).ok()?;
        let strings = file.get(strings.sh_offset.get(endian) as usize..)?;
        let (lowest, highest) = (wanted.first()?.0, wanted.last()?.0);
        for symbol in table.symbols() {
            let start = symbol.st_value(endian);
            let end = start.wrapping_add(symbol.st_size(endian));
            if start > highest || end <= lowest || symbol.st_type() != STT_FUNC {
                continue;
            }
            let from = wanted.partition_point(|it| it.0 < start);
            for &(_, index) in wanted[from..].iter().take_while(|it| it.0 < end) {
                let name = strings.get(symbol.st_name(endian) as usize..)?;
                places[index].symbol = CStr::from_bytes_until_nul(name).ok();
            }
        }
        Some(())
    }
}

/// Fills in the place of each address. It reads each table of symbols once, and allocates nothing.
pub fn locate<const N: usize>(addresses: &[usize], places: &mut [Place; N]) {
    each_module(&mut |module| {
        let (mut wanted, mut count) = ([(0, 0); N], 0);
        for (index, &address) in addresses.iter().enumerate().filter(|it| module.contains(*it.1)) {
            let own = address.wrapping_sub(module.bias);
            places[index].module = Some((module.path.to_bytes(), own));
            (wanted[count], count) = ((own as u64, index), count + 1);
        }
        if count > 0 {
            wanted[..count].sort_unstable();
            module.name(&wanted[..count], places);
        }
    });
}
