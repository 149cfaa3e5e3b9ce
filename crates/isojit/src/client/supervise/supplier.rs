//! The seam behind which lies how a client gets isolates.

use super::stock::Stock;
use crate::client::state::State;
use isojit_channel::linux::process::Program;
use isojit_process::Elapsed;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

/// Gets a client isolates of one [`Source`](crate::client::state::Source). It runs on the supervisor's
/// thread, and must never block. The defaults keep as many started as the client wants.
pub trait Supplier: Send {
    /// Adds an isolate to the stock, or takes a step towards one.
    fn supply(&mut self, stock: &mut Stock<'_>, now: Instant) -> io::Result<()>;

    /// It could not supply, or an isolate of it did not start. It usually has the stock give up.
    fn failed(&mut self, stock: &mut Stock<'_>, cause: &str, now: Instant);

    /// What it starts, if that is a program.
    fn program(&self) -> Option<&Program> {
        None
    }

    /// Whether [`Supplier::supply`] is due. It is asked under the client's lock.
    fn is_due(&mut self, stock: &Stock<'_>, state: &mut State, now: Instant) -> bool {
        stock.lacks_isolate(state, now)
    }

    /// It is readable when there is news.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// When it must be woken, if no tick comes before.
    fn next_look(&self) -> Option<Instant> {
        None
    }

    /// Called whenever the supervisor has woken.
    fn look(&mut self, _stock: &mut Stock<'_>, _is_readable: bool, _now: Instant) {}

    /// Whether it has something to time.
    fn needs_ticks(&self, _stock: &Stock<'_>, _state: &State, _now: Instant) -> bool {
        false
    }

    fn tick(&mut self, _stock: &mut Stock<'_>, _elapsed: Elapsed, _now: Instant) {}

    /// The client has ended.
    fn close(&mut self, _stock: &mut Stock<'_>) {}
}
