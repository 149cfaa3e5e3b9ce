//! The pool's one thread. It never waits for a host or an isolate, and ticks only while there is work.

use super::isolate::{Launcher, Readable};
use super::orders::Orders;
use super::state::State;
use crate::options::Options;
use crate::status::IsolateState;
use isojit::{FailureKind, LogLevel};
use isojit_channel::linux::listener::{Connections, Listener};
use isojit_channel::linux::memory::MemoryGuard;
use isojit_channel::linux::process::reap_orphans;
use isojit_channel::wait_readable;
use slotmap::KeyData;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(10);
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
    /// `None` while it does not tick.
    last_tick: Option<Instant>,
    last_death: Option<Instant>,
    memory: MemoryGuard,
}

impl Server {
    pub fn new(
        options: Options,
        launcher: Launcher,
        listener: Listener,
        connections: Connections,
    ) -> Self {
        let state = State::new(options, launcher, connections);
        Self {
            state,
            listener: Some(listener),
            rests_until_tick: false,
            drain: Duration::MAX,
            last_tick: None,
            last_death: None,
            memory: MemoryGuard::default(),
        }
    }

    pub fn run(mut self, orders: &Orders) {
        orders.obey_here();
        if catch_unwind(AssertUnwindSafe(|| self.run_until_drained(orders))).is_err() {
            self.state.options.warn("the pool has ended, as isojit panicked");
            for isolate in &self.state.isolates {
                isolate.child.kill_directly();
                isolate.child.reap();
            }
        }
        self.state.hosts.values().for_each(|host| host.connection.hang_up());
        orders.close();
    }

    fn run_until_drained(&mut self, orders: &Orders) {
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
            self.last_tick = is_busy.then(|| self.last_tick.unwrap_or_else(Instant::now));
            let until_tick = self.last_tick.map(|last| TICK.saturating_sub(last.elapsed()));
            let until_due = until_tick.map(|time| time.min(self.memory.until_look()));
            self.wait(orders, until_due.or(self.state.until_resize()));
            if is_busy && self.memory.until_look().is_zero() {
                self.state.guard_memory(&mut self.memory);
            }
            if let Some(elapsed) =
                self.last_tick.map(|last| last.elapsed()).filter(|&it| it >= TICK)
            {
                // A long gap means that this process was stopped or starved, and likely the others too.
                self.state.charge(elapsed.min(2 * TICK));
                self.drain = self.drain.saturating_sub(elapsed);
                (self.last_tick, self.rests_until_tick) = (Some(Instant::now()), false);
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
            isolate.kill(FailureKind::Bailout, "the pool has shut down".into());
        }
    }

    /// Says whether more may soon end.
    fn reap_orphans(&mut self) -> bool {
        let isolates = &self.state.isolates;
        self.last_death.take_if(|death| death.elapsed() >= ORPHAN_TIME);
        self.state.options.adopts_orphans
            && reap_orphans(|pid| isolates.iter().any(|it| it.child.pid() == pid))
            && self.last_death.is_some()
    }

    /// Sleeps until something happens, and takes note of it.
    fn wait(&mut self, orders: &Orders, timeout: Option<Duration>) {
        let state = &mut self.state;
        let (meanings, mut fds): (Vec<_>, Vec<_>) = (state.isolates.iter().enumerate())
            .flat_map(|(at, it)| it.descriptors().map(move |(meaning, fd)| ((at, meaning), fd)))
            .unzip();
        fds.extend([state.connections.as_fd(), orders.as_fd()]);
        fds.extend(self.listener.as_ref().filter(|_| !self.rests_until_tick).map(AsFd::as_fd));
        let ready = wait_readable(&fds, timeout);
        let mut removed = 0;
        for (&(at, meaning), _) in meanings.iter().zip(&ready).filter(|(_, ready)| **ready) {
            let at = at - removed;
            match meaning {
                Readable::Output => state.isolates[at].read_output(),
                Readable::Message => _ = state.hear_isolate(at),
                Readable::WrappedDeath => state.isolates[at].note_wrapped_death(),
                Readable::Death => {
                    removed += usize::from(state.note_death(at));
                    self.last_death = Some(Instant::now());
                }
            }
        }
        let is_ready = |index: usize| ready.get(meanings.len() + index) == Some(&true);
        if is_ready(0) {
            state
                .connections
                .readable()
                .into_iter()
                .for_each(|key| state.hear_host(KeyData::from_ffi(key).into()));
        }
        if is_ready(2) {
            self.accept();
        }
        if is_ready(1) {
            // Not under the lock of the orders, since it may call the logger.
            self.state.place_before_status();
            if let Some(time) = orders.take(|| self.state.status()) {
                (self.listener, self.state.is_draining, self.drain) =
                    (None, true, self.drain.min(time));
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
