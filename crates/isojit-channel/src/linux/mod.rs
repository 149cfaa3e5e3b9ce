//! Every system call that isojit makes, beyond what `std` wraps.

mod backtrace;
pub mod clock;
pub mod descriptor;
pub mod fork;
pub mod fork_lock;
pub mod futex;
pub mod gauge;
pub mod listener;
pub(crate) mod mapping;
pub mod memory;
pub mod named_socket;
pub mod os;
pub(crate) mod poller;
pub mod process;
pub mod reads;
pub mod sandbox;
pub mod sealed;
pub mod shared_words;
pub mod signals;
pub(crate) mod socket;
