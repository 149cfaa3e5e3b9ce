//! Calling code that may trap, and learning where it did.

use std::cell::Cell;
use std::mem::zeroed;
use std::ptr::null_mut;

pub type Entry = extern "C" fn(*mut u64, u64, u64) -> u64;

thread_local! {
    static CALL: Cell<Option<(Entry, *mut u64, u64)>> = const { Cell::new(None) };
    static OUTCOME: Cell<Result<u64, usize>> = const { Cell::new(Ok(0)) };
    static RESUME: Cell<*const libc::ucontext_t> = const { Cell::new(std::ptr::null()) };
}

pub struct Stack(Vec<u8>);

impl Stack {
    pub fn new() -> Self {
        // SAFETY: the handler only switches contexts.
        unsafe {
            let (sa_sigaction, sa_flags) = (on_trap as *const () as usize, libc::SA_SIGINFO);
            for signal in [libc::SIGILL, libc::SIGFPE, libc::SIGSEGV] {
                libc::sigaction(
                    signal,
                    &libc::sigaction { sa_sigaction, sa_flags, ..zeroed() },
                    null_mut(),
                );
            }
        }
        Self(vec![0; 1 << 20])
    }

    /// Gives the result, or the address of the trap.
    pub fn call(&mut self, entry: Entry, cells: *mut u64, value: u64) -> Result<u64, usize> {
        CALL.set(Some((entry, cells, value)));
        // SAFETY: both contexts stay in place until `swapcontext` returns, and the frames that a trap
        // leaves own nothing.
        unsafe {
            let (mut resume, mut guest): (libc::ucontext_t, libc::ucontext_t) =
                (zeroed(), zeroed());
            let resume = &raw mut resume;
            libc::getcontext(&mut guest);
            (guest.uc_stack.ss_sp, guest.uc_stack.ss_size) =
                (self.0.as_mut_ptr().cast(), self.0.len());
            guest.uc_link = resume;
            libc::makecontext(&mut guest, enter, 0);
            RESUME.set(resume);
            libc::swapcontext(resume, &guest);
        }
        CALL.set(None);
        OUTCOME.get()
    }
}

extern "C" fn enter() {
    let (entry, cells, value) = CALL.get().unwrap();
    OUTCOME.set(Ok(entry(cells, value, 2)));
}

extern "C" fn on_trap(_: i32, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
    if CALL.get().is_none() {
        std::process::abort();
    }
    #[cfg(target_arch = "x86_64")]
    OUTCOME.set(Err(context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize));
    #[cfg(target_arch = "aarch64")]
    OUTCOME.set(Err(context.uc_mcontext.pc as usize));
    // SAFETY: `call` saved it on this thread, and is still waiting in it.
    unsafe { libc::setcontext(RESUME.get()) };
}
