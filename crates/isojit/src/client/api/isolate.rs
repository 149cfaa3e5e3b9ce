//! Where a compiler runs.

use crate::client::model::Config;
use crate::client::source::{Leases, PoolAddress, Processes, ThreadBody, Threads};
use crate::client::supervise::Supplier;
use crate::compiler::{has_serve_hook, serve_thread};
use crate::{CompileError, Compiler, Error};
use isojit_channel::linux::process::own_arguments;
use isojit_process::Command;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

/// Where a client's compilers run.
///
/// A process starts with the environment and working directory that the host had when the client
/// started, with no
/// standard input, and with none of the host's descriptors.
#[derive(Clone)]
pub struct Isolate(
    /// The first choice, and then any fall-back.
    pub(super) Result<Vec<Place>, Error>,
);

/// One place from which isolates can be had.
#[derive(Clone)]
pub(super) enum Place {
    Process(Command),
    Thread(ThreadBody),
    Pool(PoolAddress),
}

impl Place {
    pub fn supplier(&self, config: &Config) -> Result<Box<dyn Supplier>, Error> {
        Ok(match self {
            Self::Process(command) => Box::new(Processes::new(command, config)?),
            Self::Thread(body) => Box::new(Threads::new(body.clone(), config)),
            Self::Pool(address) => Box::new(Leases::new(address.clone(), config)?),
        })
    }
}

/// A pool takes an `Isolate` too, and starts that itself.
impl TryFrom<Isolate> for Command {
    type Error = Error;

    fn try_from(isolate: Isolate) -> Result<Self, Error> {
        match &isolate.0?[..] {
            [Place::Process(command)] => Ok(command.clone()),
            _ => Err(Error::invalid("a pool's isolates must be processes of its own")),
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
        match own_arguments() {
            Ok(arguments) => {
                Self::at(Place::Process(Command::new("/proc/self/exe".into(), arguments)))
            }
            Err(error) => Self(Err(Error::io("run this executable again", error))),
        }
    }

    /// Another program, which calls [`serve_if_isolate`](crate::serve_if_isolate). A name
    /// without a slash is looked up in `PATH`.
    pub fn command(program: impl Into<OsString>) -> Self {
        let program = program.into();
        Self::at(Place::Process(Command::new(program.clone(), vec![program])))
    }

    /// A thread of this process, for debuggers and for hosts that may not start processes. It
    /// survives panics only, and has no limits. `make` gets the setup bytes.
    pub fn thread<C: Compiler>(
        make: impl Fn(&[u8]) -> Result<C, CompileError> + Send + Sync + 'static,
    ) -> Self {
        Self::at(Place::Thread(Arc::new(move |socket| serve_thread(socket, &make))))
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
        match std::path::absolute(&path) {
            Ok(path) => Self::at(Place::Pool(PoolAddress { path, user: None })),
            Err(error) => Self(Err(Error::io(format_args!("find the pool at {path:?}"), error))),
        }
    }

    /// Trusts a pool of this one other user's too, in place of any that was named before. The host runs whatever code that pool returns.
    #[must_use]
    pub fn pool_user(mut self, user: u32) -> Self {
        match self.0.as_deref_mut() {
            Ok([Place::Pool(pool), ..]) => pool.user = Some(user),
            Ok(_) => return Self::invalid("only a pool has a user to trust"),
            Err(_) => {}
        }
        self
    }

    /// Uses the process `own` while this pool or command cannot be used, and ends it once that can again.
    /// A relay cannot be used while its cluster is away.
    #[must_use]
    pub fn fall_back_to(self, own: Isolate) -> Self {
        let places = match (self.0, own.0) {
            (Err(error), _) | (_, Err(error)) => return Self(Err(error)),
            (Ok(first), Ok(own)) => [first, own].concat(),
        };
        match places[..] {
            [Place::Pool(_) | Place::Process(_), Place::Process(_)] => Self(Ok(places)),
            _ => Self::invalid(
                "only a pool or a command can have a fall-back, and that must be one process",
            ),
        }
    }

    /// A thread that speaks the protocol itself, or fails to.
    #[cfg(fuzzing)]
    #[doc(hidden)]
    pub fn raw(body: impl Fn(isojit_channel::Socket) + Send + Sync + 'static) -> Self {
        Self::at(Place::Thread(Arc::new(body)))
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
        match self.0.as_deref_mut() {
            Ok([Place::Process(command)]) => change(command),
            Ok(_) => {
                return Self::invalid(
                    "a thread isolate, a pool or a pair with a fall-back has no arguments, environment or directory",
                );
            }
            Err(_) => {}
        }
        self
    }

    fn at(place: Place) -> Self {
        Self(Ok(vec![place]))
    }

    fn invalid(message: &str) -> Self {
        Self(Err(Error::invalid(message)))
    }

    pub(super) fn is_process(&self) -> bool {
        !matches!(self.0.as_deref(), Ok([Place::Thread(_)]))
    }
}
