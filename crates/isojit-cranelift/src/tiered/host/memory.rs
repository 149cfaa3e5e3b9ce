//! Memory for code and data: one reservation of address space, so that all of it is within a near
//! call.
//!
//! No page is ever writable and executable at once, so code is only written to pages that are wholly
//! unused. Pages with the same access lie in a few long stretches and keep that access when they are
//! freed, which lets the kernel count each stretch as one mapping.

use super::invalid;
use isojit::{Error, ErrorKind};
use range_alloc::RangeAllocator;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};
use std::ffi::c_void;
use std::ops::Range;
use wasmtime_jit_icache_coherence::{clear_cache, pipeline_flush_mt};

const DEFAULT_BYTES: usize = 1 << 30;
/// The reach of a near call on x86-64.
const MOST_BYTES: usize = 2 << 30;
/// Under a limit on address space, the default is this part of what is left.
const SHARE_OF_LIMIT: usize = 16;
const SHORTEST_STRETCH: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Execute,
    Read,
    Write,
}

/// Bytes that are in use until [`Memory::release`] gets them back.
pub(super) struct Block {
    pub address: usize,
    pub size: usize,
    access: Access,
}

/// The pages that have one kind of access.
struct Pool {
    free: RangeAllocator<usize>,
    total: usize,
}

/// Dropping it unmaps everything.
pub(super) struct Memory {
    start: usize,
    pages: usize,
    pools: [Pool; 3],
    /// How many blocks touch each page that a pool has taken.
    uses: Vec<u32>,
    /// `PROT_BTI`, if branch targets are checked.
    branch_protection: MprotectFlags,
}

fn pointer(address: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address)
}

fn refused(doing: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {doing}: {cause}"))
}

fn default_bytes() -> usize {
    let Some(limit) = getrlimit(Resource::As).current else { return DEFAULT_BYTES };
    // Without `/proc`, the share of the whole limit is the best guess.
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let used: usize = statm.split(' ').next().and_then(|pages| pages.parse().ok()).unwrap_or(0);
    let left = (limit as usize).saturating_sub(used * page_size());
    (left / SHARE_OF_LIMIT).clamp(4 * SHORTEST_STRETCH * page_size(), DEFAULT_BYTES)
}

impl Memory {
    pub fn reserve(bytes: Option<usize>, checks_branch_targets: bool) -> Result<Self, Error> {
        let bytes = bytes.unwrap_or_else(default_bytes);
        if !(1..=MOST_BYTES).contains(&bytes) {
            return Err(invalid(format!(
                "a JIT's address space is up to 2 GiB, not {bytes} bytes"
            )));
        }
        let pages = bytes.div_ceil(page_size());
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: a new mapping at an address of the kernel's choice replaces nothing.
        let start = unsafe {
            mm::mmap_anonymous(pointer(0), pages * page_size(), ProtFlags::empty(), flags)
        }
        .map_err(|cause| refused(&format!("reserve {bytes} bytes for code"), cause))?;
        keep_in_core_dumps(start.expose_provenance(), pages, false);
        let pools = [(); 3].map(|()| {
            let mut free = RangeAllocator::new(0..pages);
            free.allocate_range(pages).expect("all of it is free");
            Pool { free, total: 0 }
        });
        let branch_protection =
            MprotectFlags::from_bits_retain(if checks_branch_targets { 0x10 } else { 0 });
        let start = start.expose_provenance();
        Ok(Self { start, pages, pools, uses: Vec::new(), branch_protection })
    }

    /// A block for each size and alignment, on pages that nothing else uses. They are all zeros.
    pub fn allocate(
        &mut self,
        access: Access,
        shapes: impl IntoIterator<Item = (usize, usize)>,
    ) -> Result<Vec<Block>, Error> {
        let (mut blocks, mut end) = (Vec::new(), 0usize);
        for (size, alignment) in shapes {
            // Nothing larger fits, and the sum must not overflow.
            let (address, size) = (end.next_multiple_of(alignment), size.clamp(1, 2 * MOST_BYTES));
            blocks.push(Block { address, size, access });
            end = address + size;
        }
        if !blocks.is_empty() {
            let first = self.take_pages(access, end.div_ceil(page_size()))?;
            for block in &mut blocks {
                block.address += self.address_of(first);
                self.pages_of(block).for_each(|page| self.uses[page] += 1);
            }
        }
        Ok(blocks)
    }

    fn take_pages(&mut self, access: Access, count: usize) -> Result<usize, Error> {
        let pool = &mut self.pools[access as usize];
        if let Ok(run) = pool.free.allocate_range(count) {
            return Ok(run.start);
        }
        let taken = self.uses.len();
        if count > self.pages - taken {
            let bytes = self.pages * page_size();
            let message = format!("the JIT's address space of {bytes} bytes is full");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        // Each stretch is a quarter of those before it, so there are few of them.
        let generous = SHORTEST_STRETCH.max(pool.total / 4).min((self.pages - taken) / 4);
        let length = count.max(generous);
        pool.total += length;
        pool.free.free_range(taken..taken + length);
        self.uses.resize(taken + length, 0);
        keep_in_core_dumps(self.start + taken * page_size(), length, true);
        Ok(pool.free.allocate_range(count).expect("the new stretch is long enough").start)
    }

    fn address_of(&self, page: usize) -> usize {
        self.start + page * page_size()
    }

    fn pages_of(&self, block: &Block) -> Range<usize> {
        let offset = block.address - self.start;
        offset / page_size()..(offset + block.size).div_ceil(page_size())
    }

    /// Fills the blocks of one [`allocate`](Self::allocate), and gives them their access.
    pub fn fill<'a>(
        &mut self,
        blocks: &[Block],
        contents: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<(), Error> {
        let (Some(first), Some(last)) = (blocks.first(), blocks.last()) else { return Ok(()) };
        let (start, length) = (pointer(first.address), last.address + last.size - first.address);
        let protect = |flags, doing| {
            // SAFETY: these pages are ours, and hold only blocks that nobody has been told of.
            unsafe { mm::mprotect(start, length, MprotectFlags::READ | flags) }
                .map_err(|cause| refused(doing, cause))
        };
        protect(MprotectFlags::WRITE, "make memory writable")?;
        for (block, bytes) in blocks.iter().zip(contents) {
            assert!(bytes.len() <= block.size);
            // SAFETY: the block is writable and has room, and `bytes` is not in this mapping.
            unsafe { pointer(block.address).copy_from(bytes.as_ptr().cast(), bytes.len()) };
        }
        match first.access {
            Access::Write => Ok(()),
            Access::Read => protect(MprotectFlags::empty(), "make memory read-only"),
            Access::Execute => {
                // SAFETY: the range is mapped.
                unsafe { clear_cache(start, length) }
                    .map_err(|cause| refused("clear the instruction cache", cause))?;
                protect(MprotectFlags::EXEC | self.branch_protection, "make memory executable")?;
                pipeline_flush_mt().map_err(|cause| refused("flush other cores' pipelines", cause))
            }
        }
    }

    /// # Safety
    /// Nothing may run or read the block any more.
    pub unsafe fn release(&mut self, block: Block) {
        let mut pages = self.pages_of(&block);
        pages.clone().for_each(|page| self.uses[page] -= 1);
        // Only the first and the last page can be shared with another block.
        pages.start += usize::from(self.uses[pages.start] > 0);
        pages.end -= usize::from(self.uses[pages.end - 1] > 0);
        if pages.is_empty() {
            return;
        }
        let (start, length) = (pointer(self.address_of(pages.start)), pages.len() * page_size());
        // SAFETY: no block is left on these pages.
        let emptied = unsafe { mm::madvise(start, length, Advice::LinuxDontNeed) }.is_ok();
        // Locked pages cannot be emptied. Code overwrites them, but data may count on zeros.
        if emptied || block.access == Access::Execute {
            self.pools[block.access as usize].free.free_range(pages);
        }
    }

    /// Gives back the address space that no pool has taken.
    pub fn trim(&mut self) {
        self.unmap_from(self.uses.len());
    }

    /// # Safety
    /// Nothing may run or read any block any more.
    pub unsafe fn unmap_all(&mut self) {
        self.unmap_from(0);
    }

    fn unmap_from(&mut self, page: usize) {
        let length = (self.pages - page) * page_size();
        // SAFETY: the range is ours, and the callers know that it is unused.
        if length > 0 && unsafe { mm::munmap(pointer(self.address_of(page)), length) }.is_ok() {
            self.pages = page;
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: a JIT whose code may still run never drops its memory.
        unsafe { self.unmap_all() };
    }
}

/// A core dump should have the pages in use, and not the rest of the reservation.
fn keep_in_core_dumps(address: usize, pages: usize, keep: bool) {
    let advice = if keep { mm::Advice::LinuxDoDump } else { mm::Advice::LinuxDontDump };
    // SAFETY: the advice changes no byte. If it fails, only a dump's size differs.
    let _ = unsafe { mm::madvise(pointer(address), pages * page_size(), advice) };
}
