//! A worker's compilers, kept by their hosts' settings.

use super::cache::Cache;
use super::compiler::Compiler;
use super::slots::Slots;
use super::supervisor::Supervisor;
use super::task::lower;
use crate::Trouble;
use crate::options::WorkerOptions;
use isojit::Sandbox;
use isojit_cache::SEARCH_PATHS;
use isojit_process::{Command, IsolateSpec, Purpose};
use isojit_protocol::handshake::flags;
use isojit_server::VERSION;
use isojit_server::messages::{End, Ready, Settings};
use parking_lot::Mutex;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{OwnedMutexGuard, Semaphore};

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// For so many setups, the worker remembers what its compiler says of itself.
const KNOWN_SETUPS: usize = 256;
/// So many starts can run that have no slot, and only learn what a setup's compiler is.
const FIRST_STARTS: usize = 8;

/// Runs what blocks on a thread for such work.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("a panic ends the process")
}

pub struct Compilers {
    /// With the worker's own limits, and no setup.
    pub spec: Arc<IsolateSpec>,
    command: Command,
    supervisor: Arc<Supervisor>,
    cache: Option<Arc<Cache>>,
    slots: Arc<Slots>,
    time_slice: Duration,
    /// The one that has been idle longest comes first.
    idle: Mutex<VecDeque<(Settings, Compiler)>>,
    /// These two are by the setups' hashes.
    known: Mutex<HashMap<Vec<u8>, Ready>>,
    turns: Mutex<HashMap<Vec<u8>, Weak<tokio::sync::Mutex<()>>>>,
    pub first_starts: Semaphore,
}

impl Compilers {
    /// It starts no isolate, but checks all else.
    pub fn new(options: &WorkerOptions, slots: Arc<Slots>) -> Result<Self, Trouble> {
        let mut spec = options.compiler.spec();
        spec.limits.deadline = options.deadline.map(Into::into);
        // Any host may have a cache.
        spec.watches_reads = true;
        spec.only_variables = options.cache.is_some().then_some(&SEARCH_PATHS);
        spec.settle()?;
        let idle_timeout = options.compiler.idle_timeout.map_or(IDLE_TIMEOUT, Into::into);
        let compilers = Self {
            spec: spec.into(),
            command: options.compiler.isolate().try_into()?,
            supervisor: Supervisor::start(idle_timeout)?,
            cache: Cache::open(options)?,
            slots,
            time_slice: *options.time_slice,
            idle: Mutex::default(),
            known: Mutex::default(),
            turns: Mutex::default(),
            first_starts: Semaphore::new(FIRST_STARTS),
        };
        let Self { command, spec, supervisor, cache, .. } = &compilers;
        Compiler::new(command, spec.clone(), supervisor.clone(), cache.as_ref())
            .map_err(|end| end.reason)?;
        Ok(compilers)
    }

    /// The worker's spec, with what a host asks for.
    pub fn spec_for(&self, settings: &Settings, setup: Vec<u8>) -> Arc<IsolateSpec> {
        let own = &*self.spec;
        Arc::new(IsolateSpec {
            setup: setup.into(),
            message_limit: settings.message_limit as usize,
            measures_costs: settings.costs,
            code_file_limit: lower(settings.file_limit, None).unwrap_or(own.code_file_limit),
            recycle_tasks: lower(settings.recycle_tasks, own.recycle_tasks),
            recycle_bytes: lower(settings.recycle_bytes, own.recycles_above()),
            ..own.clone()
        })
    }

    pub fn take_idle(&self, settings: &Settings) -> Option<Compiler> {
        let mut idle = self.idle.lock();
        let at = idle.iter().rposition(|(its, _)| its == settings)?;
        let (_, compiler) = idle.remove(at)?;
        compiler.set_idle(false);
        Some(compiler)
    }

    /// What a compiler with this setup has said of itself.
    pub fn known(&self, settings: &Settings) -> Option<Ready> {
        self.known.lock().get(&settings.setup_hash).cloned()
    }

    /// Of the streams that find one setup unknown, one starts it while the others wait. Other setups go on.
    pub async fn turn_at(&self, settings: &Settings) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.turns.lock();
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(&settings.setup_hash).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(settings.setup_hash.clone(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    /// Makes a compiler, and waits until its isolate is up.
    pub async fn start(
        &self,
        spec: Arc<IsolateSpec>,
        purpose: Purpose<'static>,
    ) -> Result<Compiler, End> {
        let command = self.command.clone();
        let supervisor = self.supervisor.clone();
        let cache = self.cache.clone();
        blocking(move || {
            let mut compiler = Compiler::new(&command, spec, supervisor, cache.as_ref())?;
            compiler.await_isolate(purpose, &compiler.stop())?;
            Ok(compiler)
        })
        .await
    }

    /// Only finds out whether such a compiler starts.
    pub async fn try_start(
        &self,
        spec: Arc<IsolateSpec>,
        purpose: Purpose<'static>,
    ) -> Result<(), End> {
        let mut compiler = self.start(spec, purpose).await?;
        blocking(move || compiler.end_isolate()).await;
        Ok(())
    }

    /// What a relay is told of a compiler.
    pub fn introduce(&self, settings: &Settings, compiler: &Compiler) -> Ready {
        let introduction = compiler.introduction.clone().expect("it has started");
        let ready = Ready {
            version: VERSION,
            identity: introduction.identity,
            confinement: introduction.flags & (flags::CONFINED | flags::READS_LISTED_PATHS),
            remark: match self.spec.sandbox {
                Sandbox::Off => "the worker runs without the sandbox".into(),
                _ => introduction.remark,
            },
            slice_ns: self.time_slice.as_nanos().try_into().unwrap_or(u64::MAX),
        };
        let mut known = self.known.lock();
        if known.len() >= KNOWN_SETUPS {
            known.clear();
        }
        known.insert(settings.setup_hash.clone(), ready.clone());
        ready
    }

    /// `own_slots` is 1 if the caller's slot is about to be free, and otherwise 0.
    pub async fn put_back(&self, settings: Settings, compiler: Compiler, own_slots: usize) {
        compiler.set_idle(true);
        self.idle.lock().push_back((settings, compiler));
        self.make_room(own_slots).await;
    }

    /// Ends the idle ones for which no slot is left.
    pub async fn make_room(&self, own_slots: usize) {
        self.keep_only((self.slots.count + own_slots).saturating_sub(self.slots.busy())).await;
    }

    /// It waits for the cache's last writes, unless the disk has stopped answering.
    pub async fn end_all(&self) {
        self.keep_only(0).await;
        if let Some(cache) = self.cache.clone() {
            blocking(move || cache.folder.close()).await;
        }
    }

    async fn keep_only(&self, count: usize) {
        let surplus: Vec<_> = {
            let mut idle = self.idle.lock();
            let surplus = idle.len().saturating_sub(count);
            idle.drain(..surplus).collect()
        };
        for (_, mut compiler) in surplus {
            blocking(move || compiler.end_isolate()).await;
        }
    }
}
