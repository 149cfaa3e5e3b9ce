//! Internal to [isojit](https://docs.rs/isojit): **not a public API**, and it changes without notice.
//!
//! This crate moves bytes between two processes and starts, watches and ends the second one. It
//! knows nothing of compilers. All of isojit's system calls are in [`linux`], so a port starts there.
//!
//! Shared memory is only ever seen as atomics. Sizes and cursors live in private memory, and a
//! message is copied out before anyone looks at it, so a peer that scribbles can make the other
//! side read nonsense but cannot make it fault, loop or allocate.

#[cfg(not(target_os = "linux"))]
compile_error!("isojit needs Linux 5.4 or later");

pub mod offers;
pub mod ring;
pub mod shared_line;
pub mod sleep;

#[cfg(loom)]
use loom::sync::atomic;
#[cfg(not(loom))]
use std::sync::atomic;

// loom's atomics cannot live in a mapping, so its build has only the algorithms above.
#[cfg(not(loom))]
mod client;
#[cfg(not(loom))]
mod endpoint;
#[cfg(not(loom))]
mod isolate;
#[cfg(not(loom))]
mod lease;
#[cfg(not(loom))]
pub mod linux;
#[cfg(not(loom))]
mod region;
#[cfg(not(loom))]
mod relay;
#[cfg(not(loom))]
mod spin;

#[cfg(not(loom))]
pub use {
    client::{ClientEnd, Control},
    endpoint::{ChannelError, Endpoint, Options, Side, Wake},
    isolate::IsolateEnd,
    lease::{LeaseControl, Progress},
    linux::poller::{Notifier, Poller, PollerGroup, wait_readable},
    linux::socket::{Packet, Socket},
    offers::{SLOT_BYTES, SLOTS, TermWords},
    relay::SeenOffer,
    sleep::Sleep,
    spin::Awaited,
};

/// Locks a mutex whose data stays valid through a panic, as all of isojit's do.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Whether so many bytes can be had and touched just now. It is for work whose own allocations could
/// only abort.
#[cfg(not(loom))]
pub fn can_allocate(bytes: usize) -> bool {
    has_address_space(bytes) && can_touch(bytes)
}

#[cfg(not(loom))]
fn has_address_space(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let has_room = trial.try_reserve_exact(bytes).is_ok();
    // Or the optimiser would leave the allocation out, and take it to succeed.
    std::hint::black_box(&mut trial);
    has_room
}

/// Whether so many more bytes can be written without the kernel killing for memory. An allocation that
/// succeeds does not say so. Finding out reads files, so a small amount is taken to fit.
#[cfg(not(loom))]
pub fn can_touch(bytes: usize) -> bool {
    bytes < 1 << 20 || linux::memory::has_room_for(bytes as u64)
}
