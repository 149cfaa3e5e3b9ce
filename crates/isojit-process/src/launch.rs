//! Starting one isolate, up to the owner's half of the handshake.

use crate::fate::Fate;
use crate::inside::refuse_unless_serving;
use crate::process::Process;
use crate::spec::IsolateSpec;
use crate::supervised::Supervised;
use isojit_channel::linux::process::{Description, Program};
use isojit_channel::{Control, Socket};
use isojit_protocol::handshake::{Hello, flags};
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

/// The program that is an isolate.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Command {
    pub file: OsString,
    /// They start with the program's name.
    pub arguments: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    pub directory: Option<PathBuf>,
}

impl Command {
    /// With the owner's variables and directory.
    pub fn new(file: OsString, arguments: Vec<OsString>) -> Self {
        Self { file, arguments, variables: Vec::new(), directory: None }
    }
}

/// Why a command can never be started.
#[derive(Debug)]
pub enum CommandError {
    /// With its name.
    Malformed(String, io::Error),
    /// It is the very command that has led to this process, which is no compiler at work.
    Endless,
}

impl fmt::Display for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(name, error) => write!(f, "cannot use the command {name}: {error}"),
            Self::Endless => f.write_str(
                "the program was started as an isolate, and would start itself again without end: \
                 call serve_if_isolate first in main, or use register_compiler!",
            ),
        }
    }
}

impl std::error::Error for CommandError {}

/// What an isolate is started for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// The owner's tasks, with its profile store if it has one.
    Work(Option<BorrowedFd<'a>>),
    /// The tasks of a pool's hosts.
    Lending,
    /// Showing that the program runs. It makes no compiler.
    Probe,
}

/// A channel and a socket, in which the owner's half of the handshake waits.
#[allow(missing_docs)]
pub struct Greeted {
    pub control: Arc<Control>,
    pub socket: Arc<Socket>,
    /// The isolate's end.
    pub theirs: Socket,
}

impl Greeted {
    /// Makes them for an isolate that is yet to start.
    pub fn new(spec: &IsolateSpec, purpose: Purpose<'_>) -> io::Result<Self> {
        let mut settings = spec.settings();
        if let Purpose::Lending = purpose {
            // Each host's tasks bring their own limit, and this one holds for all.
            settings.memory_limit = spec.limits.memory.unwrap_or(0);
        }
        let (control, memory) =
            Control::create(&settings.greeting(&spec.sandbox_paths, &spec.setup))?;
        let (socket, theirs) = Socket::pair()?;
        let mut fds = vec![memory.as_fd(), control.notifier()];
        let flags = match purpose {
            Purpose::Work(None) => 0,
            Purpose::Work(Some(store)) => {
                fds.push(store);
                flags::HAS_PROFILES
            }
            Purpose::Lending => flags::LENDS,
            Purpose::Probe => flags::PROBES,
        };
        socket.send(&Hello { flags, ..Hello::default() }.encode(), &fds)?;
        socket.ask_for_senders(true)?;
        Ok(Self { control, socket: socket.into(), theirs })
    }
}

/// An isolate that has just been started.
#[allow(missing_docs)]
pub struct Launched {
    pub isolate: Supervised,
    pub control: Arc<Control>,
    pub socket: Arc<Socket>,
}

/// Starts a command again and again. Each isolate is of the file that the first was, even if that has
/// been replaced since.
pub struct Launcher {
    program: Program,
    name: String,
}

impl Launcher {
    /// It takes the owner's variables and directory as they are now.
    pub fn new(command: &Command, spec: &IsolateSpec) -> Result<Self, CommandError> {
        let mut name = format!("{:?}", command.arguments[0]);
        if let Some(directory) = &command.directory {
            name += &format!(" in {directory:?}");
        }
        let inherited = spec.inherited_variables();
        let description = Description {
            file: &command.file,
            arguments: &command.arguments,
            variables: &command.variables,
            inherited: inherited.as_deref(),
            directory: command.directory.as_deref(),
            file_limit: spec.code_file_limit,
        };
        let mut program = Program::new(&description)
            .map_err(|error| CommandError::Malformed(name.clone(), error))?;
        if program.is_in_ancestry() {
            refuse_unless_serving()?;
        }
        // If the file is missing, the first start says so.
        let _ = program.pin();
        Ok(Self { program, name })
    }

    /// What it starts.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Checks that the file is there. The error is a whole message.
    pub fn find_file(&mut self) -> io::Result<()> {
        self.program.pin().map_err(|error| io::Error::other(self.failed(&error.to_string())))
    }

    /// Starts an isolate.
    pub fn launch(
        &mut self,
        spec: &Arc<IsolateSpec>,
        purpose: Purpose<'_>,
    ) -> io::Result<Launched> {
        let Greeted { control, socket, theirs } = Greeted::new(spec, purpose)?;
        let (child, output) = self.program.spawn(theirs)?;
        let leaves_at_hang_up = matches!(purpose, Purpose::Lending);
        let body = Process { child, socket: socket.clone(), leaves_at_hang_up };
        let fate = Fate::new(Some(output), spec.code_file_limit);
        Ok(Launched { isolate: Supervised::new(body, fate, spec.clone()), control, socket })
    }

    /// Gives the message for a start that has failed. The next looks for the file again, since it may be
    /// repaired by replacing it.
    pub fn failed(&mut self, cause: &str) -> String {
        self.program.unpin();
        format!("cannot start the isolate {}: {cause}", self.name)
    }
}
