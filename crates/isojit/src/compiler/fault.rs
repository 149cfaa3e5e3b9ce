//! Misbehaving on request.

use super::CompileError;
use crate::Fault;

const CHUNK: usize = 1 << 20;

#[cold]
pub(super) fn commit(fault: Fault, memory_limit: u64) -> CompileError {
    let mut allocated = Vec::new();
    match fault {
        Fault::Bailout => return CompileError::bailout("injected bailout"),
        Fault::PermanentBailout => return CompileError::permanent_bailout("injected bailout"),
        Fault::Panic => panic!("injected panic"),
        Fault::Segv => isojit_channel::linux::process::segfault(),
        Fault::Abort => std::process::abort(),
        Fault::Exit => std::process::exit(1),
        Fault::Hang => {}
        // Just past the limit, so that a late supervisor does not cost the machine its memory.
        Fault::Oom => allocated.resize_with(memory_limit as usize / CHUNK + 1, || vec![1u8; CHUNK]),
    }
    loop {
        std::hint::black_box(&allocated);
        std::thread::park();
    }
}
