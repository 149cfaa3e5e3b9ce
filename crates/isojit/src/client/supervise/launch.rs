//! Starting one isolate, up to the client's half of the handshake.

use crate::client::model::Config;
use crate::client::state::{IsolateHandle, Lease, Route};
use crate::compiler::refuse_unless_serving;
use crate::{Error, ErrorKind};
use isojit_channel::linux::named_socket::{Connection, own_user};
use isojit_channel::linux::process::{Child, Description, Program};
use isojit_channel::{Control, Socket, linux::signals};
use isojit_protocol::handshake::{
    FEATURE_DUMP_TIMES, FEATURE_PROFILES, FEATURE_RELAY, FEATURE_WARNINGS, Hello,
};
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

type ThreadBody = Arc<dyn Fn(Socket) + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Launch {
    Process(Command),
    Thread(ThreadBody),
}

#[derive(Clone)]
pub struct Command {
    file: OsString,
    pub arguments: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    pub directory: Option<PathBuf>,
}

impl Command {
    /// `arguments` start with the program's name.
    pub fn new(file: OsString, arguments: Vec<OsString>) -> Self {
        Self { file, arguments, variables: Vec::new(), directory: None }
    }

    /// Its program, and a name for messages. With `inherited`, it gets only those of the host's variables.
    pub fn prepare(
        &self,
        inherited: Option<&[OsString]>,
        file_limit: u64,
    ) -> Result<(Program, String), Error> {
        let mut name = format!("{:?}", self.arguments[0]);
        if let Some(directory) = &self.directory {
            name += &format!(" in {directory:?}");
        }
        let mut program = Program::new(&Description {
            file: &self.file,
            arguments: &self.arguments,
            variables: &self.variables,
            inherited,
            directory: self.directory.as_deref(),
            file_limit,
        })
        .map_err(|error| {
            Error::new(
                ErrorKind::InvalidArgument,
                format!("cannot use the command {name}: {error}"),
            )
        })?;
        if program.is_in_ancestry() {
            refuse_unless_serving()?;
        }
        // If the file is missing, the first start says so.
        let _ = program.pin();
        Ok((program, name))
    }
}

/// Where a pool is, and whose it may be.
#[derive(Clone)]
pub(crate) struct PoolAddress {
    pub path: PathBuf,
    /// Besides the host's own user and root.
    pub user: Option<u32>,
}

impl PoolAddress {
    pub fn connect(&self) -> io::Result<Connection> {
        let connection = Connection::to(&self.path)?;
        // A host runs whatever code comes back, and anyone might have taken a free name.
        match connection.peer()?.user {
            user if user == 0 || user == own_user() || Some(user) == self.user => Ok(connection),
            user => Err(io::Error::other(format!(
                "it belongs to user {user}, whom the client does not trust"
            ))),
        }
    }
}

/// What runs an isolate.
pub(crate) enum RunsIn {
    Process(Child),
    /// The socket hangs up when the thread ends.
    Thread(Socket),
    Pool(Arc<Lease>),
}

enum Starter {
    Process(Program),
    Thread(ThreadBody),
}

pub(crate) struct Launcher {
    starter: Starter,
    /// For messages.
    pub name: String,
    greeting: Vec<u8>,
    config: Arc<Config>,
}

impl Launcher {
    pub fn new(launch: Launch, config: Arc<Config>) -> Result<Self, Error> {
        let greeting = config.greeting();
        let command = match launch {
            Launch::Thread(body) => {
                return Ok(Self {
                    starter: Starter::Thread(body),
                    name: "thread".into(),
                    greeting,
                    config,
                });
            }
            Launch::Process(command) => command,
        };
        let inherited = config.inherited_variables();
        let (program, name) = command.prepare(inherited.as_deref(), config.code_file_limit)?;
        Ok(Self { starter: Starter::Process(program), name, greeting, config })
    }

    pub fn launch(&mut self) -> io::Result<(IsolateHandle, RunsIn)> {
        let (control, memory) = Control::create(&self.greeting)?;
        let (socket, theirs) = Socket::pair()?;
        let (mut hello, mut fds) =
            (Hello::ours("", None), vec![memory.as_fd(), control.notifier()]);
        hello.features = FEATURE_WARNINGS | FEATURE_DUMP_TIMES | FEATURE_RELAY;
        if let Some(store) = &self.config.profiles {
            hello.features |= FEATURE_PROFILES;
            fds.push(store.0.as_fd());
        }
        socket.send(&hello.encode(), &fds)?;
        drop(memory);
        socket.ask_for_senders(true)?;
        let config = self.config.clone();
        match &mut self.starter {
            Starter::Process(program) => {
                let (child, output) = program.spawn(theirs)?;
                Ok((
                    IsolateHandle::new(control, Route::Own(socket), Some(output), config),
                    RunsIn::Process(child),
                ))
            }
            Starter::Thread(body) => {
                let body = body.clone();
                let (watched, held) = Socket::pair()?;
                // Never joined: a stuck one is abandoned.
                signals::spawn_thread("isojit-isolate".into(), move || {
                    let _until_the_end = held;
                    body(theirs);
                })?;
                Ok((
                    IsolateHandle::new(control, Route::Own(socket), None, config),
                    RunsIn::Thread(watched),
                ))
            }
        }
    }

    pub fn program(&self) -> Option<&Program> {
        if let Starter::Process(program) = &self.starter { Some(program) } else { None }
    }

    /// After a failed start, the file may be repaired by replacing it.
    pub fn forget_file(&mut self) {
        if let Starter::Process(program) = &mut self.starter {
            program.unpin();
        }
    }
}
