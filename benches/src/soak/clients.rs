//! The soak's clients, and the pool and the worker that some of them use.

use super::freezes::{self, Frozen};
use super::grammar::Grammar;
use super::script::{self, CLEAN, SCRIBBLING};
use super::{Tally, count, pool, runtime};
use crate::Outcome;
use crate::cluster::servers::{Server, isojitd_beside};
use crate::helper::Helper;
use fastrand::Rng;
use isojit::{Cache, Client, Isolate, Sandbox};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Own,
    /// The same, under this command.
    Wrapped(&'static str),
    Pool,
    Cluster,
}

#[derive(Clone, Copy)]
pub struct Kind {
    pub place: Place,
    pub is_manual: bool,
    /// Its isolates do not scribble on their shared memory.
    pub is_clean: bool,
    pub is_confined: bool,
    pub has_cache: bool,
    /// Its tasks have listeners and compilables. Otherwise the waiting thread takes their results.
    pub is_watched: bool,
}

pub const PLAIN: Kind = Kind {
    place: Place::Own,
    is_manual: false,
    is_clean: true,
    is_confined: false,
    has_cache: false,
    is_watched: true,
};

pub const KINDS: [Kind; 12] = [
    Kind { is_confined: true, ..PLAIN },
    Kind { is_manual: true, ..PLAIN },
    Kind { is_clean: false, ..PLAIN },
    Kind { is_manual: true, is_clean: false, ..PLAIN },
    Kind { place: Place::Wrapped("unshare -Upf"), ..PLAIN },
    Kind {
        place: Place::Wrapped("bwrap --unshare-pid --dev-bind / /"),
        is_manual: true,
        is_confined: true,
        ..PLAIN
    },
    Kind { is_watched: false, ..PLAIN },
    Kind { is_watched: false, is_clean: false, ..PLAIN },
    Kind { has_cache: true, is_confined: true, ..PLAIN },
    Kind { place: Place::Pool, ..PLAIN },
    Kind { place: Place::Pool, is_manual: true, has_cache: true, ..PLAIN },
    Kind { place: Place::Cluster, ..PLAIN },
];

pub struct Subject {
    pub client: Client,
    pub kind: Kind,
}

/// Both are killed when this is dropped.
pub struct Servers {
    /// It kills and stops its own isolates.
    pool: Helper,
    worker: Server,
    folder: PathBuf,
}

impl Servers {
    pub fn start(folder: &Path, seed: u64) -> Outcome<Self> {
        let own = std::env::current_exe()?;
        let mut pool = Helper::start(&[&"pool-soak-part", &"pool", &folder, &seed.to_string()])?;
        pool.hear()?;
        let options = ["--listen=127.0.0.1:0", "--isolates=2", "--memory-limit=256MiB"];
        let mut worker = Command::new(isojitd_beside(&own));
        let worker =
            Server::worker_with_log_reader(worker.arg("worker").args(options).arg("--").arg(&own));
        Ok(Self { pool, worker, folder: folder.into() })
    }

    /// Now and then stops the pool, the worker or the reader of its log, until `end`.
    pub fn freeze_until(&self, end: Instant, mut random: Rng, tally: &Tally) {
        let sleep = |time: Duration| {
            std::thread::sleep(time.min(end.saturating_duration_since(Instant::now())))
        };
        let log_reader = self.worker.log_reader.as_ref().expect("it was started with one");
        while Instant::now() < end {
            sleep(Duration::from_millis(random.u64(..3000)));
            let victim = [&self.pool.child, &self.worker.child, log_reader][random.usize(..3)];
            let _frozen = Frozen::new(victim, random.bool());
            count(&tally.freezes);
            sleep(freezes::length(&mut random));
        }
    }

    /// Prints how each has ended, if it has, and counts those. A child keeps its status once it has been asked.
    pub fn count_dead(&mut self) -> Outcome<u64> {
        let mut dead = 0;
        for (name, child) in [("pool", &mut self.pool.child), ("worker", &mut self.worker.child)] {
            if let Some(status) = child.try_wait()? {
                eprintln!("the {name} has ended by itself: {status}");
                dead += 1;
            }
        }
        Ok(dead)
    }

    /// What the pool has counted, and whether either has ended by itself.
    pub fn finish(mut self) -> Outcome<pool::Counts> {
        let mut counts = pool::read_counts(&self.folder)?;
        *counts.entry("died_by_itself".into()).or_default() += self.count_dead()?;
        Ok(counts)
    }

    pub fn client(&self, kind: Kind, grammar: &Arc<Grammar>, bundles: &Path) -> Outcome<Subject> {
        let own = std::env::current_exe()?;
        let isolate = match kind.place {
            Place::Own => Isolate::current_exe(),
            Place::Wrapped(wrapper) => {
                let (program, words) = wrapper.split_once(' ').expect("it has arguments");
                words.split(' ').fold(Isolate::command(program), Isolate::arg).arg(own)
            }
            Place::Pool => Isolate::pool(self.folder.join("pool")),
            Place::Cluster => {
                Isolate::command(isojitd_beside(own)).arg("relay").arg(self.worker.url())
            }
        };
        let is_own = matches!(kind.place, Place::Own | Place::Wrapped(_));
        let mut builder = Client::builder(isolate)
            .sandbox(if kind.is_confined { Sandbox::Required } else { Sandbox::Off })
            .message_limit(script::MESSAGE_LIMIT)
            .setup(if kind.is_clean { CLEAN } else { SCRIBBLING })
            .isolates(if is_own { 3 } else { 2 })
            .manual_dispatch(kind.is_manual)
            // The pool kills its isolates from the first moment, which would fail a start.
            .lazy_start(kind.place == Place::Pool)
            .queue_capacity(512)
            .deadline(Duration::from_millis(200))
            .grace(Duration::from_millis(100))
            .start_timeout(Duration::from_secs(5))
            .log(|_, _| {});
        if is_own {
            builder =
                builder.spare(kind.is_manual).memory_limit(256 << 20).recycle_after_tasks(20_000);
        }
        if kind.is_watched {
            builder = builder.listener(grammar.clone()).listener(runtime::Bookkeeper);
        }
        if kind.has_cache {
            // Both clients share it, and it holds about half of the tasks that recur.
            builder = builder
                .cache(Cache::new(self.folder.join("cache")).build_name("soak").size(16 << 20));
        }
        if kind.is_manual == kind.is_clean || kind.place == Place::Cluster {
            builder = builder.diagnostics(bundles).problem_limit(u64::MAX).bundle_limit(64 << 10);
        }
        Ok(Subject { client: builder.start()?, kind })
    }
}
