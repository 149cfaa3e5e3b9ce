//! Dispatch: reading one lane's messages and running the host's code for them.
//!
//! The same [`Dispatcher::turn`] serves a library thread and the host's own `poll`.

use super::callbacks::dispatching;
use super::connection::{Connection, Heard};
use super::shared::{Phase, Shared};
use super::{evidence, notes};
use isojit_channel::Sleep;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// The longest that a result waits for others to share its wake-up.
const DOZE: Duration = Duration::from_millis(2);
/// With fewer offers out, a doze would be cut short anyway.
const OFFERS_TO_DOZE: usize = 4;
/// Messages in a turn, so that a talkative isolate does not hold the host's event loop.
const TURN: usize = 4096;

pub(super) struct Dispatcher {
    lane: usize,
    connection: Option<Connection>,
    message: Vec<u8>,
    closed: bool,
}

impl Dispatcher {
    pub fn new(lane: usize) -> Self {
        Self { lane, connection: None, message: Vec::new(), closed: false }
    }

    /// The body of a library thread.
    pub fn run(mut self, shared: &Shared) {
        while !self.closed {
            let rests = dispatching(|| self.turn(shared));
            super::manual::wind_down_orphans();
            if rests && !self.closed {
                shared.doorways[self.lane].poller.wait();
            }
        }
        dispatching(|| evidence::finish_dumps(shared, &shared.doorways[self.lane]));
    }

    /// Does what is due. If that is true, the lane's poller tells of anything more.
    pub fn turn(&mut self, shared: &Shared) -> bool {
        let doorway = &shared.doorways[self.lane];
        // Relaxed: a hint, here and below.
        doorway.resting.store(false, Ordering::Relaxed);
        if let Some(connection) = &mut self.connection {
            connection.end.resume();
        }
        let (mut last, mut results) = (Heard::Nothing, false);
        for _ in 0..TURN {
            if doorway.was_knocked() {
                self.attend(shared);
            }
            if let Some(connection) = &mut self.connection {
                // Read first: after that, an empty ring means that there will be no more.
                let dead = connection.place.link.control.is_closed();
                let heard = connection.hear(shared, &mut self.message);
                if heard != Heard::Nothing {
                    results |= heard == Heard::Outcome;
                    last = heard;
                    // A compiler that has just been answered often speaks again at once.
                    if heard == Heard::Call {
                        connection.end.spin_for(|| doorway.was_knocked());
                    }
                    continue;
                }
                if dead {
                    self.connection.take().expect("just used").bury(shared);
                    self.attend(shared);
                    continue;
                }
            }
            if self.rest(shared, std::mem::replace(&mut last, Heard::Nothing), results) {
                doorway.resting.store(true, Ordering::Relaxed);
                return true;
            }
        }
        false
    }

    /// Takes up the lane's new isolate, if there is one, and delivers notes.
    fn attend(&mut self, shared: &Shared) {
        shared.doorways[self.lane].answer();
        let link = shared.lock().scheduler.lanes[self.lane].link.clone();
        if let Some(link) = link.filter(|_| self.connection.is_none()) {
            self.connection = Some(Connection::new(shared, self.lane, link));
        }
        notes::deliver(shared);
    }

    /// Prepares to sleep, unless there is more to do.
    fn rest(&mut self, shared: &Shared, last: Heard, results: bool) -> bool {
        let doorway = &shared.doorways[self.lane];
        let state = shared.lock();
        let lane = &state.scheduler.lanes[self.lane];
        let unattended =
            state.scheduler.notes.are_due() || lane.link.is_some() && self.connection.is_none();
        let offers = lane.offers.len();
        self.closed = state.phase == Phase::Closed && !unattended;
        drop(state);
        if unattended {
            self.attend(shared);
            return false;
        }
        // A doze in which no result came is not repeated: the compilation is a long one.
        let sleep = if results && offers >= OFFERS_TO_DOZE { Sleep::Dozing } else { Sleep::Asleep };
        if let Some(connection) =
            self.connection.as_mut().filter(|connection| !connection.is_broken())
        {
            let expecting = last == Heard::Outcome && sleep == Sleep::Asleep && offers > 0;
            if expecting && connection.end.spin_for(|| doorway.was_knocked()) {
                return false;
            }
            if !connection.end.rest(sleep) {
                connection.end.resume();
                return false;
            }
            if sleep == Sleep::Dozing {
                doorway.poller.wake_after(DOZE);
            }
        }
        // A call that blocked may have used up the knock's wake-up.
        !doorway.was_knocked()
    }
}
