//! Keeping a client supplied with a pool's isolates.
//!
//! The client makes a channel and fills its slots first, and only then asks. So an isolate that comes free
//! goes on at once, even if the host is not running just then.

use super::isolates::Isolates;
use super::launch::{PoolAddress, RunsIn};
use super::supervised::{Life, SupervisedIsolate};
use crate::client::state::{Demand, IsolateHandle, Lease, PoolConnection, Route, State};
use crate::{Failure, FailureKind, Sandbox};
use isojit_channel::linux::gauge::Gauges;
use isojit_channel::linux::process::{Exit, Output};
use isojit_channel::linux::sealed;
use isojit_channel::{Control, Packet};
use isojit_protocol::BackOff;
use isojit_protocol::introduction::Introduction;
use isojit_protocol::pool::{End, FromHost, Needs, ToHost, VERSION};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

/// What is to be done about the pool, once the client's lock is free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PoolStep {
    Connect,
    Ask(usize),
    Prioritise(i32),
}

pub struct Leases {
    address: PoolAddress,
    has_fall_back: bool,
    connection: Option<Arc<PoolConnection>>,
    /// How long the connection has waited for its welcome, until that comes.
    joining: Option<Duration>,
    /// The last try has failed, and no welcome has come since.
    is_away: bool,
    back_off: BackOff,
    /// The connection has been lost, with no grant since.
    was_lost: bool,
    last_number: u64,
    /// As the pool has it.
    priority: Option<i32>,
}

impl Leases {
    pub fn new(address: PoolAddress, has_fall_back: bool) -> Self {
        let (connection, joining, back_off, priority) = Default::default();
        Self {
            address,
            has_fall_back,
            connection,
            joining,
            is_away: false,
            back_off,
            was_lost: false,
            last_number: 0,
            priority,
        }
    }

    pub fn is_away(&self) -> bool {
        self.is_away
    }

    /// Whether it has nothing to time, so that only news from the pool concerns it.
    pub fn is_settled(&self) -> bool {
        self.connection.is_some() && self.joining.is_none() && self.back_off.left().is_none()
    }

    pub fn is_joining(&self) -> bool {
        self.joining.is_some()
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.connection.as_ref().map(AsFd::as_fd)
    }

    /// Gives up the waits that have no task left, and says what is due.
    pub fn plan(&self, isolates: &Isolates<'_>, state: &mut State) -> Option<PoolStep> {
        for handle in isolates.all.iter().map(|it| &it.handle).filter(|it| it.awaits_grant()) {
            if state.index_of(handle).is_some_and(|it| state.scheduler.isolates[it].load() == 0) {
                state.retire(handle);
            }
        }
        let (Demand { vacancy, priority }, may_try) =
            (state.demand(), self.back_off.left().is_none());
        if self.connection.is_none() {
            let is_starting =
                state.wants_isolates && state.pool_capacity.is_none() && !self.is_away;
            let has_work = state.tasks_for_isolates() > 0
                || self.is_away && self.has_fall_back && state.had_work;
            return (may_try && (is_starting || has_work)).then_some(PoolStep::Connect);
        }
        // A spare is an isolate of its own, which is about to be retired.
        let may_ask =
            may_try && self.joining.is_none() && isolates.own().all(|it| !it.takes_work());
        let changed = priority.filter(|_| priority != self.priority);
        vacancy.filter(|_| may_ask).map(PoolStep::Ask).or(changed.map(PoolStep::Prioritise))
    }

    pub fn take(&mut self, step: PoolStep, isolates: &mut Isolates<'_>) {
        let done = match (step, self.connection.clone()) {
            (PoolStep::Ask(index), Some(pool)) => self.ask(&pool, index, isolates),
            (PoolStep::Prioritise(priority), Some(pool)) => {
                self.priority = Some(priority);
                return pool.tell(&FromHost::Priority { priority });
            }
            _ => self.connect(isolates),
        };
        if let Err(error) = done {
            self.failed(isolates, &error.to_string());
        }
    }

    fn connect(&mut self, isolates: &Isolates<'_>) -> io::Result<()> {
        let (pool, config) =
            (PoolConnection::new(self.address.connect()?), &isolates.shared.config);
        let setup =
            (!config.setup.is_empty()).then(|| sealed::of_bytes(&config.setup)).transpose()?;
        let needs = Needs {
            identity: isolates.identity.clone(),
            sandbox: config.sandbox == Sandbox::Required,
            file_limit: config.code_file_limit,
        };
        let fds = Vec::from_iter(setup.as_ref().map(AsFd::as_fd));
        sent(pool.send(&FromHost::Join { version: VERSION, needs }, &fds))?;
        (self.connection, self.joining) = (Some(pool), Some(Duration::ZERO));
        Ok(())
    }

    fn ask(
        &mut self,
        pool: &Arc<PoolConnection>,
        index: usize,
        isolates: &mut Isolates<'_>,
    ) -> io::Result<()> {
        let (shared, config) = (isolates.shared, &isolates.shared.config);
        let (control, memory) = Control::create(&config.settings().greeting(&[], &[]))?;
        let (output, printed) = Output::pipe()?;
        self.last_number += 1;
        let lease = Lease::new(self.last_number, pool);
        let handle =
            IsolateHandle::new(control, Route::Pool(lease.clone()), Some(output), config.clone());
        let isolate = SupervisedIsolate::new(handle, RunsIn::Pool(lease));
        let handle = isolate.handle.clone();
        let fresh = shared.change(|state| {
            state.scheduler.occupy(index, handle.clone());
            state.wakeups.dispatchers.push(index);
            state.scheduler.isolates[index].retry.is_some()
        });
        self.priority = shared.lock().demand().priority;
        let ask =
            FromHost::Ask { lease: self.last_number, priority: self.priority.unwrap_or(0), fresh };
        let mut fds = vec![memory.as_fd(), handle.control().notifier(), printed.as_fd()];
        fds.extend(config.profiles.as_ref().map(|store| store.0.as_fd()));
        isolates.all.push(isolate);
        sent(pool.send(&ask, &fds)).inspect_err(|_| end(isolates, self.last_number, None))
    }

    /// The pool cannot give this client an isolate for now.
    fn failed(&mut self, isolates: &mut Isolates<'_>, cause: &str) {
        let retry_at = self.back_off.fail();
        if isolates.all.iter().any(|it| it.handle.lease().is_some() && it.is_staying()) {
            return;
        }
        self.disconnect(isolates, cause);
        let was_away = std::mem::replace(&mut self.is_away, true);
        let message = format!("cannot use the pool at {:?}: {cause}", self.address.path);
        if !self.has_fall_back {
            isolates.report_outage(message, retry_at);
        } else if !was_away {
            let message = format!("{message}; an isolate of the client's own takes over meanwhile");
            isolates.shared.change(|state| state.warn(message));
        }
    }

    /// Ends the connection, and every lease with it.
    pub fn disconnect(&mut self, isolates: &mut Isolates<'_>, cause: &str) {
        let Some(pool) = self.connection.take() else { return };
        pool.hang_up();
        self.joining = None;
        let numbers: Vec<_> =
            isolates.all.iter().filter_map(|it| Some(it.handle.lease()?.number)).collect();
        for number in numbers {
            end(
                isolates,
                number,
                Some(Failure::new(
                    FailureKind::Crashed,
                    format!("the isolate was lost, as {cause}"),
                )),
            );
        }
    }

    pub fn charge(&mut self, isolates: &mut Isolates<'_>, time: Duration) {
        let limit = isolates.shared.config.start_timeout;
        self.joining = self.joining.map(|waited| waited + time);
        if self.joining >= Some(limit) {
            self.failed(isolates, &format!("it did not answer the handshake within {limit:?}"));
        }
    }

    /// Acts on what the pool has sent. A dispatcher may have read that.
    pub fn hear(&mut self, isolates: &mut Isolates<'_>, is_readable: bool) {
        let Some(pool) = self.connection.clone() else { return };
        if is_readable {
            pool.read();
        }
        for news in pool.take_news() {
            match news {
                _ if self.connection.is_none() => break,
                Ok((message, packet)) => self.handle(isolates, message, packet),
                Err(cause) => {
                    // Another pool may have taken its place, but that is worth only one try.
                    let fails =
                        self.joining.is_some() || std::mem::replace(&mut self.was_lost, true);
                    let had_asked = isolates.all.iter().any(|it| it.handle.awaits_grant());
                    let fails = fails && (had_asked || self.joining.is_some());
                    self.disconnect(isolates, &cause);
                    if fails {
                        self.failed(isolates, &cause);
                    }
                }
            }
        }
    }

    fn handle(&mut self, isolates: &mut Isolates<'_>, message: ToHost, packet: Packet) {
        match message {
            ToHost::Welcome { capacity, .. } => {
                (self.joining, self.is_away) = (None, false);
                isolates.shared.change(|state| {
                    (state.pool_capacity, state.outage) = (Some(capacity.max(1)), None)
                });
            }
            ToHost::Refused { lease, reason } => {
                lease.into_iter().for_each(|number| end(isolates, number, None));
                self.failed(isolates, &reason);
            }
            ToHost::Granted { lease, folder, introduction, .. } => {
                let files = <[_; 2]>::try_from(packet.fds).map(|fds| fds.map(File::from));
                let gauges = files.ok().map(|files| Gauges::of_files(files, folder));
                self.granted(isolates, lease, gauges, &introduction);
            }
            ToHost::Ended { lease, end: End::Returned {} } => end(isolates, lease, None),
            ToHost::Ended { lease, end: End::Died { signal, status } } => {
                let shared = isolates.shared;
                let Some(isolate) = find(isolates, lease) else { return };
                isolate.handle.exit.get_or_init(|| Exit::from_numbers((signal, status)));
                isolate.life = Life::Dead;
                isolate.read_output(shared);
                if let Some(cause) = isolate.handle.why_it_lost_its_cluster() {
                    self.failed(isolates, &cause);
                }
            }
            ToHost::Ended { lease, end: End::Killed { kind, reason } } => {
                let kind = FailureKind::from_number(kind).unwrap_or(FailureKind::Crashed);
                if let Some(isolate) = find(isolates, lease) {
                    isolate.handle.request_kill(Failure::new(kind, reason));
                    isolate.life = Life::Dead;
                }
            }
            ToHost::File { .. } | ToHost::Status {} => {}
        }
    }

    fn granted(
        &mut self,
        isolates: &mut Isolates<'_>,
        lease: u64,
        gauges: Option<Gauges>,
        introduction: &Introduction,
    ) {
        let shared = isolates.shared;
        isolates.identity.get_or_insert_with(|| introduction.identity.clone());
        let Some(isolate) = find(isolates, lease) else { return };
        if gauges.is_none() {
            let reason = "the host has no descriptors to spare for holding the isolate to limits";
            isolate.handle.request_kill(Failure::bailout(reason, false));
        }
        isolate.gauges = gauges.filter(|_| !introduction.is_relay());
        (self.back_off, self.was_lost) = (BackOff::default(), false);
        shared.change(|state| {
            state.note_grant(&isolate.handle, &shared.config);
            (state.outage, state.had_work, state.is_ticking) = (None, true, true);
        });
    }
}

/// If the pool has hung up, its last words or its silence are yet to be read, and tell more.
fn sent(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    result.or_else(|error| {
        if matches!(error.kind(), BrokenPipe | ConnectionReset) { Ok(()) } else { Err(error) }
    })
}

fn find<'a>(isolates: &'a mut Isolates<'_>, number: u64) -> Option<&'a mut SupervisedIsolate> {
    let has_it =
        |it: &&mut SupervisedIsolate| it.handle.lease().is_some_and(|it| it.number == number);
    isolates.all.iter_mut().filter(|it| it.life != Life::Dead).find(has_it)
}

/// Ends a lease in a way that is not the isolate's fault. `failure` is for a task that it was running.
fn end(isolates: &mut Isolates<'_>, number: u64, failure: Option<Failure>) {
    let shared = isolates.shared;
    let Some(isolate) = find(isolates, number) else { return };
    failure.into_iter().for_each(|failure| isolate.handle.request_kill(failure));
    shared.change(|state| state.retire(&isolate.handle));
    isolate.life = Life::Dead;
}
