//! A worker's cache, and what it says in a compiler's place at a hit.

use super::forward::{Forwarded, Frame};
use super::task::{Ran, Task};
use crate::Trouble;
use crate::options::WorkerOptions;
use bytemuck::bytes_of;
use isojit::FailureKind;
use isojit_cache::{Folder, Kept, Keys, KeysError, Options, Outcome, Place, Subject};
use isojit_channel::linux::os::now;
use isojit_channel::linux::process::Program;
use isojit_channel::linux::reads::Access;
use isojit_dump::Escaped;
use isojit_process::IsolateSpec;
use isojit_protocol::{
    Failed, Figures, GraphRecord, HandleKind, ResultRecord, Stamp, Success, TierFinished, up,
};
use isojit_server::messages::End;
use std::sync::Arc;

/// One for all of the worker's compilers.
pub struct Cache {
    options: Options,
    pub folder: Folder,
}

impl Cache {
    /// `None` if the worker has none.
    pub fn open(worker: &WorkerOptions) -> Result<Option<Arc<Self>>, Trouble> {
        let Some(folder) = &worker.cache else { return Ok(None) };
        let mut options = Options::new(folder.clone());
        options.size = worker.cache_size.map_or(options.size, |size| size.as_u64());
        options.build = worker.cache_build.clone().map(String::into_bytes);
        options.ignored = worker.cache_ignore_reads.clone();
        if options.size < Options::LEAST_SIZE {
            return Err("a cache's size must be at least 64 KiB".into());
        }
        let folder = Folder::open(&options, |warning| tracing::warn!("{}", Escaped(&warning)));
        Ok(Some(Arc::new(Self { folder: folder.map_err(KeysError::Io)?, options })))
    }
}

/// The cache, with the keys of one compiler.
pub struct Keyed {
    pub cache: Arc<Cache>,
    pub keys: Keys,
}

pub enum Lookup {
    Hit(Ran),
    /// With the place for its entry.
    Miss(Place),
    Skipped,
}

impl Keyed {
    pub fn new(
        cache: &Arc<Cache>,
        spec: &IsolateSpec,
        program: &Program,
    ) -> Result<Self, KeysError> {
        Ok(Self {
            cache: cache.clone(),
            keys: Keys::new(&cache.options, spec, None, &[Some(program)])?,
        })
    }

    pub fn check_isolate(&self) {
        self.keys.check_isolate(&self.cache.folder);
    }

    /// Sends the host a hit, if there is one. Choosing among entries takes at most one round trip. To
    /// the host the task has then started, so `get_ready` first makes sure that a miss can be compiled here.
    pub fn look_up(
        &self,
        task: &Task,
        to: &Forwarded,
        get_ready: impl FnOnce() -> Result<(), End>,
    ) -> Result<Lookup, End> {
        let Some(key) = task.named().map(|named| self.keys.of(&named)) else {
            return Ok(Lookup::Skipped);
        };
        let mut search = self.cache.folder.search(key);
        let mut entries = Vec::new();
        for (slot, entry) in
            search.by_ref().filter(|(_, entry)| self.keys.finds_inputs_of(&entry.record))
        {
            let suits_any_host = entry.record.queries.is_empty();
            entries.push((slot, entry));
            if suits_any_host {
                break;
            }
        }
        let chosen = match entries.first() {
            None => None,
            Some((_, first)) if first.record.queries.is_empty() => Some(0),
            Some(_) => {
                get_ready()?;
                to.choose(entries.iter().map(|(_, entry)| &entry.record.queries[..]))
            }
        };
        let chosen = chosen.and_then(|index| entries.into_iter().nth(index));
        Ok(match chosen.and_then(|(slot, entry)| search.whole(slot, entry)) {
            Some(entry) => Lookup::Hit(send_hit(task, &entry, to)),
            None => Lookup::Miss(Place { key, slot: search.free_slot() }),
        })
    }
}

fn send_hit(task: &Task, Kept { record, code }: &Kept, to: &Forwarded) -> Ran {
    let stamp = Stamp { context: 0, time: now() };
    // The relay makes a task's handles differ from those of others.
    let handle = |kind: HandleKind, event: usize| kind.derived(task.offer.id, event as u64);
    let graph = |event, nodes: Option<u64>| match nodes {
        Some(node_count) => GraphRecord { handle: handle(HandleKind::Graph, event), node_count },
        None => GraphRecord::default(),
    };
    to.post(up::STARTED, bytes_of(&stamp));
    to.post(up::CACHED, &[]);
    for warning in &record.warnings {
        to.post(up::WARNING, warning.as_bytes());
    }
    for (event, &(stage, nodes)) in record.stages.iter().enumerate() {
        let tier =
            TierFinished { stamp, graph: graph(event, nodes), stage: stage.into(), waits: 0 };
        to.post(up::TIER_FINISHED, bytes_of(&tier));
    }
    if record.reads.iter().any(|read| read.subject != Subject::Command) {
        to.send_reads(task, &[Access::unknown("a worker's entry depends on the worker's files")]);
    }
    let outcome = match &record.outcome {
        Outcome::PermanentBailout(reason) => {
            let failed =
                Failed { stamp, trace: 0, kind: FailureKind::Bailout as u32, permanent: 1 };
            to.post(up::FAILURE, &[bytes_of(&failed), reason.as_bytes()].concat());
            FailureKind::Bailout.name()
        }
        &Outcome::Code { nodes, ref figures, in_file } => {
            let result = figures.as_ref().map(|list| ResultRecord {
                handle: handle(HandleKind::Result, 0),
                figures: Figures::of_list(list),
            });
            let success = Success {
                stamp,
                graph: graph(record.stages.len(), nodes),
                result: result.unwrap_or_default(),
                waits: 0,
                in_file: in_file.into(),
            };
            let message = &[bytes_of(&success), if in_file { &[] } else { code }].concat();
            to.send(Frame {
                tag: up::SUCCESS,
                message,
                file: in_file.then_some(&code[..]),
                phase: None,
            });
            "success"
        }
    };
    Ran { outcome, is_cached: true }
}
