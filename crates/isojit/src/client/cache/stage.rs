//! The cache behind the client's seam.

use super::hit::look_up;
use super::keeping::Keeper;
use super::store::{Count, Store};
use super::tasks::Known;
use crate::cache::unusable;
use crate::client::model::{Config, Interest, Status, Task};
use crate::client::schedule::QueuedTask;
use crate::client::state::{FrontStage, IsolateHandle, Shared, State, Witness};
use crate::{Cache, CacheUse, Error, lock};
use isojit_cache::{Digest, Folder, Inputs, Keys, KeysError, Named, Options, SEARCH_PATHS};
use isojit_channel::linux::process::Program;
use std::sync::{Arc, Mutex, Weak};

/// What the isolate with one index has read.
type IsolateInputs = Option<(Weak<IsolateHandle>, Arc<Mutex<Inputs>>)>;

pub struct CacheStage {
    pub store: Arc<Store>,
    /// By the isolates' indices.
    inputs: Vec<Mutex<IsolateInputs>>,
}

impl CacheStage {
    /// Checks a cache's settings, and changes those of the client that it concerns.
    pub fn prepare(Cache(options): &Cache, config: &mut Config) -> Result<(), Error> {
        if options.size < Options::LEAST_SIZE {
            return Err(Error::invalid("a cache's size must be at least 64 KiB"));
        }
        config.lazy = true;
        config.spec.watches_reads = options.watches_reads();
        // A key covers the variables, and so must be spared those that differ from run to run.
        config.spec.only_variables = Some(&SEARCH_PATHS);
        Ok(())
    }

    /// Opens the cache, and puts it before the client's scheduler. `programs` are as for [`Keys::new`].
    pub fn install(
        Cache(options): &Cache,
        shared: &Arc<Shared>,
        programs: &[Option<&Program>],
    ) -> Result<Arc<Self>, Error> {
        let config = &shared.config;
        let keys = match Keys::new(options, &config.spec, config.identity.as_deref(), programs) {
            Err(KeysError::Io(error)) => return Err(unusable(error)),
            keys => keys.map_err(Error::invalid)?,
        };
        // The disk may hold a thread of the folder's for longer than the client lasts.
        let client = Arc::downgrade(shared);
        let warn = move |warning| _ = client.upgrade().map(|shared| shared.warn_later(warning));
        let store = Store {
            keys,
            folder: Folder::open(options, warn).map_err(unusable)?,
            tasks: Mutex::default(),
            checks: options.checks,
            hits: Count::default(),
            misses: Count::default(),
            differences: Count::default(),
        };
        let inputs = (0..config.isolates).map(|_| Mutex::default()).collect();
        let stage = Arc::new(Self { store: store.into(), inputs });
        shared.front_stage.get_or_init(|| stage.clone());
        Ok(stage)
    }

    /// False for a task that needs a compiler, or whose code is its own.
    pub fn covers(task: &Task, interests: &[Interest], config: &Config) -> bool {
        let skips = task.cache_use == CacheUse::Off
            || task.loans.count() > 0
            || task.recorded.is_some()
            || config.fault_for(&task.name, 1).is_some()
            || config.dumps.covers(&task.name)
            || interests.iter().any(|interest| interest.expansions);
        !skips
    }

    pub fn key(&self, task: &Task) -> Digest {
        let name = (task.cache_use == CacheUse::WithName).then_some(&*task.name);
        let named = Named { name, tier: task.tier, salt: &task.cache_salt, request: &task.request };
        self.store.keys.of(&named)
    }

    /// Holds a new task until it has been looked up.
    pub fn hold(&self, state: &mut State, task: QueuedTask, key: Digest) {
        let id = task.status.id;
        lock(&self.store.tasks).known.insert(id, Known { key, may_wait: true, miss: None });
        state.scheduler.held.insert(id, task);
        if state.pending.push_examination(id) {
            state.ask_for_tick();
        }
    }

    fn inputs_of(&self, isolate: &Arc<IsolateHandle>) -> Arc<Mutex<Inputs>> {
        let source = isolate.source();
        let mut known = lock(&self.inputs[isolate.index()]);
        match &*known {
            // One that stands in may have another compiler for each task, and says all again.
            Some((owner, inputs))
                if owner.as_ptr() == Arc::as_ptr(isolate) && !source.stands_in() =>
            {
                inputs.clone()
            }
            _ => {
                let inputs = Arc::new(Mutex::new(Inputs::new(source.via().is_none())));
                *known = Some((Arc::downgrade(isolate), inputs.clone()));
                inputs
            }
        }
    }
}

impl FrontStage for CacheStage {
    fn examine(&self, shared: &Shared, id: u64) {
        look_up(&self.store, shared, id);
    }

    fn follow_priority(&self, state: &mut State, status: &Status) {
        lock(&self.store.tasks).share_priority(state, status);
    }

    fn meet(&self, isolate: &IsolateHandle) -> Option<String> {
        let Store { keys, folder, .. } = &*self.store;
        if let (Some(place), false) = (isolate.source().via(), keys.is_named()) {
            let reason = format!("the cache cannot tell when a {place}'s compiler changes");
            return Some(format!("{reason}. Name the compiler's build"));
        }
        keys.check_isolate(folder);
        None
    }

    fn witness(&self, isolate: &Arc<IsolateHandle>, is_first: bool) -> Box<dyn Witness> {
        Box::new(Keeper::new(self.store.clone(), self.inputs_of(isolate), is_first))
    }

    fn task_ended(&self, shared: &Shared, status: &Status) {
        let due = lock(&self.store.tasks).end(status);
        if !due.is_empty() {
            shared.change(|state| {
                for callback in due {
                    state.pending.push(callback);
                }
            });
        }
    }

    fn close(&self) {
        self.store.folder.close();
    }
}
