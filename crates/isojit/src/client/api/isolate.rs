//! Where a compiler runs.

use crate::client::supervise::{Command, Launch, PoolAddress};
use crate::compiler::{has_serve_hook, serve_thread};
use crate::{CompileError, Compiler, Error, ErrorKind};
use isojit_channel::linux::process::own_arguments;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

/// Where a client's compilers run.
///
/// A process starts with the environment and working directory that the host had when the client
/// started, with no
/// standard input, and with none of the host's descriptors.
#[derive(Clone)]
pub struct Isolate(pub(super) Result<Sources, Error>);

/// In order of preference. There are one or two.
#[derive(Clone)]
pub(super) struct Sources {
    pub pool: Option<PoolAddress>,
    pub own: Vec<Launch>,
}

impl From<Launch> for Sources {
    fn from(own: Launch) -> Self {
        Self { own: vec![own], pool: None }
    }
}

impl Sources {
    fn only_command(&mut self) -> Option<&mut Command> {
        match (&self.pool, &mut self.own[..]) {
            (None, [Launch::Process(command)]) => Some(command),
            _ => None,
        }
    }
}

impl Isolate {
    /// This executable again, without arguments. Its `main` must first call
    /// [`serve_if_isolate`](crate::serve_if_isolate); if it has not, the client does not start.
    /// Code that owns no `main` uses [`register_compiler!`](crate::register_compiler).
    pub fn current_exe() -> Self {
        if !has_serve_hook() {
            return Self::invalid(
                "this executable cannot be an isolate: call serve_if_isolate first",
            );
        }
        let command =
            own_arguments().map(|arguments| Command::new("/proc/self/exe".into(), arguments));
        Self(
            command
                .map(|command| Launch::Process(command).into())
                .map_err(|error| Error::io("run this executable again", error)),
        )
    }

    /// Another program, which calls [`serve_if_isolate`](crate::serve_if_isolate). A name
    /// without a slash is looked up in `PATH`.
    pub fn command(program: impl Into<OsString>) -> Self {
        let program = program.into();
        Self(Ok(Launch::Process(Command::new(program.clone(), vec![program])).into()))
    }

    /// A thread of this process, for debuggers and for hosts that may not start processes. It
    /// survives panics only, and has no limits. `make` gets the setup bytes.
    pub fn thread<C: Compiler>(
        make: impl Fn(&[u8]) -> Result<C, CompileError> + Send + Sync + 'static,
    ) -> Self {
        Self(Ok(Launch::Thread(Arc::new(move |socket| serve_thread(socket, &make))).into()))
    }

    /// Isolates that are borrowed from the pool whose socket is at `path`, for as long as there is work.
    /// The host then has no child process. The pool must be its own user's or root's.
    ///
    /// The pool decides how its isolates are started and confined. So
    /// [`sandbox`](crate::ClientBuilder::sandbox) only says what the client needs, and the options
    /// for spares, idle isolates and the sandbox's paths and variables concern only a fall-back.
    pub fn pool(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        // The host may change its working directory.
        let path = std::path::absolute(&path)
            .map_err(|error| Error::io(format_args!("find the pool at {path:?}"), error));
        Self(
            path.map(|path| Sources {
                own: Vec::new(),
                pool: Some(PoolAddress { path, user: None }),
            }),
        )
    }

    /// Trusts a pool of this one other user's too, in place of any that was named before. The host runs whatever code that pool returns.
    #[must_use]
    pub fn pool_user(mut self, user: u32) -> Self {
        match &mut self.0 {
            Ok(Sources { pool: Some(pool), .. }) => pool.user = Some(user),
            Ok(_) => return Self::invalid("only a pool has a user to trust"),
            Err(_) => {}
        }
        self
    }

    /// Uses the process `own` while this pool or command cannot be used, and ends it once that can again.
    /// A relay cannot be used while its cluster is away.
    #[must_use]
    pub fn fall_back_to(self, own: Isolate) -> Self {
        let (mut first, mut own) = match (self.0, own.0) {
            (Err(error), _) | (_, Err(error)) => return Self(Err(error)),
            (Ok(first), Ok(own)) => (first, own),
        };
        if own.only_command().is_none() || !first.own.is_empty() && first.only_command().is_none() {
            return Self::invalid(
                "only a pool or a command can have a fall-back, and that must be one process",
            );
        }
        first.own.append(&mut own.own);
        Self(Ok(first))
    }

    /// For `isojit-pool`, which starts what this describes.
    #[doc(hidden)]
    pub fn __command(self) -> Result<Command, Error> {
        let message = "a pool's isolates must be processes of its own";
        self.0?
            .only_command()
            .cloned()
            .ok_or_else(|| Error::new(ErrorKind::InvalidArgument, message))
    }

    /// A thread that speaks the protocol itself, or fails to.
    #[cfg(fuzzing)]
    #[doc(hidden)]
    pub fn raw(body: impl Fn(isojit_channel::Socket) + Send + Sync + 'static) -> Self {
        Self(Ok(Launch::Thread(Arc::new(body)).into()))
    }

    /// Adds an argument for the process.
    #[must_use]
    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.change(|command| command.arguments.push(argument.into()))
    }

    /// Sets an environment variable for the process.
    #[must_use]
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.change(|command| command.variables.push((name.into(), value.into())))
    }

    /// Sets the process's working directory.
    #[must_use]
    pub fn current_dir(self, directory: impl Into<PathBuf>) -> Self {
        self.change(|command| command.directory = Some(directory.into()))
    }

    fn change(mut self, change: impl FnOnce(&mut Command)) -> Self {
        match self.0.as_mut().map(Sources::only_command) {
            Ok(Some(command)) => change(command),
            Ok(None) => {
                return Self::invalid(
                    "a thread isolate, a pool or a pair with a fall-back has no arguments, environment or directory",
                );
            }
            Err(_) => {}
        }
        self
    }

    fn invalid(message: &str) -> Self {
        Self(Err(Error::new(ErrorKind::InvalidArgument, message)))
    }
}
