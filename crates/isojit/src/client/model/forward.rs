//! A task that a worker runs for a host on another machine. Its client supervises the isolate and keeps the
//! cache, and passes the attempt's messages on instead of making events of them.

use isojit_cache::Query;
use isojit_protocol::Offer;
use std::sync::Arc;

/// A message for the host. Its stamp has the worker's time.
#[derive(Clone, Copy, Default)]
pub struct Frame<'a> {
    /// One of the protocol's `up` tags.
    pub tag: u8,
    /// Its record and loose bytes.
    pub message: &'a [u8],
    /// The bytes of the file that a success names.
    pub file: Option<&'a [u8]>,
    /// The compiler's last phase, if it waits for a reply or has died.
    pub phase: Option<&'a str>,
}

/// The way to the host. Dispatch calls it as it would the host's callbacks, and it may block.
pub trait Forward: Send + Sync {
    /// `STARTED` may come twice, if the cache was asked in vain.
    fn send(&self, frame: Frame<'_>);

    /// The tag and the bytes of the host's reply, or `None` if the host has gone.
    fn reply(&self) -> Option<(u8, Vec<u8>)>;

    /// The first of the cache's entries whose queries the host answers as they were answered then.
    fn choose(&self, entries: &[Vec<Query>]) -> Option<usize>;
}

pub(crate) struct Forwarding {
    /// The host's, whose id, attempt, wishes and fault the compiler gets.
    pub offer: Offer,
    pub to: Arc<dyn Forward>,
}
