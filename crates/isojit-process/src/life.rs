//! An isolate's life cycle, as a function of its state, an event and the time that has passed.
//!
//! ```text
//! Starting ──► Up ──► Leaving ──► Killed ──► Dead
//!               └──► Answering ─────┘
//! ```
//!
//! It only moves to the right, and any state may go straight to `Killed` or `Dead`. Every state but `Up`
//! ends by itself as time passes, so no owner waits for an isolate without end.

use crate::spec::IsolateSpec;
use std::time::Duration;

/// How long an isolate gets to print its backtrace. It usually needs a millisecond.
const BACKTRACE_PATIENCE: Duration = Duration::from_millis(500);

/// Where an isolate is in its life. The times say how long it has been there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// It has yet to answer the handshake.
    Starting(Duration),
    /// It can work.
    Up,
    /// It exits, by itself or on request.
    Leaving(Duration),
    /// It prints where it is, and will then kill itself.
    Answering(Duration),
    /// Its death is on its way.
    Killed(Duration),
    /// Nothing is left to wait for.
    Dead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    CameUp,
    /// Its owner has no more use for it.
    Dismissed,
    /// It has shown that it is on its way out.
    Exiting,
    Condemned,
    /// The same, but it is to say where it is.
    OutOfTime,
    Passed(Duration),
    Died,
}

/// What is to be done to an isolate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Ask it to exit.
    Leave,
    /// Have it print its backtrace.
    AskWhere,
    /// Kill it.
    Kill,
    /// It has outlived its kill by this long.
    KillAgain(Duration),
}

impl Life {
    pub(crate) fn step(self, event: Event, spec: &IsolateSpec) -> (Self, Option<Order>) {
        let killed = (Self::Killed(Duration::ZERO), Some(Order::Kill));
        match (self, event) {
            (Self::Dead, _) | (_, Event::Died) => (Self::Dead, None),
            (Self::Starting(_), Event::CameUp) => (Self::Up, None),
            // One that is still starting has no state worth an orderly exit.
            (Self::Starting(_), Event::Dismissed | Event::OutOfTime) => killed,
            (Self::Up, Event::Dismissed) => (Self::Leaving(Duration::ZERO), Some(Order::Leave)),
            (Self::Up, Event::Exiting) => (Self::Leaving(Duration::ZERO), None),
            (Self::Up | Self::Leaving(_), Event::OutOfTime) => {
                (Self::Answering(Duration::ZERO), Some(Order::AskWhere))
            }
            (Self::Killed(so_far), Event::Passed(time)) => {
                (Self::Killed(so_far + time), Some(Order::KillAgain(so_far + time)))
            }
            (Self::Killed(_), _) => (self, None),
            (_, Event::Condemned) => killed,
            (Self::Starting(so_far), Event::Passed(time)) if so_far + time < spec.start_timeout => {
                (Self::Starting(so_far + time), None)
            }
            (Self::Leaving(so_far), Event::Passed(time)) if so_far + time < spec.grace => {
                (Self::Leaving(so_far + time), None)
            }
            (Self::Answering(so_far), Event::Passed(time))
                if so_far + time < BACKTRACE_PATIENCE =>
            {
                (Self::Answering(so_far + time), None)
            }
            (Self::Starting(_) | Self::Leaving(_) | Self::Answering(_), Event::Passed(_)) => killed,
            _ => (self, None),
        }
    }

    /// Whether it is up, or may still come up.
    pub fn is_staying(self) -> bool {
        matches!(self, Self::Starting(_) | Self::Up)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(life: Life) -> u8 {
        match life {
            Life::Starting(_) => 0,
            Life::Up => 1,
            Life::Leaving(_) => 2,
            Life::Answering(_) => 3,
            Life::Killed(_) => 4,
            Life::Dead => 5,
        }
    }

    #[test]
    fn every_history_moves_on_and_each_wait_ends_just_when_its_time_is_up() {
        use Event::{CameUp, Condemned, Died, Dismissed, Exiting, OutOfTime, Passed};
        let mut time_outs = [0; 6];
        for seed in 0..5000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut milliseconds = |most| Duration::from_millis(random.u64(..most));
            let start_timeout = milliseconds(2000);
            let grace = milliseconds(2000);
            let spec = IsolateSpec { start_timeout, grace, ..IsolateSpec::default() };
            let mut life = Life::Starting(Duration::ZERO);
            let mut in_state = Duration::ZERO;
            let mut kills = 0;
            for _ in 0..100 {
                let time = Duration::from_millis(random.u64(..200));
                let others =
                    [CameUp, CameUp, CameUp, Dismissed, Exiting, OutOfTime, Condemned, Died];
                let event = others.get(random.usize(..50)).copied().unwrap_or(Passed(time));
                let (next, order) = life.step(event, &spec);
                assert!(rank(next) >= rank(life), "seed {seed}: {life:?} to {next:?}");
                if event == Passed(time) {
                    in_state += time;
                    let allowed = match life {
                        Life::Starting(_) => start_timeout,
                        Life::Leaving(_) => grace,
                        Life::Answering(_) => BACKTRACE_PATIENCE,
                        _ => Duration::MAX,
                    };
                    assert_eq!(order == Some(Order::Kill), in_state >= allowed, "seed {seed}");
                    time_outs[usize::from(rank(life))] += u32::from(in_state >= allowed);
                    let is_killed_again = order == Some(Order::KillAgain(in_state));
                    assert_eq!(is_killed_again, matches!(life, Life::Killed(_)), "seed {seed}");
                }
                if event == Condemned {
                    assert!(matches!(next, Life::Killed(_) | Life::Dead), "seed {seed}");
                }
                kills += u32::from(order == Some(Order::Kill));
                if rank(next) != rank(life) {
                    in_state = Duration::ZERO;
                }
                life = next;
            }
            assert!(kills <= 1, "seed {seed}");
        }
        assert!([0, 2, 3].iter().all(|&state| time_outs[state] > 50), "{time_outs:?}");
    }
}
