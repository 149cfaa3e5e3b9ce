//! The pool's one thread. It never waits for a host or an isolate, and ticks only while there is work.

use super::orders::{Inbox, Order};
use super::state::{Log, State};
use crate::options::Options;
use crate::status::IsolateState;
use isojit::{FailureKind, LogLevel};
use isojit_channel::linux::listener::{Connections, Listener};
use isojit_channel::linux::memory::MemoryGuard;
use isojit_channel::linux::process::reap_orphans;
use isojit_process::{Launcher, Readable, TICK, Ticker, Verdict, wait_for};
use slotmap::KeyData;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// After an isolate's death, the rest of its group is looked for this long.
const ORPHAN_TIME: Duration = Duration::from_secs(1);
const ACCEPTS_A_TURN: usize = 16;

pub struct Server {
    state: State,
    /// `None` while it drains.
    listener: Option<Listener>,
    /// An accept has failed, and would fail again at once.
    rests_until_tick: bool,
    /// What is left of the time to drain.
    drain: Duration,
    ticker: Ticker,
    last_death: Option<Instant>,
    memory: MemoryGuard,
}

impl Server {
    pub fn new(
        options: Options,
        launcher: Launcher,
        listener: Listener,
        connections: Connections,
        log: Log,
    ) -> Self {
        let state = State::new(options, launcher, connections, log, Instant::now());
        Self {
            state,
            listener: Some(listener),
            rests_until_tick: false,
            drain: Duration::MAX,
            ticker: Ticker::default(),
            last_death: None,
            memory: MemoryGuard::default(),
        }
    }

    pub fn run(mut self, orders: Inbox) {
        if catch_unwind(AssertUnwindSafe(|| self.run_until_drained(&orders))).is_err() {
            self.state
                .log
                .push((LogLevel::Warning, "the pool has ended, as isojit panicked".into()));
            for isolate in &mut self.state.isolates {
                isolate.supervised.destroy();
            }
        }
        for host in self.state.hosts.values() {
            host.connection.hang_up();
        }
    }

    fn run_until_drained(&mut self, orders: &Inbox) {
        loop {
            if self.state.is_draining {
                self.drain();
            }
            self.state.place();
            let awaits_orphans = self.reap_orphans();
            if self.state.is_draining && self.state.isolates.is_empty() && !awaits_orphans {
                return;
            }
            let is_busy = awaits_orphans
                || self.rests_until_tick
                || !self.state.queue.is_empty()
                || self.state.isolates.iter().any(|it| it.state() != IsolateState::Idle);
            self.ticker.set_interval(is_busy.then_some(TICK), self.state.now);
            let until_tick = self.ticker.until_due(Instant::now());
            let until_due = until_tick.map(|time| time.min(self.memory.until_look()));
            self.wait(orders, until_due.or(self.state.until_resize()));
            if is_busy {
                self.state.guard_memory(&mut self.memory);
            }
            if let Some(elapsed) = self.ticker.tick(self.state.now) {
                self.state.charge(elapsed);
                self.drain = self.drain.saturating_sub(elapsed.wall);
                self.rests_until_tick = false;
            }
        }
    }

    /// Lets hosts go as soon as they have no isolate, so that they can turn to another pool.
    fn drain(&mut self) {
        let state = &mut self.state;
        let holders: Vec<_> =
            state.isolates.iter().filter_map(|it| Some(it.lease.as_ref()?.host)).collect();
        for id in Vec::from_iter(state.hosts.keys()) {
            for number in Vec::from_iter(state.hosts[id].waiting.keys().copied()) {
                state.withdraw(id, number);
            }
            if !holders.contains(&id) {
                state.drop_host(id);
            }
        }
        for isolate in
            state.isolates.iter_mut().filter(|it| it.lease.is_some() && self.drain.is_zero())
        {
            isolate.supervised.kill(Verdict::new(FailureKind::Bailout, "the pool has shut down"));
        }
    }

    /// Says whether more may soon end.
    fn reap_orphans(&mut self) -> bool {
        let isolates = &self.state.isolates;
        self.last_death.take_if(|death| self.state.now - *death >= ORPHAN_TIME);
        self.state.options.adopts_orphans
            && reap_orphans(|pid| {
                isolates
                    .iter()
                    .any(|it| it.supervised.child().is_some_and(|child| child.pid() == pid))
            })
            && self.last_death.is_some()
    }

    /// Sleeps until something happens, and takes note of it.
    fn wait(&mut self, orders: &Inbox, timeout: Option<Duration>) {
        let state = &mut self.state;
        let listener = if self.rests_until_tick { None } else { self.listener.as_ref() };
        let others =
            [Some(state.connections.as_fd()), listener.map(AsFd::as_fd), Some(orders.as_fd())];
        let ready = wait_for(state.isolates.iter().map(|it| &it.supervised), &others, timeout);
        state.now = Instant::now();
        let mut removed = 0;
        for (at, meaning) in ready.isolates {
            let at = at - removed;
            match meaning {
                // While it is lent, its output goes to its host instead.
                Readable::Output => state.isolates[at].supervised.read_output(|_| {}),
                Readable::Message => _ = state.hear_isolate(at),
                Readable::WrappedDeath => state.isolates[at].supervised.note_wrapped_death(),
                Readable::Death => {
                    removed += usize::from(state.note_death(at));
                    self.last_death = Some(state.now);
                }
            }
        }
        let [has_spoken, has_connected, has_ordered] = ready.others[..] else { unreachable!() };
        if has_spoken {
            for key in state.connections.readable() {
                state.hear_host(KeyData::from_ffi(key).into());
            }
        }
        if has_connected {
            self.accept();
        }
        if has_ordered {
            for order in orders.take() {
                self.obey(order);
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Status(answer) => {
                self.state.place_before_status();
                answer.send(self.state.status());
            }
            Order::Drain(time) => {
                self.listener = None;
                self.state.is_draining = true;
                self.drain = self.drain.min(time);
            }
        }
    }

    fn accept(&mut self) {
        let Some(listener) = &self.listener else { return };
        for accepted in std::iter::from_fn(|| listener.accept().transpose()).take(ACCEPTS_A_TURN) {
            if let Err(error) = accepted.and_then(|connection| self.state.add_host(connection)) {
                self.state.report_as(
                    LogLevel::Warning,
                    |counts| &mut counts.refusals,
                    format!("a host cannot be accepted: {error}"),
                );
                self.rests_until_tick = true;
                return;
            }
        }
    }
}
