//! The numbers of handles, which are the only names for objects that cross the boundary.
//!
//! The top byte is the kind. The rest is a serial number times an odd constant, which keeps
//! handles unique while a small or nearby integer names nothing. A table holds whole handles, so a
//! stale or foreign one is simply absent.

const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

/// What a handle names.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum HandleKind {
    Context = 0xc1,
    Object = 0xc2,
    Graph = 0xd1,
    Result = 0xd2,
    Trace = 0xd3,
}

impl HandleKind {
    /// The handle of this kind with that serial number.
    #[inline]
    pub fn numbered(self, serial: u64) -> u64 {
        (self as u64) << 56 | serial.wrapping_mul(SCATTER) & (u64::MAX >> 8)
    }

    /// A compiler's handle. Isolates do not know each other's, so it is derived from the offer that began
    /// the attempt, which is unique in the owner's process, and from the event's place in it.
    #[inline]
    pub fn derived(self, offer: u64, event: u64) -> u64 {
        self.numbered(offer.wrapping_mul(SCATTER).rotate_left(29).wrapping_add(event))
    }
}
