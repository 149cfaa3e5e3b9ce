//! The keys of one compiler's tasks.

use crate::{Build, Digest, Folder, Hasher, Options, Record};
use isojit_channel::linux::process::Program;
use isojit_process::IsolateSpec;
use isojit_protocol::Sandbox;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

/// Why a compiler's tasks can have no keys.
#[derive(Debug)]
pub enum KeysError {
    /// Its build has no name, and cannot be found.
    UnknownBuild(io::Error),
    /// A file of it cannot be read.
    Io(io::Error),
}

impl fmt::Display for KeysError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownBuild(why) => write!(
                f,
                "the cache cannot tell when the compiler changes: {why}. Name the compiler's build"
            ),
            Self::Io(error) => write!(f, "cannot use the cache: {error}"),
        }
    }
}

impl std::error::Error for KeysError {}

impl From<io::Error> for KeysError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// The parts of a task that its key covers.
#[allow(missing_docs)]
pub struct Named<'a> {
    /// `None` if that does not change the code.
    pub name: Option<&'a str>,
    pub tier: u32,
    pub salt: &'a [u8],
    pub request: &'a [u8],
}

/// A compiler's build, and all else that its keys share.
pub struct Keys {
    pub(crate) build: Build,
    base: Digest,
    /// An isolate was not of this build.
    is_read_only: AtomicBool,
}

fn find_build(
    options: &Options,
    spec: &IsolateSpec,
    programs: &[Option<&Program>],
) -> Result<Build, KeysError> {
    let mut build = Build::new(options.build.as_deref(), &options.ignored);
    match programs {
        _ if options.build.is_some() => {}
        [Some(only)] => build.add_program(only).map_err(KeysError::UnknownBuild)?,
        _ => {
            let why = io::Error::other("it runs in a pool or in a thread, or has a fall-back");
            return Err(KeysError::UnknownBuild(why));
        }
    }
    build.add_commands(&Vec::from_iter(programs.iter().flatten().copied()))?;
    for file in &options.files {
        build.add_file(file)?;
    }
    for path in &spec.sandbox_paths {
        build.add_word(path.as_os_str())?;
    }
    Ok(build)
}

impl Keys {
    /// `programs` has one for each place that isolates may come from, or `None` where the caller starts no
    /// program. `identity` is what it expects of them.
    pub fn new(
        options: &Options,
        spec: &IsolateSpec,
        identity: Option<&str>,
        programs: &[Option<&Program>],
    ) -> Result<Self, KeysError> {
        let build = find_build(options, spec, programs)?;
        let mut base = Hasher::default();
        base.add(build.digest()?)
            .add(&spec.setup)
            .add(&options.salt)
            .add(identity.unwrap_or_default())
            .add([u8::from(spec.sandbox != Sandbox::Off)]);
        // What is over one of these is a failure.
        base.add(spec.message_limit.to_le_bytes()).add(spec.code_file_limit.to_le_bytes());
        Ok(Self { build, base: base.finish(), is_read_only: false.into() })
    }

    /// A task's key.
    pub fn of(&self, task: &Named<'_>) -> Digest {
        let mut hasher = Hasher::default();
        hasher.add(self.base).add(task.tier.to_le_bytes()).add(task.salt).add_long(task.request);
        if let Some(name) = task.name {
            hasher.add(name);
        }
        hasher.finish()
    }

    /// Whether the user has named the build, and so vouches for it.
    pub fn is_named(&self) -> bool {
        self.build.is_named
    }

    /// Whether the compiler would find each file as the entry has recorded it.
    pub fn finds_inputs_of(&self, entry: &Record) -> bool {
        self.build.finds(&entry.reads)
    }

    /// Checks an isolate before it gets a task. If it may be of another build, nothing more is kept.
    pub fn check_isolate(&self, folder: &Folder) {
        if self.may_write()
            && let Err(error) = self.build.check()
        {
            // Relaxed: whatever gives the isolate its tasks publishes it.
            self.is_read_only.store(true, Ordering::Relaxed);
            folder.note_other_build(error);
        }
    }

    /// Whether all isolates so far have been of this build.
    pub fn may_write(&self) -> bool {
        // Relaxed: as in `check_isolate`.
        !self.is_read_only.load(Ordering::Relaxed)
    }
}
