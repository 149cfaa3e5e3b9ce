//! What listeners want to hear.

use super::kinds::EventKind;
use super::remote::Value;
use crate::NameForm;
use isojit_protocol::detail;

/// What a listener wants to hear. The less it is, the less crosses the boundary: an event that
/// nobody wants is not sent, and the compiler does not wait in one whose details nobody wants.
///
/// The default is every event but [`EventKind::Phase`], with details. Events added in later
/// versions will not be in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest {
    events: u32,
    /// It may ask for any detail, so the compiler waits.
    pub(crate) is_lazy: bool,
    /// The set of those that are sent unasked.
    pub(crate) eager: u32,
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
        let none = Self { events: 0, is_lazy: true, eager: 0, expansions: false };
        events.iter().fold(none, |interest, &event| interest.with(event))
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
        (self.is_lazy, self.eager) = (false, 0);
        self
    }

    /// Has node types in `form`, and infopoints, sent with each event that has them. The compiler then
    /// works them out every time, but does not wait. It is for a listener that always asks for them.
    ///
    /// Asking for the other form is an error, unless this is called for that too. The suppliers run before
    /// the success is reported, so one that crashes fails the task.
    #[must_use]
    pub fn eager_details(mut self, form: NameForm) -> Self {
        self.is_lazy = false;
        self.eager |= Value::NodeTypes(form).detail() | detail::INFOPOINTS;
        self
    }

    /// Has the expansion tree collected, for the success or the failure.
    #[must_use]
    pub fn expansions(mut self) -> Self {
        self.expansions = true;
        self
    }

    /// The set of details that its listener may ask for.
    #[inline]
    pub(crate) fn details(self) -> u32 {
        if self.is_lazy { detail::ALL } else { self.eager }
    }

    #[inline]
    pub(crate) fn covers(self, event: EventKind) -> bool {
        self.events >> event as u32 & 1 != 0
    }
}
