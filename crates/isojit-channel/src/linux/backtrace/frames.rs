//! Walking the stack of the thread that a signal has interrupted.
//!
//! What it finds is static, so that it outlasts a fault of the unwinder. One thread uses it, so all is relaxed.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The innermost so many are kept.
pub const MOST_FRAMES: usize = 100;

static FRAMES: [AtomicUsize; MOST_FRAMES] = [const { AtomicUsize::new(0) }; MOST_FRAMES];
static COUNT: AtomicUsize = AtomicUsize::new(0);

type Visit = extern "C" fn(*mut c_void, *mut c_void) -> c_int;

// The unwinder that Rust's panics and C++'s exceptions use.
unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, data: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, was_interrupted: *mut c_int) -> usize;
}

/// Records the frames from the interrupted one outwards.
pub fn walk() {
    const GO_ON: c_int = 0;
    const STOP: c_int = 5;
    extern "C" fn visit(context: *mut c_void, _: *mut c_void) -> c_int {
        let (mut was_interrupted, count) = (0, COUNT.load(Relaxed));
        // SAFETY: the context is the unwinder's, and lasts for this call.
        let address = unsafe { _Unwind_GetIPInfo(context, &mut was_interrupted) };
        // The first frames are the handler's.
        if address != 0 && (count > 0 || was_interrupted != 0) {
            // A return address may be in the next function already.
            FRAMES[count].store(address - usize::from(was_interrupted == 0), Relaxed);
            COUNT.store(count + 1, Relaxed);
        }
        if COUNT.load(Relaxed) < MOST_FRAMES { GO_ON } else { STOP }
    }
    COUNT.store(0, Relaxed);
    // SAFETY: `visit` has the type that it calls, and ignores the data.
    unsafe { _Unwind_Backtrace(visit, std::ptr::null_mut()) };
}

/// An address inside each frame's instruction, and how many there are.
pub fn recorded() -> ([usize; MOST_FRAMES], usize) {
    (FRAMES.each_ref().map(|frame| frame.load(Relaxed)), COUNT.load(Relaxed))
}

/// If the thread has called `fault`, where there is no code, makes it look as if it were still in its
/// caller: no unwinder gets out of such a frame.
///
/// # Safety
/// It runs in the handler of a fault, which puts `registers` back before it returns.
pub unsafe fn undo_wild_call(registers: &mut libc::mcontext_t, fault: usize) {
    #[cfg(target_arch = "x86_64")]
    if registers.gregs[libc::REG_RIP as usize] as usize == fault {
        let top = &mut registers.gregs[libc::REG_RSP as usize];
        // SAFETY: a call has left its return address there. After a wild jump, at worst this faults too.
        let caller = unsafe { (*top as *const i64).read_volatile() };
        *top += 8;
        registers.gregs[libc::REG_RIP as usize] = caller.wrapping_sub(1);
    }
    #[cfg(target_arch = "aarch64")]
    if registers.pc as usize == fault {
        registers.pc = registers.regs[30].wrapping_sub(4);
    }
}
