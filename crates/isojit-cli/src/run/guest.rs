//! Running users' code on a stack of its own, so that a trap fails one line and not the program.

use super::trampoline::Trampoline;
use std::cell::Cell;
use std::io;
use std::mem::zeroed;
use std::ptr::null_mut;

const STACK_BYTES: usize = 64 << 20;
/// Wide, since Cranelift probes no stack by default.
const GUARD_BYTES: usize = 16 << 20;
const TRAPS: [(i32, &str); 5] = [
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGTRAP, "SIGTRAP"),
];

#[derive(Clone, Copy)]
struct Call {
    trampoline: Trampoline,
    callee: *const u8,
    slots: *mut u128,
    host: *const libc::ucontext_t,
}

thread_local! {
    static CALL: Cell<Option<Call>> = const { Cell::new(None) };
    static TRAP: Cell<i32> = const { Cell::new(0) };
}

/// The stack, which lasts as long as the program.
pub struct Guest(*mut libc::c_void);

impl Guest {
    pub fn new() -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the mapping is new, and only its upper part is made accessible. The handler is
        // async-signal-safe, and runs on the signal stack that Rust gives the main thread.
        unsafe {
            let start =
                libc::mmap(null_mut(), GUARD_BYTES + STACK_BYTES, libc::PROT_NONE, flags, -1, 0);
            let stack = start.wrapping_byte_add(GUARD_BYTES);
            if start == libc::MAP_FAILED
                || libc::mprotect(stack, STACK_BYTES, libc::PROT_READ | libc::PROT_WRITE) != 0
            {
                return Err(io::Error::last_os_error());
            }
            let action = libc::sigaction {
                sa_sigaction: on_trap as *const () as usize,
                sa_flags: libc::SA_ONSTACK,
                ..zeroed()
            };
            for (signal, _) in TRAPS {
                libc::sigaction(signal, &action, null_mut());
            }
            Ok(Self(stack))
        }
    }

    /// # Safety
    /// `trampoline(callee, slots)` must be a valid call.
    pub unsafe fn call(
        &mut self,
        trampoline: Trampoline,
        callee: *const u8,
        slots: *mut u128,
    ) -> Result<(), String> {
        // SAFETY: both contexts stay in place until `swapcontext` returns, which it does exactly
        // once: through `uc_link`, or through the handler. The frames left on a trap own nothing.
        unsafe {
            let (mut host, mut guest): (libc::ucontext_t, libc::ucontext_t) = (zeroed(), zeroed());
            let host = &raw mut host;
            libc::getcontext(&mut guest);
            guest.uc_stack = libc::stack_t { ss_sp: self.0, ss_flags: 0, ss_size: STACK_BYTES };
            guest.uc_link = host;
            libc::makecontext(&mut guest, enter, 0);
            CALL.set(Some(Call { trampoline, callee, slots, host }));
            libc::swapcontext(host, &guest);
        }
        CALL.set(None);
        let signal = TRAP.replace(0);
        TRAPS
            .iter()
            .find(|trap| trap.0 == signal)
            .map_or(Ok(()), |(_, name)| Err(format!("trapped with {name}")))
    }
}

extern "C" fn enter() {
    if let Some(call) = CALL.get() {
        // SAFETY: the promise of `Guest::call`'s caller.
        unsafe { (call.trampoline)(call.callee, call.slots) };
    }
}

extern "C" fn on_trap(signal: i32) {
    let Some(call) = CALL.get() else {
        // SAFETY: this is no guest's fault, so it gets its default effect.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
        return;
    };
    TRAP.set(signal);
    // SAFETY: `Guest::call` saved the context on this thread, and is still waiting in it.
    unsafe { libc::setcontext(call.host) };
}
