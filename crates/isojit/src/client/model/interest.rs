//! What listeners want to hear.

use super::kinds::EventKind;

/// What a listener wants to hear. The less it is, the less crosses the boundary: an event that
/// nobody wants is not sent, and the compiler does not wait in one whose details nobody wants.
///
/// The default is every event but [`EventKind::Phase`], with details. Events added in later
/// versions will not be in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest {
    events: u32,
    pub(crate) details: bool,
    pub(crate) expansions: bool,
}

impl Default for Interest {
    fn default() -> Self {
        use EventKind::*;
        Self::only(&[Queued, Started, Dequeued, TierFinished, Success, Failure, Retry])
    }
}

impl Interest {
    /// Just these events, with details.
    pub fn only(events: &[EventKind]) -> Self {
        events
            .iter()
            .fold(Self { events: 0, details: true, expansions: false }, |interest, &event| {
                interest.with(event)
            })
    }

    /// Adds an event.
    #[must_use]
    pub fn with(mut self, event: EventKind) -> Self {
        self.events |= 1 << event as u32;
        self
    }

    /// Gives up node types and infopoints. A failure's trace can still be asked for.
    #[must_use]
    pub fn counts_only(mut self) -> Self {
        self.details = false;
        self
    }

    /// Has the expansion tree collected, for the success or the failure.
    #[must_use]
    pub fn expansions(mut self) -> Self {
        self.expansions = true;
        self
    }

    #[inline]
    pub(crate) fn covers(self, event: EventKind) -> bool {
        self.events >> event as u32 & 1 != 0
    }
}
