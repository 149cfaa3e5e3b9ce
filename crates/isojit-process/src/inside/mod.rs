//! An isolate's own half of its life: the handshake, the sandbox, leases and recycling. What it does for a
//! host is a [`Work`], which compiles or relays.

mod host;
mod leases;
mod recycling;
mod refusal;
mod serve;
mod work;

pub use host::{Greeting, Host};
pub use recycling::{Thresholds, Usage};
pub use refusal::Refusal;
pub(crate) use serve::refuse_unless_serving;
pub use serve::{serve_if_isolate, serve_thread};
pub use work::Work;
