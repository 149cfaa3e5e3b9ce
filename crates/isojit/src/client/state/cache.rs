//! A client's side of its cache: keys, counts, and whether it may write.

use crate::cache::unusable;
use crate::client::model::{Code, Config, Interest, Task};
use crate::{Cache, CacheUse, Error, ErrorKind};
use isojit_cache::{Build, Digest, Hasher, Store, Writer};
use isojit_channel::linux::process::Program;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub struct ClientCache {
    pub writer: Writer<Code>,
    pub checks: bool,
    pub hits: Count,
    pub misses: Count,
    pub errors: Count,
    pub differences: Count,
    build: Build,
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

fn add_command(program: &Program, build: &mut Build, hasher: &mut Hasher) -> io::Result<()> {
    build.add_program(&program.path()?, |command| program.surround(command))?;
    // The first is the program's name, which differs with the way in which the host was started.
    for word in program.words().skip(1) {
        hasher.add(word.as_encoded_bytes());
        let path = program.directory().join(Path::new(word));
        if path.is_file() {
            build.add_file(&path)?;
        }
    }
    Ok(())
}

impl ClientCache {
    /// `program` is that of all of the client's isolates, if it has one.
    pub fn open(cache: &Cache, config: &Config, program: Option<&Program>) -> Result<Self, Error> {
        let (mut build, mut hasher) = (Build::default(), Hasher::default());
        let unknown = |why: &dyn Display| {
            let message = format!(
                "the cache cannot tell when the compiler changes: {why}. Name the compiler's build"
            );
            Error::new(ErrorKind::InvalidArgument, message)
        };
        match (&cache.build, program) {
            (Some(name), _) => _ = hasher.add("named").add(name),
            (None, Some(program)) => add_command(program, &mut build, hasher.add("found"))
                .map_err(|error| unknown(&error))?,
            (None, None) => {
                return Err(unknown(&"it runs in a pool or in a thread, or has a fall-back"));
            }
        }
        cache.files.iter().try_for_each(|file| build.add_file(file)).map_err(unusable)?;
        let mut base = Hasher::default();
        build.hash(base.add(hasher.finish())).map_err(unusable)?;
        base.add(&config.setup)
            .add(&cache.salt)
            .add(config.identity.as_deref().unwrap_or_default());
        // What is over one of these is a failure.
        base.add(config.message_limit.to_le_bytes()).add(config.code_file_limit.to_le_bytes());
        let (hits, misses, errors, differences, is_read_only) = Default::default();
        Ok(Self {
            writer: Writer::new(Store::create(&cache.folder).map_err(unusable)?, cache.size),
            checks: cache.checks,
            hits,
            misses,
            errors,
            differences,
            build,
            base: base.finish(),
            is_read_only,
        })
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

    /// Checks an isolate before it gets a task, and gives a warning if nothing can be kept from now on.
    pub fn check_isolate(&self, folder_in_proc: Option<u32>) -> Option<String> {
        let error = self.may_write().then(|| self.build.check(folder_in_proc).err())??;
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
