//! Where a compiler runs.

use crate::client::supervise::{Command, Launch};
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
pub struct Isolate(pub(super) Result<Launch, Error>);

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
                .map(Launch::Process)
                .map_err(|error| Error::io("run this executable again", error)),
        )
    }

    /// Another program, which calls [`serve_if_isolate`](crate::serve_if_isolate). A name
    /// without a slash is looked up in `PATH`.
    pub fn command(program: impl Into<OsString>) -> Self {
        let program = program.into();
        Self(Ok(Launch::Process(Command::new(program.clone(), vec![program]))))
    }

    /// A thread of this process, for debuggers and for hosts that may not start processes. It
    /// survives panics only, and has no limits. `make` gets the setup bytes.
    pub fn thread<C: Compiler>(
        make: impl Fn(&[u8]) -> Result<C, CompileError> + Send + Sync + 'static,
    ) -> Self {
        Self(Ok(Launch::Thread(Arc::new(move |socket| serve_thread(socket, &make)))))
    }

    /// A thread that speaks the protocol itself, or fails to.
    #[cfg(fuzzing)]
    #[doc(hidden)]
    pub fn raw(body: impl Fn(isojit_channel::Socket) + Send + Sync + 'static) -> Self {
        Self(Ok(Launch::Thread(Arc::new(body))))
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
            Ok(Launch::Process(command)) => change(command),
            Ok(Launch::Thread(_)) => {
                return Self::invalid(
                    "a thread isolate has no arguments, environment or directory",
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
