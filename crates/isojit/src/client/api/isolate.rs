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

/// It has at least one. With both, its own isolates are the fall-back.
#[derive(Clone)]
pub(super) struct Sources {
    pub own: Option<Launch>,
    pub pool: Option<PoolAddress>,
}

impl From<Launch> for Sources {
    fn from(own: Launch) -> Self {
        Self { own: Some(own), pool: None }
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
        Self(path.map(|path| Sources { own: None, pool: Some(PoolAddress { path, user: None }) }))
    }

    /// Trusts a pool of this user's too. The host runs whatever code that pool returns.
    #[must_use]
    pub fn pool_user(mut self, user: u32) -> Self {
        match &mut self.0 {
            Ok(Sources { pool: Some(pool), .. }) => pool.user = Some(user),
            Ok(_) => return Self::invalid("only a pool has a user to trust"),
            Err(_) => {}
        }
        self
    }

    /// Uses processes of the client's own while its pool cannot be used, and ends them once it can.
    #[must_use]
    pub fn fall_back_to(self, own: Isolate) -> Self {
        match (self.0, own.0) {
            (Err(error), _) | (_, Err(error)) => Self(Err(error)),
            (
                Ok(Sources { pool: pool @ Some(_), .. }),
                Ok(Sources { own: own @ Some(Launch::Process(_)), pool: None }),
            ) => Self(Ok(Sources { own, pool })),
            _ => Self::invalid("only a pool can have a fall-back, and that must be a process"),
        }
    }

    /// For `isojit-pool`, which starts what this describes.
    #[doc(hidden)]
    pub fn __command(self) -> Result<Command, Error> {
        match self.0? {
            Sources { own: Some(Launch::Process(command)), pool: None } => Ok(command),
            _ => Err(Error::new(
                ErrorKind::InvalidArgument,
                "a pool's isolates must be processes of its own",
            )),
        }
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
        match &mut self.0 {
            Ok(Sources { own: Some(Launch::Process(command)), pool: None }) => change(command),
            Ok(_) => {
                return Self::invalid(
                    "a thread isolate or a pool has no arguments, environment or directory",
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
