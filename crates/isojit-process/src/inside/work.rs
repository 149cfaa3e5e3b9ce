//! What an isolate does for its hosts.

use super::host::{Greeting, Host};
use super::recycling::{Thresholds, Usage};
use isojit_protocol::handshake::Hello;

/// A compiler, or a relay that stands in for one.
pub trait Work {
    /// Does the last of the start, and says what has come of it.
    fn get_ready(&mut self, greeting: &Greeting) -> Hello;

    /// Works until the host has no more for it, and gives the host back. The second part is false if the
    /// isolate must then leave.
    fn run(&mut self, host: Host, usage: &mut Usage, thresholds: Thresholds) -> (Host, bool);
}
