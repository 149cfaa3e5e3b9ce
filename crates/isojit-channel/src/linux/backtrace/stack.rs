//! Stacks for a handler whose thread has used up its own.

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};
use std::arch::naked_asm;
use std::io;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

/// Only the kernel's frame and the handler's own go there.
const SIGNAL_STACK: usize = 64 << 10;
/// The C++ demangler takes about a hundred bytes for each byte of a name.
const WORK_STACK: usize = 512 << 10;

static WORK_TOP: AtomicPtr<u8> = AtomicPtr::new(null_mut());

/// Maps both stacks for good, above a guard page. They take no memory until they are used.
pub fn prepare() -> io::Result<()> {
    let (guard, flags) = (rustix::param::page_size(), MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: the mapping is new and never unmapped, and each pointer is inside it or at its end.
    unsafe {
        let length = guard + WORK_STACK + SIGNAL_STACK;
        let start = mmap_anonymous(null_mut(), length, ProtFlags::READ | ProtFlags::WRITE, flags)?;
        mprotect(start, guard, MprotectFlags::empty())?;
        let top = start.byte_add(guard + WORK_STACK);
        // Relaxed: the system call that installs the handlers comes after it.
        WORK_TOP.store(top.cast(), Ordering::Relaxed);
        let mut own: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut own);
        if own.ss_flags & libc::SS_DISABLE != 0 {
            let stack = libc::stack_t { ss_sp: top, ss_flags: 0, ss_size: SIGNAL_STACK };
            libc::sigaltstack(&stack, null_mut());
        }
    }
    Ok(())
}

/// Runs `work` on the large stack. Rust gives its threads a signal stack of a few KiB, which is too little.
///
/// # Safety
/// [`prepare`] has succeeded, and whatever was running on that stack is never resumed.
pub unsafe fn with_room(work: extern "C" fn()) {
    // SAFETY: the caller's contract. Relaxed: as in `prepare`.
    unsafe { call_on(work, WORK_TOP.load(Ordering::Relaxed)) }
}

// SAFETY: it keeps the C calling convention, and `top` is aligned to a page. The directives let an unwinder
// find its way back to the first stack.
#[unsafe(naked)]
unsafe extern "C" fn call_on(work: extern "C" fn(), top: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        "mov rbp, rsp",
        ".cfi_def_cfa rbp, 16",
        ".cfi_offset rbp, -16",
        "mov rsp, rsi",
        "call rdi",
        "leave",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov sp, x1",
        "blr x0",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        "ret",
        ".cfi_endproc",
    );
}
