//! The pool as its owner holds it.

use crate::options::{Logger, Options};
use crate::server::{Log, Order, Orders, Server, orders};
use crate::status::PoolStatus;
use isojit::{Error, ErrorKind, Isolate, LogLevel, Shutdown};
use isojit_channel::linux::fork::Origin;
use isojit_channel::linux::listener::{Connections, Listener};
use isojit_channel::linux::process::adopt_orphans;
use isojit_channel::linux::signals::spawn_thread;
use isojit_channel::lock;
use isojit_process::mailbox::mailbox;
use isojit_process::{Command, Launcher, LogQueue};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{fmt, io};

/// A running pool. Dropping it is [`Shutdown::Cancel`].
///
/// It stays with the process that started it: a forked child can be its host, and dropping the child's
/// copy does nothing.
pub struct Pool {
    socket: PathBuf,
    origin: Origin,
    orders: Arc<Orders>,
    log: Log,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Pool {
    pub(crate) fn start(isolate: Isolate, options: Options, logger: Logger) -> Result<Self, Error> {
        let mut launcher = Launcher::new(&Command::try_from(isolate)?, &options.spec)
            .map_err(|why| Error::new(ErrorKind::InvalidArgument, why.to_string()))?;
        launcher
            .find_file()
            .map_err(|error| Error::new(ErrorKind::Unavailable, error.to_string()))?;
        let socket = options.socket.clone();
        Self::run(launcher, options, logger).map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot run a pool at {socket:?}: {error}"))
        })
    }

    fn run(launcher: Launcher, options: Options, logger: Logger) -> io::Result<Self> {
        let origin = Origin::here()?;
        let (orders, inbox) = orders()?;
        let connections = Connections::new()?;
        // Who may connect is checked at each connection as well.
        let mode = if options.users.is_empty() { 0o600 } else { 0o666 };
        let listener = Listener::at(&options.socket, mode)?;
        if options.adopts_orphans {
            adopt_orphans()?;
        }
        let sink = move |(level, message): (_, String)| logger(level, &message);
        let log = Arc::new(LogQueue::start(sink, |warning| (LogLevel::Warning, warning))?);
        let socket = options.socket.clone();
        let servers_log = log.clone();
        let thread = spawn_thread("isojit-pool".into(), move || {
            Server::new(options, launcher, listener, connections, servers_log).run(inbox);
        })?;
        Ok(Self { socket, origin, orders: orders.into(), log, thread: Some(thread).into() })
    }

    fn check_process(&self) -> Result<(), Error> {
        let message = "this pool belongs to the process that forked this one";
        if self.origin.is_here() { Ok(()) } else { Err(Error::new(ErrorKind::Forked, message)) }
    }

    /// Its state now. Another process gets the same from [`PoolStatus::of`].
    pub fn status(&self) -> Result<PoolStatus, Error> {
        self.check_process()?;
        let (answer, answered) = mailbox();
        self.orders.give(Order::Status(answer));
        answered
            .receive(Duration::MAX)
            .ok_or_else(|| Error::new(ErrorKind::Shutdown, "the pool has shut down"))
    }

    /// Gives up the socket at once, so that another pool can take it, and lends no more. Running tasks get
    /// the time that `how` says. It returns when the isolates have ended.
    ///
    /// A call from another thread can shorten the time.
    pub fn shutdown(&self, how: Shutdown) -> Result<(), Error> {
        self.check_process()?;
        let time = if let Shutdown::Drain(time) = how { time } else { Duration::ZERO };
        self.orders.give(Order::Drain(time));
        // The lock is held while it joins, so that a second caller waits too.
        let mut thread = lock(&self.thread);
        if let Some(thread) = thread.take() {
            // A panic has been reported where it happened.
            let _ = thread.join();
            self.log.close();
        }
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.shutdown(Shutdown::Cancel).is_err() {
            // The threads and their queues are the parent's: none of it may be touched.
            std::mem::forget((
                self.orders.clone(),
                self.log.clone(),
                std::mem::take(&mut self.thread),
            ));
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({:?})", self.socket)
    }
}
