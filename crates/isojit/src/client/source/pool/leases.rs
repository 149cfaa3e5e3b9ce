//! Keeping a client supplied with a pool's isolates.
//!
//! The client makes a channel and fills its slots first, and only then asks. So an isolate that comes free
//! goes on at once, even if the host is not running just then.

use super::connection::{PoolAddress, PoolConnection};
use super::lease::Lease;
use super::silence::{Due, Silence};
use crate::client::model::Config;
use crate::client::state::{Demand, IsolateHandle, State};
use crate::client::supervise::{Held, Role, Stock, Supplier};
use crate::{Error, FailureKind};
use isojit_channel::linux::gauge::Gauges;
use isojit_channel::linux::process::{Exit, Output};
use isojit_channel::linux::sealed;
use isojit_channel::{Control, Packet};
use isojit_process::{BackOff, Elapsed, Fate, IsolateSpec, Supervised, Verdict};
use isojit_protocol::handshake::{IDENTITY_LIMIT, VERSION, other_version};
use isojit_protocol::pool::{End, FromHost, Needs, SETUP_LIMIT, ToHost};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Once a pool has ended, tasks with no fall-back wait this long for another to take its place.
const RESTART_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
enum Step {
    Connect,
    /// With the index that is to get the isolate.
    Ask(usize),
    Prioritise(i32),
}

struct Connected {
    pool: Arc<PoolConnection>,
    /// How long it has waited for its welcome, until that comes.
    joining: Option<Duration>,
    welcomed_at: Option<Instant>,
    /// As the pool has it.
    priority: Option<i32>,
    silence: Silence,
    leases: Vec<(Lease, Arc<IsolateHandle>)>,
}

#[derive(Default)]
struct Restart {
    /// When the client first needed the next pool, and found none.
    missed_at: Option<Instant>,
}

pub struct Leases {
    address: PoolAddress,
    spec: Arc<IsolateSpec>,
    connected: Option<Connected>,
    /// What [`Supplier::supply`] is to do.
    step: Option<Step>,
    /// Set if a pool has ended, and none has granted anything since.
    restart: Option<Restart>,
    last_number: u64,
}

impl Leases {
    pub fn new(address: PoolAddress, config: &Config) -> Result<Self, Error> {
        if config.spec.setup.len() as u64 > SETUP_LIMIT {
            return Err(Error::invalid("the setup for a pool can have at most 16 MiB"));
        }
        if config.identity.as_ref().is_some_and(|identity| identity.len() > IDENTITY_LIMIT) {
            return Err(Error::invalid("no isolate has an identity of more than 1,024 bytes"));
        }
        let spec = config.spec.clone().into();
        Ok(Self { address, spec, connected: None, step: None, restart: None, last_number: 0 })
    }

    fn next_step(&self, stock: &Stock<'_>, state: &State, now: Instant) -> Option<Step> {
        let may_try = stock.back_off.left(now).is_none();
        let Some(connected) = &self.connected else {
            let is_away = stock.role == Role::OnTrial;
            let is_starting = awaits_welcome(state) && !is_away;
            let has_work =
                state.tasks_for_isolates() > 0 || is_away && stock.has_fall_back && state.had_work;
            return (may_try && (is_starting || has_work)).then_some(Step::Connect);
        };
        let Demand { vacancy, priority } = state.demand();
        match (vacancy, priority) {
            (Some(index), _) if may_try && connected.joining.is_none() => Some(Step::Ask(index)),
            (_, Some(priority)) if connected.priority != Some(priority) => {
                Some(Step::Prioritise(priority))
            }
            _ => None,
        }
    }

    fn connect(&mut self, stock: &Stock<'_>) -> io::Result<()> {
        let pool = PoolConnection::to(&self.address)?;
        let setup = &self.spec.setup;
        let setup = (!setup.is_empty()).then(|| sealed::of_bytes(setup)).transpose()?;
        let needs = Needs {
            identity: stock.shared.lock().identity.clone(),
            sandbox: self.spec.needs_sandbox(),
            file_limit: self.spec.code_file_limit,
        };
        let fds = Vec::from_iter(setup.as_ref().map(AsFd::as_fd));
        sent(pool.send(&FromHost::Join { version: VERSION, needs }, &fds))?;
        self.connected = Some(Connected {
            pool,
            joining: Some(Duration::ZERO),
            welcomed_at: None,
            priority: None,
            silence: Silence::default(),
            leases: Vec::new(),
        });
        Ok(())
    }

    fn ask(&mut self, stock: &mut Stock<'_>, index: usize) -> io::Result<()> {
        let Some(connected) = &mut self.connected else { return Ok(()) };
        let shared = stock.shared;
        let (control, memory) = Control::create(&self.spec.settings().greeting(&[], &[]))?;
        let (output, printed) = Output::pipe()?;
        self.last_number += 1;
        let lease = Lease::new(self.last_number, &connected.pool);
        let fate = Fate::new(Some(output), self.spec.code_file_limit);
        let mut supervised = Supervised::new(lease.clone(), fate, self.spec.clone());
        supervised.come_up();
        let handle = stock.add(supervised, control, Arc::new(lease.clone()));
        connected.leases.push((lease, handle.clone()));
        let fresh = shared.change(|state| {
            state.scheduler.occupy(index, handle.clone());
            state.wakeups.dispatchers.push(index);
            state.scheduler.isolates[index].retry.is_some()
        });
        connected.priority = shared.lock().demand().priority;
        let priority = connected.priority.unwrap_or(0);
        let mut fds = vec![memory.as_fd(), handle.control().notifier(), printed.as_fd()];
        fds.extend(shared.config.profiles.as_ref().map(|store| store.0.as_fd()));
        let asked =
            connected.pool.send(&FromHost::Ask { lease: self.last_number, priority, fresh }, &fds);
        sent(asked).inspect_err(|_| self.end(stock, self.last_number))
    }

    /// The isolate of a lease that has not ended.
    fn find<'s>(&self, stock: &'s mut Stock<'_>, number: u64) -> Option<(&Lease, &'s mut Held)> {
        let (lease, handle) =
            self.connected.as_ref()?.leases.iter().find(|(it, _)| it.number == number)?;
        let held = stock
            .isolates
            .iter_mut()
            .find(|it| Arc::ptr_eq(&it.handle, handle) && !it.is_dead())?;
        Some((lease, held))
    }

    /// Ends a lease in a way that is not the isolate's fault.
    fn end(&self, stock: &mut Stock<'_>, number: u64) {
        let shared = stock.shared;
        if let Some((_, held)) = self.find(stock, number) {
            shared.change(|state| state.retire(&held.handle));
            held.supervised.note_death();
        }
    }

    /// Ends the connection, and every lease with it.
    fn disconnect(&mut self, stock: &mut Stock<'_>, cause: &str) {
        let Some(connected) = self.connected.take() else { return };
        let shared = stock.shared;
        // Before the hang-up, at which the pool has the compilers give up.
        for held in stock.isolates.iter_mut().filter(|it| !it.is_dead()) {
            let reason = format!("the isolate was lost, as {cause}");
            held.handle.fate.condemn(Verdict::new(FailureKind::Crashed, reason));
            shared.change(|state| state.retire(&held.handle));
            held.supervised.note_death();
        }
        connected.pool.hang_up();
    }

    /// The pool has hung up. Another may have taken its place, or be about to.
    fn lost(&mut self, stock: &mut Stock<'_>, cause: &str, now: Instant) {
        let Some(Connected { joining, welcomed_at, .. }) = self.connected else { return };
        if welcomed_at.is_some_and(|at| now - at >= RESTART_PATIENCE) {
            self.restart = None;
        }
        let has_asked = stock.isolates.iter().any(|it| !it.handle.is_introduced());
        let has_failed = joining.is_some() || has_asked && self.restart.is_some();
        self.restart.get_or_insert_default();
        self.disconnect(stock, cause);
        if has_failed {
            self.await_restart(stock, cause, now);
        }
    }

    /// There is no pool just now.
    fn await_restart(&mut self, stock: &mut Stock<'_>, cause: &str, now: Instant) {
        let patience = RESTART_PATIENCE.min(self.spec.start_timeout);
        let missed_at = self.restart.as_mut().map(|it| *it.missed_at.get_or_insert(now));
        if stock.has_fall_back || missed_at.is_none_or(|at| now - at >= patience) {
            return self.failed(stock, cause, now);
        }
        // The pauses stay at their shortest, as the wait has an end.
        stock.back_off = BackOff::default();
        stock.back_off.fail(now);
    }

    fn handle(&mut self, stock: &mut Stock<'_>, message: ToHost, packet: Packet, now: Instant) {
        let shared = stock.shared;
        match message {
            ToHost::Welcome { version, .. } if version != VERSION => {
                self.failed(stock, &other_version("it", version, "this host"), now);
            }
            ToHost::Welcome { capacity, .. } => {
                if let Some(connected) = &mut self.connected {
                    connected.joining = None;
                    connected.welcomed_at = Some(now);
                }
                shared.change(|state| {
                    state.on_demand = Some(capacity.max(1));
                    stock.recover(state);
                });
            }
            ToHost::Refused { lease, reason } => {
                if let Some(number) = lease {
                    self.end(stock, number);
                }
                self.failed(stock, &reason, now);
            }
            ToHost::Granted { lease, folder, .. } => self.granted(stock, lease, folder, packet),
            ToHost::Ended { lease, end: End::Returned {} } => self.end(stock, lease),
            ToHost::Ended { lease, end } => {
                let Some((_, Held { supervised, handle })) = self.find(stock, lease) else {
                    return;
                };
                if let End::Died { signal, status } = end {
                    handle.fate.exit.get_or_init(|| Exit::from_numbers((signal, status)));
                } else if let End::Killed { kind, reason } = end {
                    let kind = FailureKind::from_number(kind).unwrap_or(FailureKind::Crashed);
                    handle.fate.condemn(Verdict::new(kind, reason));
                }
                supervised.note_death();
            }
            ToHost::File { .. } | ToHost::Pong {} | ToHost::Status {} => {}
        }
    }

    fn granted(&mut self, stock: &mut Stock<'_>, number: u64, folder: u32, packet: Packet) {
        let shared = stock.shared;
        let Some((lease, Held { supervised, handle })) = self.find(stock, number) else { return };
        shared.change(|state| {
            lease.note_grant(shared, state, handle);
            state.outage = None;
            state.note_work();
        });
        match <[_; 2]>::try_from(packet.fds) {
            _ if handle.source().stands_in() => {}
            Ok(fds) => supervised.gauges = Some(Gauges::of_files(fds.map(File::from), folder)),
            Err(_) => {
                let reason =
                    "the host has no descriptors to spare for holding the isolate to limits";
                handle.fate.condemn(Verdict::new(FailureKind::Bailout, reason));
            }
        }
        stock.back_off = BackOff::default();
        self.restart = None;
    }
}

impl Supplier for Leases {
    /// It also gives up the waits that have no task left.
    fn is_due(&mut self, stock: &Stock<'_>, state: &mut State, now: Instant) -> bool {
        for handle in stock.isolates.iter().map(|it| &it.handle).filter(|it| !it.is_introduced()) {
            if state.index_of(handle).is_some_and(|it| state.scheduler.isolates[it].load() == 0) {
                state.retire(handle);
            }
        }
        self.step = self.next_step(stock, state, now);
        self.step.is_some()
    }

    fn supply(&mut self, stock: &mut Stock<'_>, now: Instant) -> io::Result<()> {
        match (self.step.take(), &mut self.connected) {
            (Some(Step::Connect), _) => {
                if let Err(error) = self.connect(stock) {
                    self.await_restart(stock, &error.to_string(), now);
                }
            }
            (Some(Step::Ask(index)), _) => self.ask(stock, index)?,
            (Some(Step::Prioritise(priority)), Some(connected)) => {
                connected.priority = Some(priority);
                connected.pool.tell(&FromHost::Priority { priority });
            }
            _ => {}
        }
        Ok(())
    }

    fn failed(&mut self, stock: &mut Stock<'_>, cause: &str, now: Instant) {
        if stock.isolates.iter().any(Held::is_staying) {
            stock.back_off.fail(now);
        } else {
            self.disconnect(stock, cause);
            stock.give_up(format!("cannot use the pool at {:?}: {cause}", self.address.path), now);
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.connected.as_ref()?.pool.as_fd())
    }

    fn next_look(&self) -> Option<Instant> {
        self.connected.as_ref()?.silence.next_look
    }

    /// Acts on what the pool has sent. A dispatcher may have read that.
    fn look(&mut self, stock: &mut Stock<'_>, is_readable: bool, now: Instant) {
        let Some(pool) = self.connected.as_ref().map(|it| it.pool.clone()) else { return };
        if is_readable {
            pool.read();
        }
        let news = pool.take_news();
        let has_heard = !news.is_empty();
        for news in news {
            match news {
                _ if self.connected.is_none() => return,
                Ok((message, packet)) => self.handle(stock, message, packet, now),
                Err(cause) => self.lost(stock, &cause.to_string(), now),
            }
        }
        let Some(connected) = &mut self.connected else { return };
        connected.leases.retain(|(_, handle)| !handle.control().is_closed());
        let is_expecting =
            connected.joining.is_some() || stock.isolates.iter().any(|it| !it.is_dead());
        match connected.silence.look(is_expecting, has_heard, now) {
            Due::Nothing => {}
            Due::Ping => pool.tell(&FromHost::Ping {}),
            Due::GivingUp => {
                let cause = "the pool has stopped answering";
                self.disconnect(stock, cause);
                self.failed(stock, cause, now);
            }
        }
    }

    /// It times its welcome, and a pause while tasks or the start wait.
    fn needs_ticks(&self, stock: &Stock<'_>, state: &State, now: Instant) -> bool {
        let is_joining = self.connected.as_ref().is_some_and(|it| it.joining.is_some());
        let pauses = stock.role == Role::Serves && stock.back_off.left(now).is_some();
        is_joining || pauses && (state.tasks_for_isolates() > 0 || awaits_welcome(state))
    }

    fn tick(&mut self, stock: &mut Stock<'_>, elapsed: Elapsed, now: Instant) {
        let Some(Connected { joining: Some(waited), .. }) = &mut self.connected else { return };
        *waited += elapsed.running;
        let limit = self.spec.start_timeout;
        if *waited >= limit {
            self.failed(stock, &format!("it did not answer the handshake within {limit:?}"), now);
        }
    }

    fn close(&mut self, stock: &mut Stock<'_>) {
        self.disconnect(stock, "the client has ended");
    }
}

/// Whether the client is to start, and no pool has welcomed it yet.
fn awaits_welcome(state: &State) -> bool {
    state.wants_isolates && state.on_demand.is_none()
}

/// If the pool has hung up, its last words or its silence are yet to be read, and tell more.
fn sent(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    match result {
        Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset) => Ok(()),
        result => result,
    }
}
