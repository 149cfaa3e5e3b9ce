//! Keeping backtraces readable once no file can be opened.

use std::arch::naked_asm;
use std::backtrace::Backtrace;

/// The first backtrace opens the executable for its symbols, and keeps them for later ones.
///
/// A whole one would end in the C library. Where that has debugging information installed, reading it
/// takes 60 ms and 40 MiB, only to name the two frames outside `main`.
pub fn load() {
    extern "C" fn symbolise() {
        std::hint::black_box(Backtrace::force_capture().to_string());
    }
    call_as_outermost(symbolise);
}

/// This has no unwind information, so a backtrace ends here.
// SAFETY: it keeps the C calling convention: the stack is aligned for the call, and the return address
// is preserved. Nothing unwinds through it, since a panic in an `extern "C"` function aborts.
#[unsafe(naked)]
extern "C" fn call_as_outermost(function: extern "C" fn()) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("push rax", "call rdi", "pop rax", "ret");
    #[cfg(target_arch = "aarch64")]
    naked_asm!("stp x29, x30, [sp, -16]!", "blr x0", "ldp x29, x30, [sp], 16", "ret");
}
