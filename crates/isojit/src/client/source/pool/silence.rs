//! Telling a pool that has stopped from one that is busy. Its socket stays open in either case.

use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(1);
/// Looks are counted, and not time, so that a host which was itself stopped does not blame its pool.
const SILENT_LOOKS: u32 = 4;

/// What is due at a look.
#[derive(Debug, PartialEq, Eq)]
pub enum Due {
    Nothing,
    Ping,
    GivingUp,
}

#[derive(Default)]
pub struct Silence {
    /// `None` while nothing is expected of the pool.
    pub next_look: Option<Instant>,
    silent_looks: u32,
}

impl Silence {
    /// `has_heard` says that the pool has said something since the last call.
    pub fn look(&mut self, is_expecting: bool, has_heard: bool, now: Instant) -> Due {
        if has_heard || !is_expecting || self.next_look.is_none() {
            *self = Self { next_look: is_expecting.then(|| now + INTERVAL), silent_looks: 0 };
        }
        if self.next_look.is_none_or(|look| now < look) {
            return Due::Nothing;
        }
        self.next_look = Some(now + INTERVAL);
        self.silent_looks += 1;
        match self.silent_looks {
            1 => Due::Ping,
            SILENT_LOOKS.. => Due::GivingUp,
            _ => Due::Nothing,
        }
    }
}

#[test]
fn only_a_pool_that_leaves_a_ping_unanswered_is_given_up() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut silence = Silence::default();
        let mut now = Instant::now();
        for _ in 0..random.u32(..50) {
            assert_eq!(silence.look(true, true, now), Due::Nothing);
            // The host itself may be stopped for any time.
            now = silence.next_look.unwrap() + INTERVAL * random.u32(..3) * 3600;
            assert_eq!(silence.look(true, false, now), Due::Ping);
            now += Duration::from_millis(random.u64(..2900));
            assert_eq!(silence.look(true, false, now), Due::Nothing);
        }
        assert_eq!(silence.look(false, false, now), Due::Nothing);
        assert_eq!(silence.next_look, None);
        let stopped_at = now;
        while silence.look(true, false, now) != Due::GivingUp {
            now = silence.next_look.unwrap();
        }
        assert_eq!(now - stopped_at, Duration::from_secs(4));
    }
}
