//! A client's side of its cache: keys, counts, and whether it may write.

use crate::cache::unusable;
use crate::client::model::{Code, Config, Interest, Task};
use crate::{Cache, CacheUse, Error, ErrorKind, Sandbox};
use isojit_cache::{Build, Digest, Hasher, Store, Writer};
use isojit_channel::linux::process::Program;
use std::fmt::Display;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub struct ClientCache {
    pub writer: Writer<Code>,
    pub checks: bool,
    pub hits: Count,
    pub misses: Count,
    pub errors: Count,
    pub differences: Count,
    /// The outcomes that were not kept for what their compilers had read.
    uncovered: Count,
    pub build: Build,
    /// Of what all of its keys share.
    base: Digest,
    /// An isolate was not of the build that the keys name.
    is_read_only: AtomicBool,
}

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    /// Says whether this is the first.
    pub fn add(&self) -> bool {
        // Relaxed: a statistic.
        self.0.fetch_add(1, Ordering::Relaxed) == 0
    }

    pub fn get(&self) -> u64 {
        // Relaxed: a statistic.
        self.0.load(Ordering::Relaxed)
    }
}

/// `programs` are the client's own. It finds the build only if it has one of them, and no pool.
fn find_build(cache: &Cache, config: &Config, programs: &[&Program]) -> Result<Build, Error> {
    let mut build = Build::new(cache.build.as_deref(), &cache.ignored);
    let unknown = |why: &dyn Display| {
        let message = format!(
            "the cache cannot tell when the compiler changes: {why}. Name the compiler's build"
        );
        Error::new(ErrorKind::InvalidArgument, message)
    };
    match programs {
        _ if cache.build.is_some() => {}
        [only] if !config.has_pool => build.add_program(only).map_err(|error| unknown(&error))?,
        _ => return Err(unknown(&"it runs in a pool or in a thread, or has a fall-back")),
    }
    build.add_commands(programs).map_err(unusable)?;
    for file in &cache.files {
        build.add_file(file).map_err(unusable)?;
    }
    for path in &config.sandbox_paths {
        build.add_word(path.as_os_str()).map_err(unusable)?;
    }
    Ok(build)
}

impl ClientCache {
    /// It also gives the error if the folder cannot be made. Every task is then a miss.
    pub fn open(
        cache: &Cache,
        config: &Config,
        programs: &[&Program],
    ) -> Result<(Self, io::Result<()>), Error> {
        let build = find_build(cache, config, programs)?;
        let mut base = Hasher::default();
        base.add(build.digest().map_err(unusable)?)
            .add(&config.setup)
            .add(&cache.salt)
            .add(config.identity.as_deref().unwrap_or_default())
            .add([u8::from(config.sandbox != Sandbox::Off)]);
        // What is over one of these is a failure.
        base.add(config.message_limit.to_le_bytes()).add(config.code_file_limit.to_le_bytes());
        let store = Store::new(&cache.folder).map_err(unusable)?;
        let made = store.make_folder();
        if made.is_ok() {
            store.check_folder().map_err(unusable)?;
        }
        let cache = Self {
            writer: Writer::new(store, cache.size),
            checks: cache.checks,
            hits: Count::default(),
            misses: Count::default(),
            errors: Count::default(),
            differences: Count::default(),
            uncovered: Count::default(),
            build,
            base: base.finish(),
            is_read_only: false.into(),
        };
        Ok((cache, made))
    }

    /// `None` for a task that needs a compiler, or whose code is its own.
    pub fn key(&self, task: &Task, interests: &[Interest], config: &Config) -> Option<Digest> {
        let skips = task.cache_use == CacheUse::Off
            || task.loans.count() > 0
            || task.recorded.is_some()
            || config.fault_for(&task.name, 1).is_some()
            || config.dumps.covers(&task.name)
            || interests.iter().any(|interest| interest.expansions);
        (!skips).then(|| {
            let mut hasher = Hasher::default();
            hasher
                .add(self.base)
                .add(task.tier.to_le_bytes())
                .add(&task.cache_salt)
                .add_long(&task.request);
            if task.cache_use == CacheUse::WithName {
                hasher.add(&task.name);
            }
            hasher.finish()
        })
    }

    /// Counts an error, and gives a warning for the first.
    pub fn note_error(&self, error: impl Display) -> Option<String> {
        let warning =
            || format!("the cache has failed, and further such errors are only counted: {error}");
        self.errors.add().then(warning)
    }

    /// Gives a warning for the first outcome that is not kept because of what its compiler has read.
    pub fn note_uncovered(&self, why: &str) -> Option<String> {
        let advice = "If the code does not depend on that, have the cache ignore such reads";
        self.uncovered.add().then(|| format!("an isolate's work is not cached: {why}. {advice}"))
    }

    /// Checks an isolate before it gets a task, and gives a warning if nothing can be kept from now on.
    pub fn check_isolate(&self) -> Option<String> {
        let error = self.may_write().then(|| self.build.check().err())??;
        // Relaxed: the client's lock, under which the isolate is given tasks, publishes it.
        self.is_read_only.store(true, Ordering::Relaxed);
        self.errors.add();
        Some(format!("this client will add nothing to the cache: {error}"))
    }

    pub fn may_write(&self) -> bool {
        // Relaxed: as in `check_isolate`.
        !self.is_read_only.load(Ordering::Relaxed)
    }
}
