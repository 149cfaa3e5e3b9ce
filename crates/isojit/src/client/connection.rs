//! A dispatcher's conversation with one isolate. Nothing that the isolate says is trusted.

use super::LogLevel;
use super::attempt::Attempt;
use super::compilation::Place;
use super::link::Link;
use super::shared::Shared;
use crate::protocol::{Stamp, Violation, split, trim, up};
use crate::{Failure, FailureKind};
use isojit_channel::ClientEnd;
use isojit_channel::os::now;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Heard {
    Nothing,
    /// Something after which the compiler went straight on.
    Post,
    /// Something for which the compiler waited, or that its result follows closely.
    Call,
    /// The end of an attempt, for which it did not wait.
    Outcome,
}

pub(super) struct Connection {
    pub end: ClientEnd,
    pub place: Place,
    attempt: Option<Attempt>,
    /// It has talked nonsense, so the rest is not read.
    broken: bool,
}

impl Connection {
    pub fn new(shared: &Shared, lane: usize, link: Arc<Link>) -> Self {
        let options = shared.config.settings().channel_options();
        let (end, watched) =
            ClientEnd::attach(link.control.clone(), shared.doorways[lane].poller.clone(), options);
        let mut connection =
            Self { end, place: Place { lane, link }, attempt: None, broken: false };
        if let Err(error) = watched {
            connection
                .condemn(shared, Violation::new(format!("cannot watch the isolate: {error}")));
        }
        connection
    }

    pub fn is_broken(&self) -> bool {
        self.broken
    }

    /// Handles the next message, if there is one.
    #[inline]
    pub fn hear(&mut self, shared: &Shared, message: &mut Vec<u8>) -> Heard {
        if self.broken {
            return Heard::Nothing;
        }
        let heard = match self.end.try_receive(message) {
            Ok(None) => return Heard::Nothing,
            Ok(Some(tag)) => self.handle(shared, tag, message),
            Err(error) => Err(error.into()),
        };
        trim(message);
        heard.unwrap_or_else(|violation| {
            self.condemn(shared, violation);
            Heard::Post
        })
    }

    #[inline]
    fn handle(&mut self, shared: &Shared, tag: u8, message: &[u8]) -> Result<Heard, Violation> {
        let Some(attempt) = &mut self.attempt else {
            return self.handle_between_attempts(shared, tag, message);
        };
        let heard = attempt.handle(shared, &mut self.end, tag, message);
        if attempt.is_over() {
            self.attempt.take().expect("just used").conclude(shared);
        }
        heard
    }

    fn handle_between_attempts(
        &mut self,
        shared: &Shared,
        tag: u8,
        message: &[u8],
    ) -> Result<Heard, Violation> {
        match tag {
            up::STARTED => {
                let (stamp, _) = split::<Stamp>(message)?;
                let begun = shared.lock().scheduler.begin(self.place.lane, stamp.context);
                let claim = begun.ok_or_else(|| {
                    Violation::new("the isolate began a task that it was not offered")
                })?;
                self.attempt = Some(Attempt::begin(shared, self.place.clone(), claim, stamp.time));
            }
            // Leaving before any task would have isolates restarted without end.
            up::LEAVING
                if shared.lock().scheduler.lanes[self.place.lane].begun > 0
                    || self.place.link.is_retired() =>
            {
                shared.change(|state| {
                    self.place.link.retire();
                    state.scheduler.withdraw_all(self.place.lane);
                    state.scheduler.refill(&shared.config);
                    shared.supervisor.ring();
                })
            }
            _ => return Err(Violation::unexpected(tag)),
        }
        Ok(Heard::Post)
    }

    #[cold]
    fn condemn(&mut self, shared: &Shared, violation: Violation) {
        self.broken = true;
        self.place.link.condemn(Failure::new(FailureKind::Protocol, violation.to_string()));
        shared.supervisor.ring();
    }

    /// The isolate is dead and all that it said is heard: fails its task and frees the lane.
    pub fn bury(self, shared: &Shared) {
        let Self { place, attempt, end, .. } = self;
        let (lane, link) = (place.lane, &place.link);
        drop(end);
        let victim = shared.change(|state| {
            let had_begun = state.scheduler.lanes[lane].begun > 0;
            let victim = state.scheduler.vacate(lane);
            let demand = state.demand;
            state.count_death(link, had_begun || victim.is_some());
            if state.demand && !demand {
                shared.supervisor.ring();
            }
            victim
        });
        match attempt
            .or_else(|| victim.map(|claim| Attempt::begin(shared, place.clone(), claim, now())))
        {
            Some(mut attempt) => {
                attempt.die(shared);
                attempt.conclude(shared);
            }
            None => {
                shared.change(|state| state.scheduler.refill(&shared.config));
                if !link.is_retired() {
                    let cause = link.cause_of_death();
                    shared.config.log(
                        LogLevel::Warning,
                        &format!("isolate {lane} was lost between tasks: {cause}"),
                    );
                }
            }
        }
    }
}
