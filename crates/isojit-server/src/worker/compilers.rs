//! A worker's isolates, each with the client that supervises it, kept by their hosts' settings.

use super::ends::end;
use super::forward::ToHost;
use super::slots::Slots;
use crate::Trouble;
use crate::options::WorkerOptions;
use isojit::{Cache, Client, ClientBuilder, FailureAction, Sandbox};
use isojit_channel::lock;
use isojit_dump::Escaped;
use isojit_protocol::handshake::{FEATURE_CONFINED, FEATURE_LISTED_PATHS, FEATURE_READS};
use isojit_server::VERSION;
use isojit_server::messages::end::Cause;
use isojit_server::messages::message::Kind;
use isojit_server::messages::{Empty, End, Ready, Settings};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::task::spawn_blocking;

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// For so many setups, the worker remembers what its compiler says of itself.
const KNOWN_SETUPS: usize = 256;

pub struct Compiler {
    pub client: Client,
    pub settings: Settings,
    pub setup: Arc<[u8]>,
    /// Who gets what the isolate prints.
    pub host: Arc<Mutex<Weak<ToHost>>>,
    pub has_worked: bool,
}

pub struct Compilers {
    options: Arc<WorkerOptions>,
    slots: Arc<Slots>,
    /// The one that has been idle longest comes first.
    idle: Mutex<VecDeque<Compiler>>,
    known: Mutex<HashMap<Vec<u8>, Ready>>,
    /// Held for a start that has no slot, so there is at most one isolate more than there are slots.
    pub extra: tokio::sync::Mutex<()>,
}

/// The lower of two limits, of which 0 is none.
pub fn lower(asked: u64, allowed: Option<u64>) -> Option<u64> {
    allowed.into_iter().chain((asked != 0).then_some(asked)).min()
}

fn builder(options: &WorkerOptions) -> ClientBuilder {
    let compiler = &options.compiler;
    let mut builder = Client::builder(compiler.isolate())
        .__forwards()
        .on_failure(FailureAction::Silent)
        .log(|_, message| tracing::warn!("{}", Escaped(message)))
        .idle_timeout(compiler.idle_timeout.map_or(IDLE_TIMEOUT, Into::into))
        .memory_limit(compiler.memory_limit.map(|size| size.as_u64()))
        .sandbox(compiler.sandbox);
    builder = compiler
        .start_timeout
        .map(Into::into)
        .into_iter()
        .fold(builder, ClientBuilder::start_timeout);
    builder = compiler.sandbox_read.iter().fold(builder, ClientBuilder::sandbox_read);
    builder = compiler.sandbox_env.iter().fold(builder, ClientBuilder::sandbox_env);
    let cache = options.cache.as_ref().map(|folder| {
        let cache =
            options.cache_size.iter().fold(Cache::new(folder), |it, size| it.size(size.as_u64()));
        let cache = options.cache_ignore_reads.iter().fold(cache, Cache::ignore_reads);
        options.cache_build.as_deref().into_iter().fold(cache, Cache::build_name)
    });
    cache.into_iter().fold(builder, ClientBuilder::cache)
}

impl Compilers {
    /// It starts no isolate, for want of a setup, but checks all else.
    pub fn new(options: Arc<WorkerOptions>, slots: Arc<Slots>) -> Result<Self, Trouble> {
        let (mut program, name) =
            options.compiler.isolate().__command()?.prepare(None, u64::MAX)?;
        program.pin().map_err(|error| format!("cannot start the isolate {name}: {error}"))?;
        builder(&options).lazy_start(true).start()?;
        let (idle, known, extra) = Default::default();
        Ok(Self { options, slots, idle, known, extra })
    }

    pub fn take_idle(&self, settings: &Settings) -> Option<Compiler> {
        let mut idle = lock(&self.idle);
        let at = idle.iter().rposition(|it| it.settings == *settings)?;
        idle.remove(at)
    }

    /// What a compiler with this setup has said of itself.
    pub fn known(&self, settings: &Settings) -> Option<Ready> {
        lock(&self.known).get(&settings.setup_hash).cloned()
    }

    pub async fn start(&self, settings: Settings, setup: Arc<[u8]>) -> Result<Compiler, End> {
        self.make_room(0).await;
        let (host, compiler) = (Arc::<Mutex<Weak<ToHost>>>::default(), &self.options.compiler);
        let gets_output = host.clone();
        let mut builder = builder(&self.options)
            .setup(&*setup)
            .message_limit(settings.message_limit as usize)
            .detailed_summaries(settings.costs)
            .output(move |bytes| {
                let host = lock(&gets_output).upgrade();
                host.inspect(|host| host.send(Kind::Output(Empty {}), bytes));
            });
        builder = lower(settings.file_limit, None)
            .into_iter()
            .fold(builder, ClientBuilder::code_file_limit);
        let tasks = lower(settings.recycle_tasks, compiler.recycle_after_tasks);
        builder = tasks.into_iter().fold(builder, ClientBuilder::recycle_after_tasks);
        let by_limit = compiler.memory_limit.map(|size| size.as_u64() / 4 * 3);
        let bytes = compiler.recycle_above_memory.map(|size| size.as_u64()).or(by_limit);
        builder = lower(settings.recycle_bytes, bytes)
            .into_iter()
            .fold(builder, ClientBuilder::recycle_above_memory);
        let started = spawn_blocking(|| builder.start()).await.expect("a panic ends the process");
        let client = started.map_err(|error| end(Cause::FailedStart, &error.to_string()))?;
        Ok(Compiler { client, settings, setup, host, has_worked: false })
    }

    /// What a relay is told of a compiler.
    pub fn introduce(&self, compiler: &Compiler) -> Ready {
        let introduction = compiler.client.__introduction().expect("it has started");
        let shortfall = introduction.shortfall.as_deref().and_then(|it| it.split_once(": "));
        let remark = match shortfall {
            _ if self.options.compiler.sandbox == Sandbox::Off => {
                "the worker runs without the sandbox"
            }
            shortfall => shortfall.map_or("", |(_, why)| why),
        };
        let ready = Ready {
            version: VERSION,
            confinement: introduction.features
                & (FEATURE_CONFINED | FEATURE_LISTED_PATHS | FEATURE_READS),
            remark: remark.into(),
            slice_ns: self.options.time_slice.as_nanos().try_into().unwrap_or(u64::MAX),
            identity: introduction.identity,
        };
        let mut known = lock(&self.known);
        if known.len() >= KNOWN_SETUPS {
            known.clear();
        }
        known.insert(compiler.settings.setup_hash.clone(), ready.clone());
        ready
    }

    /// `own_slots` is 1 if the caller's slot is about to be free, and otherwise 0.
    pub async fn put_back(&self, compiler: Compiler, own_slots: usize) {
        lock(&self.idle).push_back(compiler);
        self.make_room(own_slots).await;
    }

    /// Ends the idle ones for which no slot is left.
    async fn make_room(&self, own_slots: usize) {
        self.keep_only((self.slots.count + own_slots).saturating_sub(self.slots.busy())).await;
    }

    /// It waits for the cache's last writes.
    pub async fn end_all(&self) {
        self.keep_only(0).await;
    }

    async fn keep_only(&self, count: usize) {
        let surplus: Vec<_> = {
            let mut idle = lock(&self.idle);
            let surplus = idle.len().saturating_sub(count);
            idle.drain(..surplus).collect()
        };
        if !surplus.is_empty() {
            let _ = spawn_blocking(|| drop(surplus)).await;
        }
    }
}
