//! All that a pool's thread keeps, and the changes that several of its jobs make.

use super::isolate::PooledIsolate;
use super::lease::{HostId, Request};
use super::queue::{Queue, Turn};
use super::setups::{Setup, Setups};
use crate::options::Options;
use crate::status::PoolStatus;
use isojit::LogLevel;
use isojit_channel::linux::listener::Connections;
use isojit_channel::linux::named_socket::{Connection, Peer};
use isojit_process::{BackOff, Launcher, LogQueue};
use isojit_protocol::pool::{Message, Needs, ToHost, short_reason};
use slotmap::SlotMap;
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

pub struct Host {
    pub connection: Connection,
    pub peer: Peer,
    /// From its `Join` on.
    pub joined: Option<(Rc<Setup>, Needs)>,
    /// Its requests, by its numbers for them.
    pub waiting: BTreeMap<u64, Turn>,
}

/// Counts one kind of failure.
pub type Counter = fn(&mut PoolStatus) -> &mut u64;

pub type Log = Arc<LogQueue<(LogLevel, String)>>;

pub struct State {
    /// What time it is. The loop sets it when it wakes, and nothing else reads the clock.
    pub now: Instant,
    pub log: Log,
    pub options: Options,
    pub launcher: Launcher,
    pub connections: Connections,
    pub hosts: SlotMap<HostId, Host>,
    /// Hosts whose welcome waits for an isolate to show that their setup works.
    pub joining: BTreeSet<HostId>,
    pub queue: Queue<Request>,
    pub isolates: Vec<PooledIsolate>,
    pub setups: Setups,
    /// What warm isolates are started with.
    pub warm_setup: Option<Rc<Setup>>,
    /// So that isolates which die by themselves are not warmed up without pause.
    pub warm_back_off: BackOff,
    pub is_draining: bool,
    /// Of the latest isolate.
    pub last_number: u64,
    /// Its counters are current. The rest is filled in on request.
    pub counts: PoolStatus,
}

impl State {
    pub fn new(
        options: Options,
        launcher: Launcher,
        connections: Connections,
        log: Log,
        now: Instant,
    ) -> Self {
        let setups = Setups::default();
        Self {
            now,
            log,
            warm_setup: Some(setups.of(&options.spec.setup, &options.spec)),
            options,
            launcher,
            connections,
            hosts: SlotMap::default(),
            joining: BTreeSet::new(),
            queue: Queue::new(),
            isolates: Vec::new(),
            setups,
            warm_back_off: BackOff::default(),
            is_draining: false,
            last_number: 0,
            counts: PoolStatus::default(),
        }
    }

    pub fn status(&self) -> PoolStatus {
        let host_of = |it: &PooledIsolate| Some(self.hosts.get(it.lease.as_ref()?.host)?.peer.pid);
        PoolStatus {
            capacity: self.options.isolates,
            isolates: self.isolates.iter().map(|it| it.status(host_of(it))).collect(),
            hosts: self.hosts.values().filter(|host| host.joined.is_some()).count(),
            log_lines_dropped: self.log.dropped(),
            ..self.counts.clone()
        }
    }

    /// For a failure that concerns one host, which hears of it too.
    pub fn report(&mut self, counter: Counter, message: String) {
        self.report_as(LogLevel::Info, counter, message);
    }

    /// Counts a failure, and logs it unless it repeats the one before.
    pub fn report_as(&mut self, level: LogLevel, counter: Counter, message: String) {
        *counter(&mut self.counts) += 1;
        let message = short_reason(&message);
        if self.counts.last_failure.as_ref() != Some(&message) {
            self.counts.last_failure = Some(message.clone());
            self.log.push((level, message));
        }
    }

    /// A host that has gone, or reads nothing, is dropped when its hang-up is next seen.
    pub fn tell(&self, host: HostId, message: &ToHost, fds: &[BorrowedFd<'_>]) -> bool {
        let Some(Host { connection, .. }) = self.hosts.get(host) else { return false };
        connection.send(&message.encode(), fds).inspect_err(|_| connection.hang_up()).is_ok()
    }

    /// Refuses one request, or with no `lease` the whole host.
    pub fn refuse(&mut self, host: HostId, lease: Option<u64>, reason: &str) {
        self.report(|counts| &mut counts.refusals, format!("a host was refused: {reason}"));
        self.tell(host, &ToHost::Refused { lease, reason: short_reason(reason) }, &[]);
        match lease {
            Some(number) => drop(self.withdraw(host, number)),
            None => self.drop_host(host),
        }
    }

    /// Takes a request out of the queue, if it is there.
    pub fn withdraw(&mut self, host: HostId, number: u64) -> Option<Request> {
        let waiting = &mut self.hosts.get_mut(host)?.waiting;
        let turn = waiting.remove(&number)?;
        self.counts.hosts_waiting -= usize::from(waiting.is_empty());
        self.queue.remove(turn)
    }

    /// Forgets what it waits for, and stops its tasks.
    pub fn drop_host(&mut self, id: HostId) {
        let Some(host) = self.hosts.remove(id) else { return };
        self.connections.remove(&host.connection);
        host.connection.hang_up();
        self.joining.remove(&id);
        self.counts.hosts_waiting -= usize::from(!host.waiting.is_empty());
        for turn in host.waiting.into_values() {
            self.queue.remove(turn);
        }
        let leases = self.isolates.iter_mut().filter_map(|isolate| isolate.lease.as_mut());
        for lease in leases.filter(|lease| lease.host == id) {
            lease.release();
        }
    }

    /// The isolate that a host has under that number.
    pub fn lent_as(&mut self, host: HostId, number: u64) -> Option<&mut PooledIsolate> {
        let has_it = |it: &&mut PooledIsolate| {
            it.lease.as_ref().is_some_and(|it| (it.host, it.number) == (host, number))
        };
        self.isolates.iter_mut().find(has_it)
    }
}
