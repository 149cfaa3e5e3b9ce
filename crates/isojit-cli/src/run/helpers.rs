//! What CLIF programs can call besides each other: the C library, and the two helpers that
//! Cranelift's test files expect of their host.

use isojit_cranelift::codegen::{CompiledCode, FinalizedMachExceptionHandler};
use std::cell::RefCell;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

/// Libcalls such as `ceilf` are looked up by name, and this program may not link libm itself.
pub fn load_libm() {
    // SAFETY: loading the system's libm has no effect but its symbols.
    unsafe { libc::dlopen(c"libm.so.6".as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
}

pub fn address_of(name: &str) -> Option<*const u8> {
    let address = match name {
        #[cfg(target_arch = "x86_64")]
        "__cranelift_x86_pshufb" => x86::shuffle_bytes as *const u8,
        "__cranelift_throw" => throw as *const u8,
        // SAFETY: it only looks up a terminated name.
        _ => unsafe {
            libc::dlsym(libc::RTLD_DEFAULT, CString::new(name).ok()?.as_ptr()) as *const u8
        },
    };
    (!address.is_null()).then_some(address)
}

/// Where an exception lands if it passes a call that returns to `return_address`.
#[derive(Clone)]
struct Handler {
    return_address: usize,
    /// `None` catches everything.
    tag: Option<u32>,
    landing: usize,
    /// From the stack pointer up to the frame pointer.
    frame_bytes: usize,
}

/// A program's handlers. Tier 2 adds to them from another thread.
#[derive(Clone, Default)]
pub struct Handlers(Arc<Mutex<Vec<Handler>>>);

thread_local! {
    static HANDLERS: RefCell<Handlers> = RefCell::default();
}

impl Handlers {
    pub fn add(&self, code: &CompiledCode, start: *const u8) {
        self.0.lock().expect("nothing panics under the lock").extend(handlers_of(code, start));
    }
}

fn handlers_of(code: &CompiledCode, start: *const u8) -> impl Iterator<Item = Handler> {
    let at = move |offset: u32| start.addr() + offset as usize;
    code.buffer.call_sites().flat_map(move |site| {
        site.exception_handlers.iter().filter_map(move |handler| {
            let (tag, landing) = match *handler {
                FinalizedMachExceptionHandler::Tag(tag, landing) => (Some(tag.as_u32()), landing),
                FinalizedMachExceptionHandler::Default(landing) => (None, landing),
                FinalizedMachExceptionHandler::Context(_) => return None,
            };
            let frame_bytes = site.frame_offset? as usize;
            Some(Handler {
                return_address: at(site.ret_addr),
                tag,
                landing: at(landing),
                frame_bytes,
            })
        })
    })
}

pub fn with_handlers<T>(handlers: &Handlers, call: impl FnOnce() -> T) -> T {
    HANDLERS.set(handlers.clone());
    call()
}

/// Walks the frame pointers from `frame` up to `entry_frame`, and resumes at the first handler.
unsafe extern "C" fn throw(
    entry_frame: usize,
    mut frame: *const [usize; 2],
    _: usize,
    tag: u32,
    first: usize,
    second: usize,
) {
    while !frame.is_null() && frame.addr() != entry_frame {
        // SAFETY: a frame starts with its caller's frame pointer and the return address. If the
        // program passed no frame, this is a trap of its own making.
        let [caller_frame, return_address] = unsafe { frame.read() };
        let catches = |handler: &&Handler| {
            handler.return_address == return_address
                && handler.tag.is_none_or(|caught| caught == tag)
        };
        if let Some(handler) =
            HANDLERS.with_borrow(|handlers| handlers.0.lock().ok()?.iter().find(catches).cloned())
        {
            let stack = caller_frame - handler.frame_bytes;
            // SAFETY: a landing pad expects only its frame and the two payloads, and the frames
            // that are skipped own nothing.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                std::arch::asm!("mov rsp, rdi", "mov rbp, rsi", "jmp rcx", in("rdi") stack, in("rsi") caller_frame,
                    in("rcx") handler.landing, in("rax") first, in("rdx") second, options(noreturn));
                #[cfg(target_arch = "aarch64")]
                std::arch::asm!("mov sp, x2", "mov fp, x3", "br x4", in("x2") stack, in("x3") caller_frame,
                    in("x4") handler.landing, in("x0") first, in("x1") second, options(noreturn));
            }
        }
        frame = caller_frame as *const [usize; 2];
    }
    // SAFETY: an uncaught exception is a trap, which the guest's handler turns into a failed line.
    unsafe { libc::raise(libc::SIGILL) };
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::__m128i;
    use std::mem::transmute;

    /// `pshufb`, for targets without SSSE3.
    #[allow(
        improper_ctypes_definitions,
        reason = "the C convention passes it in a vector register"
    )]
    pub extern "C" fn shuffle_bytes(table: __m128i, picks: __m128i) -> __m128i {
        // SAFETY: both types are any 16 bytes, here and below.
        let [table, picks] = unsafe { transmute::<[__m128i; 2], [[u8; 16]; 2]>([table, picks]) };
        let picked = picks.map(|pick| if pick < 0x80 { table[usize::from(pick % 16)] } else { 0 });
        // SAFETY: as above.
        unsafe { transmute::<[u8; 16], __m128i>(picked) }
    }
}
