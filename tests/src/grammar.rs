//! An independent judge of event histories, to which the soak links too:
//!
//! ```text
//! task    = queued (dequeued | started attempt (retry attempt)?)      retry only after a failure
//! attempt = (phase | tier_finished)* (success | failure)
//! ```

use isojit::{Compilation, Event, EventKind, Interest, Listener};
use std::collections::HashMap;
use std::sync::Mutex;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    New,
    Queued,
    Attempt(u32),
    RetryPromised,
    Ended,
}

#[derive(Default)]
struct Books {
    /// A task is forgotten when it ends, so any later event is one of a task that was never queued.
    open: HashMap<u64, State>,
    ended: u64,
    violations: Vec<String>,
}

/// A listener that holds every task to the grammar. It never makes the compiler wait.
#[derive(Default)]
pub struct Grammar(Mutex<Books>);

impl Grammar {
    /// What broke the grammar so far.
    pub fn violations(&self) -> Vec<String> {
        self.0.lock().unwrap().violations.clone()
    }

    /// The tasks that were queued and have not had their last event.
    pub fn unfinished(&self) -> usize {
        self.0.lock().unwrap().open.len()
    }

    /// The tasks that have had their last event.
    pub fn ended(&self) -> u64 {
        self.0.lock().unwrap().ended
    }
}

fn step(state: State, event: &Event<'_>, attempt: u32) -> Option<State> {
    let (next, expected_attempt) = match (state, event) {
        (State::New, Event::Queued { .. }) => (State::Queued, 1),
        (State::Queued, Event::Dequeued { .. }) => (State::Ended, 1),
        (State::Queued, Event::Started { .. }) => (State::Attempt(1), 1),
        (State::Attempt(n), Event::Phase { .. } | Event::TierFinished { .. }) => (state, n),
        (State::Attempt(1), Event::Failure { will_retry: true, .. }) => (State::RetryPromised, 1),
        (State::Attempt(n), Event::Success { .. } | Event::Failure { will_retry: false, .. }) => {
            (State::Ended, n)
        }
        (State::RetryPromised, Event::Retry { .. }) => (State::Attempt(2), 2),
        _ => return None,
    };
    (attempt == expected_attempt).then_some(next)
}

impl Listener for Grammar {
    fn interest(&self) -> Interest {
        Interest::default().with(EventKind::Phase).counts_only()
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let books = &mut *self.0.lock().unwrap();
        let state = books.open.remove(&compilation.id()).unwrap_or(State::New);
        match step(state, event, compilation.attempt()) {
            Some(State::Ended) => books.ended += 1,
            Some(next) => _ = books.open.insert(compilation.id(), next),
            None => books.violations.push(format!("{compilation:?}: {event:?} in state {state:?}")),
        }
    }
}
