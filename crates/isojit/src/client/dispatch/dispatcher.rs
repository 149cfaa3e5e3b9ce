//! A dispatcher reads the messages of one isolate and of its replacements, and runs the host's code for
//! them. The same [`Dispatcher::turn`] serves a library thread and the host's own `poll`.

use super::attempt::Heard;
use super::callbacks::{as_hosts_time, guard};
use super::connection::IsolateConnection;
use super::pending::deliver_pending;
use crate::client::model::{DequeueReason, time_left};
use crate::client::state::{Phase, Shared};
use crate::{ClientHandle, panic_message};
use isojit_channel::{Awaited, Sleep};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// The longest that a result waits for others to share its wake-up.
const BATCHING_DELAY: Duration = Duration::from_millis(2);
/// With fewer offers out, the isolate would wake the dispatcher before that anyway.
const OFFERS_FOR_BATCHING: usize = 4;
/// A compiler that has made this many calls does more than report its two stages, and will soon call again.
const MANY_CALLS: u64 = 3;
/// How long a waiting thread keeps the ring, and so at most how long the library's thread is held up.
const WAITERS_TIME: Duration = Duration::from_millis(2);
/// In manual dispatch, a turn begins no message after this, so that it does not hold the host's event loop.
const TURN_TIME: Duration = Duration::from_millis(2);
/// A turn also ends after this many, since a client that a callback has dropped is closed only then.
const TURN_MESSAGES: usize = 4096;

/// How a turn has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    /// More is due at once.
    Unfinished,
    /// The dispatcher's poller tells of anything more.
    Asleep,
    /// There will be no more.
    Closed,
}

pub struct Dispatcher {
    index: usize,
    connection: Option<IsolateConnection>,
    message: Vec<u8>,
    /// How often the running attempt has waited for the client.
    calls: u64,
    /// One of the library's own on a waiting thread, for the next turn to act on.
    panic: Option<Box<dyn Any + Send>>,
}

impl Dispatcher {
    pub fn new(index: usize) -> Self {
        Self { index, connection: None, message: Vec::new(), calls: 0, panic: None }
    }

    /// Does what is due. A panic of the library's own ends the client.
    pub fn turn(&mut self, shared: &Shared) -> Turn {
        let turn = match self.panic.take() {
            Some(panic) => Err(panic),
            None => catch_unwind(AssertUnwindSafe(|| self.do_what_is_due(shared))),
        };
        turn.unwrap_or_else(|panic| {
            let claimed = shared.change(|state| {
                state.end_with_defect(panic_message(&*panic));
                state.pending.end_batch(0, 0);
                let claimed = state.scheduler.remove_dead(self.index);
                // Nothing is to start on the isolate that would follow.
                state.scheduler.dequeue_all(DequeueReason::Unavailable, "the client has ended");
                claimed
            });
            // This resolves their tickets.
            guard(shared, "a finaliser", || drop((claimed, self.connection.take())));
            Turn::Unfinished
        })
    }

    /// Hears only `task`, for a short while, and wakes the library's thread for anything else.
    pub fn turn_for_waiter(&mut self, shared: &Shared, task: ClientHandle, until: Option<Instant>) {
        let (Some(connection), None) = (&mut self.connection, &self.panic) else { return };
        let waker = &shared.dispatchers[self.index];
        let must_stop = || waker.was_woken() || time_left(until) == Some(Duration::ZERO);
        let watch = || {
            connection.end.resume();
            // Set at its first sleep, which spares the shortest tasks a reading of the clock.
            let mut leaves_at = None;
            loop {
                match connection.hear_for_waiter(shared, task, &mut self.message) {
                    None => return false,
                    Some(Heard::Outcome) => break,
                    // The isolate may send events without end.
                    Some(_) if must_stop() => break,
                    Some(Heard::Nothing) => {}
                    Some(_) => continue,
                }
                // After a sleep, the result has been announced.
                let awaited = if leaves_at.is_some() { Awaited::Answer } else { Awaited::Outcome };
                if connection.end.spin_for(awaited, must_stop) {
                    continue;
                }
                let now = Instant::now();
                let leaves_at = *leaves_at.get_or_insert(now + WAITERS_TIME);
                let left = until.map_or(leaves_at, |until| until.min(leaves_at)) - now;
                if left.is_zero() || connection.isolate.control().is_closed() {
                    break;
                }
                connection.end.sleep_for_result(left);
            }
            connection.end.rest(Sleep::Asleep)
        };
        let is_at_rest = catch_unwind(AssertUnwindSafe(watch)).unwrap_or_else(|panic| {
            self.panic = Some(panic);
            false
        });
        if !is_at_rest {
            waker.wake();
        }
    }

    fn do_what_is_due(&mut self, shared: &Shared) -> Turn {
        let ends_at = shared.config.manual.then(|| Instant::now() + TURN_TIME);
        let waker = &shared.dispatchers[self.index];
        waker.set_asleep(false);
        if let Some(connection) = &mut self.connection {
            connection.end.resume();
        }
        let (mut last, mut had_results) = (Heard::Nothing, false);
        for count in 0..TURN_MESSAGES {
            if ends_at.is_some_and(|end| count > 0 && Instant::now() >= end) {
                break;
            }
            if waker.was_woken() {
                self.follow_state(shared);
            }
            if let Some(connection) = &mut self.connection {
                // Read first: after that, an empty ring means that there will be no more.
                let is_dead = connection.isolate.control().is_closed();
                let heard = connection.hear(shared, &mut self.message);
                if heard != Heard::Nothing {
                    had_results |= heard == Heard::Outcome;
                    last = heard;
                    self.calls = match heard {
                        Heard::Outcome => 0,
                        _ => self.calls + u64::from(heard == Heard::Call),
                    };
                    // A compiler that has just been answered often speaks again at once.
                    if matches!(heard, Heard::Call | Heard::LastStage) {
                        connection.end.spin_for(Awaited::Answer, || waker.was_woken());
                    }
                    continue;
                }
                if is_dead {
                    self.connection.take().expect("just used").close(shared);
                    self.follow_state(shared);
                    continue;
                }
            }
            let turn = self.try_to_sleep(
                shared,
                std::mem::replace(&mut last, Heard::Nothing),
                had_results,
            );
            if turn != Turn::Unfinished {
                waker.set_asleep(true);
                return turn;
            }
        }
        Turn::Unfinished
    }

    /// Connects to a new isolate, if there is one, and delivers pending callbacks.
    fn follow_state(&mut self, shared: &Shared) {
        shared.dispatchers[self.index].clear();
        let isolate = shared.lock().scheduler.isolates[self.index].isolate().cloned();
        if let Some(isolate) = isolate.filter(|_| self.connection.is_none()) {
            self.connection = Some(IsolateConnection::new(shared, self.index, isolate));
        }
        as_hosts_time(self.connection.as_ref().map(|it| &it.isolate.info), || {
            deliver_pending(shared)
        });
    }

    #[inline(never)]
    fn try_to_sleep(&mut self, shared: &Shared, last: Heard, had_results: bool) -> Turn {
        let waker = &shared.dispatchers[self.index];
        let state = shared.lock();
        let schedule = &state.scheduler.isolates[self.index];
        let is_behind =
            state.pending.are_due() || schedule.isolate().is_some() && self.connection.is_none();
        let (offers, is_closed) = (schedule.offers.len(), state.phase == Phase::Closed);
        drop(state);
        if is_behind {
            self.follow_state(shared);
            return Turn::Unfinished;
        }
        // A delay in which no result came is not repeated: the compilation is a long one.
        let batches = had_results && offers >= OFFERS_FOR_BATCHING;
        if let Some(connection) = self.connection.as_mut().filter(|it| !it.is_broken) {
            let next_is_near = last == Heard::Outcome && !batches && offers > 0;
            // A thread that sleeps until this task ends has left its core free.
            let watches = self.calls >= MANY_CALLS && connection.is_awaited();
            let awaited = if next_is_near { Awaited::Answer } else { Awaited::NextRequest };
            if (next_is_near || watches) && connection.end.spin_for(awaited, || waker.was_woken()) {
                return Turn::Unfinished;
            }
            if !connection.end.rest(if batches { Sleep::WithTimer } else { Sleep::Asleep }) {
                connection.end.resume();
                return Turn::Unfinished;
            }
            if batches {
                waker.poller.wake_after(BATCHING_DELAY);
            }
        }
        match (waker.was_woken(), is_closed) {
            // A call that blocked may have used up the poller's wake-up.
            (true, _) => Turn::Unfinished,
            (false, true) => Turn::Closed,
            (false, false) => Turn::Asleep,
        }
    }
}
