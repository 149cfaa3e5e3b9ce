//! Internal to [isojit](https://docs.rs/isojit): **not a public API**, and it changes without notice.
//!
//! This crate moves bytes between two processes and starts, watches and ends the second one. It
//! knows nothing of compilers. It holds isojit's system calls, so a port starts here.
//!
//! Shared memory is only ever seen as atomics. Sizes and cursors live in private memory, and a
//! message is copied out before anyone looks at it, so a peer that scribbles can make the other
//! side read nonsense but cannot make it fault, loop or allocate.

#[cfg(not(target_os = "linux"))]
compile_error!("isojit needs Linux 5.4 or later");

pub mod ring;
pub mod sleep;

#[cfg(loom)]
use loom::sync::atomic;
#[cfg(not(loom))]
use std::sync::atomic;

// loom's atomics cannot live in a mapping, so its build has the two algorithms above only.
#[cfg(not(loom))]
mod baton;
#[cfg(not(loom))]
mod client;
#[cfg(not(loom))]
mod endpoint;
#[cfg(not(loom))]
pub mod fork;
#[cfg(not(loom))]
mod isolate;
#[cfg(not(loom))]
mod offers;
#[cfg(not(loom))]
pub mod os;
#[cfg(not(loom))]
mod poller;
#[cfg(not(loom))]
pub mod process;
#[cfg(not(loom))]
mod region;
#[cfg(not(loom))]
pub mod sealed;
#[cfg(not(loom))]
pub mod signals;
#[cfg(not(loom))]
mod socket;
#[cfg(not(loom))]
mod spin;

#[cfg(not(loom))]
pub use {
    client::{ClientEnd, Control},
    endpoint::{ChannelError, Endpoint, Options, Side, Wake},
    isolate::IsolateEnd,
    offers::{SLOT_BYTES, SLOTS},
    poller::{Bell, Poller, PollerGroup, wait_readable},
    sleep::Sleep,
    socket::Socket,
};
