//! The meter against generated histories, on a clock that the test moves.

use super::*;
use crate::clock::{TICK, Ticker};
use std::time::Instant;

#[derive(Default)]
struct Used {
    memory: u64,
    cpu: Duration,
}

impl Usage for Used {
    fn memory(&self) -> Option<u64> {
        Some(self.memory)
    }

    fn cpu_time(&self) -> Option<Duration> {
        Some(self.cpu)
    }
}

struct History {
    random: fastrand::Rng,
    now: Instant,
    ticker: Ticker,
    meter: Meter,
    used: Used,
    spec: IsolateSpec,
}

impl History {
    fn all() -> impl Iterator<Item = Self> {
        (0..500).map(|seed| Self {
            random: fastrand::Rng::with_seed(seed),
            now: Instant::now(),
            ticker: Ticker::default(),
            meter: Meter::default(),
            used: Used::default(),
            spec: IsolateSpec::default(),
        })
    }

    fn some_ticks(&mut self) -> Duration {
        TICK * self.random.u32(1..100)
    }

    fn tick_after(&mut self, time: Duration, activity: Activity, signs: Signs) -> Option<String> {
        self.ticker.set_interval(Some(TICK), self.now);
        self.now += time;
        let elapsed = self.ticker.tick(self.now).unwrap();
        let verdict = self.meter.charge(activity, signs, &self.used, elapsed, &self.spec);
        verdict.map(|verdict| verdict.reason)
    }

    fn tick(&mut self, activity: Activity, signs: Signs) -> Option<String> {
        self.tick_after(TICK, activity, signs)
    }
}

fn working(serial: u64, limits: Limits) -> Activity {
    Activity::Working { serial, limits, should_stop: false }
}

#[test]
fn a_deadline_counts_only_the_time_in_which_this_task_could_run() {
    for mut history in History::all() {
        let deadline = history.some_ticks();
        let limits = Limits { deadline: Some(deadline), ..Limits::default() };
        // Neither the task before it nor the wait behind that one is charged.
        for _ in 0..history.random.u32(..200) {
            assert_eq!(history.tick(working(1, Limits::default()), Signs::default()), None);
        }
        assert_eq!(history.tick(working(2, limits), Signs::default()), None);
        let mut ran = Duration::ZERO;
        while ran < deadline {
            let signs = Signs { waits: history.random.bool(), ..Signs::default() };
            let was_stopped = history.random.u8(..20) == 0;
            let time = if was_stopped { Duration::from_secs(3600) } else { TICK };
            if !signs.waits {
                ran += time.min(2 * TICK);
            }
            let expected =
                (ran >= deadline).then(|| format!("the deadline of {deadline:?} passed"));
            assert_eq!(history.tick_after(time, working(2, limits), signs), expected);
        }
    }
}

#[test]
fn the_grace_for_a_cancel_runs_unless_the_host_holds_the_compiler_up() {
    for mut history in History::all() {
        let grace = history.some_ticks();
        history.spec.cancel_grace = Some(grace);
        let cancelled =
            Activity::Working { serial: 1, limits: Limits::default(), should_stop: true };
        assert_eq!(history.tick(cancelled, Signs::default()), None);
        let mut used = Duration::ZERO;
        while used <= grace {
            let waits = history.random.bool();
            let waits_for_host = waits && history.random.bool();
            if !waits_for_host {
                used += TICK;
            }
            let reason = history.tick(cancelled, Signs { waits, waits_for_host, life: None });
            assert_eq!(reason, (used > grace).then(|| Verdict::cancelled().reason));
        }
    }
}

#[test]
fn cpu_time_and_memory_count_also_while_the_compiler_waits() {
    for mut history in History::all() {
        let cpu = history.some_ticks();
        let memory = history.random.u64(1..100) << 20;
        let activity = working(1, Limits { deadline: None, cpu: Some(cpu), memory: Some(memory) });
        let before = history.some_ticks();
        history.used.cpu = before;
        let reason = loop {
            let signs = Signs { waits: history.random.bool(), ..Signs::default() };
            let reason = history.tick(activity, signs);
            let is_over = history.used.memory > memory || history.used.cpu - before >= cpu;
            assert_eq!(reason.is_some(), is_over);
            if let Some(reason) = reason {
                break reason;
            }
            history.used.cpu += TICK * history.random.u32(..3);
            history.used.memory += history.random.u64(..2 << 20);
        };
        assert_eq!(reason.contains("MiB"), history.used.memory > memory, "{reason}");
    }
}

#[test]
fn an_offer_must_be_claimed_in_time_and_a_relay_need_only_live() {
    for mut history in History::all() {
        let deadline = history.some_ticks();
        let limits = Limits { deadline: Some(deadline), ..Limits::default() };
        let is_relay = history.random.bool();
        let activity = Activity::NotClaiming { attempts_begun: 0, limits };
        let mut signs = Signs::default();
        for sign in 0..if is_relay { 500 } else { 1 } {
            signs.life = is_relay.then_some(sign);
            assert_eq!(history.tick(activity, signs), None);
        }
        let allowed = deadline.max(if is_relay { LEAST_RELAY_SILENCE } else { LEAST_CLAIM_TIME });
        let ticks = (1..).find(|_| history.tick(activity, signs).is_some()).unwrap();
        assert_eq!(TICK * ticks, allowed);
    }
}
