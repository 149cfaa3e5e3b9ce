//! The client as the host holds it.

use super::builder::ClientBuilder;
use super::inputs::{Gathering, check_size, share_priority};
use super::isolate::{Isolate, Place};
use super::stats::ClientStats;
use super::ticket::Ticket;
use crate::client::cache::CacheStage;
use crate::client::dispatch::{Driver, refuse_in_callback};
use crate::client::model::{
    AcceptedTask, Admission, ClientInfo, Config, EventKind, Input, Rejected, Task, instant_after,
};
use crate::client::schedule::{PendingCallback, Queued, TaskPayload};
use crate::client::state::{Phase, Shared, State};
use crate::client::supervise::Supervisor;
use crate::{Cache, Error, ErrorKind, lock};
use isojit_channel::linux::os;
use isojit_channel::linux::signals::spawn_thread;
use isojit_process::Limits;
use isojit_protocol::inputs::looks_joined;
use std::fmt;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

/// A runtime's connection to its isolates. Share it between threads as you like.
///
/// Dropping it is [`Shutdown::Cancel`].
pub struct Client {
    driver: Arc<Driver>,
    cache: Option<Arc<CacheStage>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// A thread isolate's factory is the host's, so the supervisor must not be the last to hold it.
    places: Vec<Place>,
}

/// What becomes of unfinished tasks at [`Client::shutdown`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shutdown {
    /// They get this long to finish, and the rest are cancelled.
    Drain(Duration),
    /// They are cancelled.
    Cancel,
}

impl Client {
    /// Begins to configure a client whose compilers run in `isolate`.
    pub fn builder(isolate: Isolate) -> ClientBuilder {
        ClientBuilder::new(isolate)
    }

    pub(super) fn start(
        places: Vec<Place>,
        config: Config,
        cache: Option<Cache>,
    ) -> Result<Self, Error> {
        let suppliers = places.iter().map(|place| place.supplier(&config));
        let suppliers = suppliers.collect::<Result<Vec<_>, _>>()?;
        let driver = new_client_info()
            .and_then(|info| Shared::new(config.into(), info))
            .and_then(|shared| Driver::new(shared.into()))
            .map_err(|error| Error::io("set up the client", error))?;
        let shared = driver.shared.clone();
        let programs: Vec<_> = suppliers.iter().map(|supplier| supplier.program()).collect();
        let cache =
            cache.map(|cache| CacheStage::install(&cache, &shared, &programs)).transpose()?;
        let spawn = |name: String, body: Box<dyn FnOnce(&Shared) + Send>| {
            let shared = shared.clone();
            spawn_thread(name, move || body(&shared))
                .map_err(|error| Error::io("start a thread", error))
        };
        let supervise = |shared: &Shared| Supervisor::new(shared, suppliers).run();
        let threads = Mutex::new(vec![spawn("isojit-watch".into(), Box::new(supervise))?]);
        // From here on, an error drops the client, which ends the threads that did start.
        let client = Self { driver: driver.into(), cache, threads, places };
        let dispatchers = if shared.config.manual { 0 } else { shared.config.isolates };
        for index in 0..dispatchers {
            let thread =
                spawn(format!("isojit-{index}"), Box::new(client.driver.thread_body(index)))?;
            lock(&client.threads).push(thread);
        }
        client.await_isolates().map(|()| client)
    }

    fn shared(&self) -> &Shared {
        &self.driver.shared
    }

    fn await_isolates(&self) -> Result<(), Error> {
        let (shared, config) = (self.shared(), &self.shared().config);
        let wanted = if config.lazy { 0 } else { config.isolates + usize::from(config.spare) };
        let mut state = shared.lock();
        while state.isolates_started < wanted as u64
            && state.wants_isolates
            && state.on_demand.is_none()
        {
            let outage = state.outage.as_ref().map(|outage| &outage.message);
            if let Some(message) = state.defect.as_ref().or(outage) {
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            state = shared.await_change(state, None);
        }
        Ok(())
    }

    /// Queues a task. It never blocks, and of the host's code runs only
    /// [`Listener::interest`](crate::Listener::interest), so callbacks may use it.
    ///
    /// A task that is not taken comes back in the error: when the queue is full, the request is
    /// over the message limit, no isolate can be started, or the client has shut down.
    pub fn submit(&self, mut task: Task) -> Result<Ticket, Rejected> {
        let (shared, config) = (self.shared(), &self.shared().config);
        let limits = match self.check(&task) {
            Ok(limits) => limits,
            Err(error) => return Err(Rejected { error, task: Box::new(task) }),
        };
        #[cfg(feature = "tracing")]
        {
            task.submitter = tracing::Span::current();
        }
        let listeners = config.listeners.iter().chain(&task.listeners);
        let interests: Box<[_]> = listeners.map(|listener| listener.interest()).collect();
        let queued_at = os::now();
        let live_handles = shared.counters.live_handles.clone();
        let cache = self.cache.as_ref().filter(|_| CacheStage::covers(&task, &interests, config));
        let is_staged = cache.is_some();
        // A recorded request has been joined already.
        let awaits_inputs =
            !task.inputs.is_empty() || task.recorded.is_none() && looks_joined(&task.request);
        let key = cache.filter(|_| !awaits_inputs).map(|cache| cache.key(&task));
        let (status, gathering) = shared.change(|state| {
            let waiting = state.scheduler.waiting();
            if let Err(error) = admit(state, waiting, is_staged, config) {
                return Err(Rejected { error, task: Box::new(task) });
            }
            let queue_length = waiting + 1;
            let gathering = awaits_inputs.then(|| Gathering::take_from(&mut task, cache.cloned()));
            let admission = Admission {
                interests,
                limits,
                queued_at,
                queue_length,
                live_handles,
                is_staged,
                awaits_inputs,
            };
            let task = Arc::new(AcceptedTask::new(task, admission));
            if task.interests.iter().any(|interest| interest.covers(EventKind::Queued)) {
                state.pending.push(PendingCallback::Queued(Arc::downgrade(&task)));
            }
            let (status, payload) = (task.status().clone(), TaskPayload { task, retry: None });
            let queued = Queued { status: status.clone(), retry_on: None, payload };
            state.unresolved += 1;
            match (&gathering, cache.zip(key)) {
                (Some(gathering), _) => {
                    status.set_needs(gathering.needs());
                    state.scheduler.held.insert(status.id, queued);
                    share_priority(shared, state, &status);
                }
                (None, Some((cache, key))) => cache.hold(state, queued, key),
                (None, None) => state.enqueue(queued),
            }
            Ok((status, gathering))
        })?;
        if let Some(gathering) = gathering {
            gathering.await_inputs(&self.driver.shared, status.id);
        }
        Ok(Ticket { driver: self.driver.clone(), status })
    }

    /// Gives a task's limits, if it can be taken at all.
    fn check(&self, task: &Task) -> Result<Limits, Error> {
        let shared = self.shared();
        shared.check_process()?;
        check_size(task.name.len() + task.request.len(), "a name and request", shared)?;
        let own = Arc::as_ptr(&self.driver).addr();
        if task.inputs.iter().any(|it| matches!(it, Input::CodeOf { client, .. } if *client != own))
        {
            return Err(Error::invalid("a task can run only after tasks of the same client"));
        }
        shared.config.spec.limits_for(task.limits).map_err(Error::invalid)
    }

    /// In manual dispatch, runs the callbacks that are due, and returns without waiting for more.
    /// If another thread is dispatching, it leaves them to that one.
    pub fn poll(&self) -> Result<(), Error> {
        self.shared().check_process()?;
        refuse_in_callback("poll")?;
        if !self.shared().config.manual {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "poll needs a client with manual dispatch",
            ));
        }
        self.driver.poll();
        Ok(())
    }

    /// In manual dispatch, the descriptor that is readable when [`poll`](Self::poll) is due. It
    /// stays the same for the client's life. Only watch it: do not read it.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.driver.descriptor()
    }

    /// The store that its compilers can read.
    pub fn profiles(&self) -> Option<&crate::ProfileStore> {
        self.shared().config.profiles.as_ref()
    }

    /// The client's state now. In a forked child it is all zeros.
    pub fn stats(&self) -> ClientStats {
        match self.shared().check_process() {
            Ok(()) => ClientStats::of(self.shared(), self.cache.as_deref()),
            Err(_) => ClientStats::default(),
        }
    }

    /// Waits until the [cache](ClientBuilder::cache) has written what has been compiled. Only a process
    /// that may exit without a [`shutdown`](Self::shutdown) needs it. A disk that has stopped answering is
    /// not waited for.
    pub fn flush_cache(&self) {
        if let (Some(cache), Ok(())) = (&self.cache, self.shared().check_process()) {
            cache.store.folder.flush();
        }
    }

    /// Refuses new tasks, resolves every ticket, and ends the isolates and the library's threads.
    ///
    /// Besides the time to drain, it takes at most the [grace for a cancel](ClientBuilder::cancel_grace),
    /// the [grace](ClientBuilder::grace) for an exit, and whatever the host's own callbacks and the
    /// cache's last writes take.
    pub fn shutdown(&self, how: Shutdown) -> Result<(), Error> {
        let shared = self.shared();
        shared.check_process()?;
        refuse_in_callback("shutdown")?;
        if let Shutdown::Drain(time) = how {
            shared.change(|state| state.phase = state.phase.max(Phase::Draining));
            self.driver.leave_to_dispatchers();
            self.driver.wait_until(instant_after(time), State::is_drained);
        }
        self.cancel_all();
        self.driver.await_close();
        for thread in lock(&self.threads).drain(..) {
            // A panic has been logged where it happened.
            let _ = thread.join();
        }
        Ok(())
    }

    fn cancel_all(&self) {
        self.shared().change(|state| {
            state.phase = state.phase.max(Phase::Cancelling);
            state.scheduler.cancel_all();
            state.note_work();
        });
    }
}

fn new_client_info() -> std::io::Result<ClientInfo> {
    const BASE_58: &[u8; 58] = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
    let digit = |byte: u8| char::from(BASE_58[usize::from(byte) % 58]);
    let ecid = os::random::<8>()?.into_iter().map(digit).collect();
    Ok(ClientInfo { ecid, epoch: (SystemTime::now(), os::now()) })
}

fn admit(state: &State, waiting: usize, may_hit: bool, config: &Config) -> Result<(), Error> {
    let backing_off = state.outage.as_ref().filter(|outage| Instant::now() < outage.retry_at);
    // A cancelled task holds its request until dispatch has told of it.
    let waiting = waiting + state.pending.dequeued;
    if let Some(defect) = &state.defect {
        Err(Error::new(ErrorKind::Unavailable, defect))
    } else if state.phase != Phase::Open {
        Err(Error::new(ErrorKind::Shutdown, "the client has shut down"))
    } else if let Some(outage) =
        backing_off.filter(|_| state.scheduler.isolates_up() == 0 && !may_hit)
    {
        Err(Error::new(ErrorKind::Unavailable, &outage.message))
    } else if waiting >= config.queue_capacity {
        Err(Error::new(ErrorKind::QueueFull, format!("the queue is full, with {waiting} tasks")))
    } else {
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        match self.shutdown(Shutdown::Cancel).map_err(|error| error.kind()) {
            Ok(()) => {}
            // The threads, locks and mappings are the parent's: none of it may be touched.
            Err(ErrorKind::Forked) => std::mem::forget((
                self.driver.clone(),
                std::mem::take(&mut self.threads),
                std::mem::take(&mut self.places),
            )),
            // A callback cannot wait for dispatch, so the threads wind down by themselves.
            Err(_) => {
                self.cancel_all();
                self.driver.close_after_callback();
            }
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({})", self.shared().info.ecid)
    }
}
