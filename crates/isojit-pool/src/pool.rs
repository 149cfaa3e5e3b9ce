//! The pool as its owner holds it.

use crate::options::{FILE_LIMIT, Options};
use crate::server::{Launcher, Orders, Server};
use crate::status::PoolStatus;
use isojit::{Error, ErrorKind, Isolate, Sandbox, Shutdown};
use isojit_channel::linux::fork::Origin;
use isojit_channel::linux::listener::{Connections, Listener};
use isojit_channel::linux::process::adopt_orphans;
use isojit_channel::linux::signals::spawn_thread;
use isojit_channel::lock;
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
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Pool {
    pub(crate) fn start(isolate: Isolate, options: Options) -> Result<Self, Error> {
        let inherited = (options.sandbox != Sandbox::Off).then_some(&*options.sandbox_variables);
        let (mut program, name) = isolate.__command()?.prepare(inherited, FILE_LIMIT)?;
        program.pin().map_err(|error| {
            Error::new(ErrorKind::Unavailable, format!("cannot start the isolate {name}: {error}"))
        })?;
        let socket = options.socket.clone();
        let start = || {
            let (origin, orders) = (Origin::here()?, Arc::new(Orders::new()?));
            // Who may connect is checked at each connection as well.
            let mode = if options.users.is_empty() { 0o600 } else { 0o666 };
            let (connections, listener) =
                (Connections::new()?, Listener::at(&options.socket, mode)?);
            if options.adopts_orphans {
                adopt_orphans()?;
            }
            let (socket, own_orders) = (options.socket.clone(), orders.clone());
            let thread = spawn_thread("isojit-pool".into(), move || {
                Server::new(options, Launcher { program, name }, listener, connections)
                    .run(&own_orders);
            })?;
            io::Result::Ok(Self { socket, origin, orders, thread: Some(thread).into() })
        };
        start().map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot run a pool at {socket:?}: {error}"))
        })
    }

    fn check_caller(&self) -> Result<(), Error> {
        if !self.origin.is_here() {
            Err(Error::new(
                ErrorKind::Forked,
                "this pool belongs to the process that forked this one",
            ))
        } else if self.orders.are_obeyed_here() {
            Err(Error::new(ErrorKind::InCallback, "a pool's logger cannot wait for the pool"))
        } else {
            Ok(())
        }
    }

    /// Its state now. Another process gets the same from [`PoolStatus::of`].
    pub fn status(&self) -> Result<PoolStatus, Error> {
        self.check_caller()?;
        self.orders
            .status()
            .ok_or_else(|| Error::new(ErrorKind::Shutdown, "the pool has shut down"))
    }

    /// Gives up the socket at once, so that another pool can take it, and lends no more. Running tasks get
    /// the time that `how` says. It returns when the isolates have ended.
    ///
    /// A call from another thread can shorten the time.
    pub fn shutdown(&self, how: Shutdown) -> Result<(), Error> {
        self.check_caller()?;
        self.orders.drain(if let Shutdown::Drain(time) = how { time } else { Duration::ZERO });
        // The lock is held while it joins, so that a second caller waits too.
        let mut thread = lock(&self.thread);
        if let Some(thread) = thread.take() {
            // A panic has been reported where it happened.
            let _ = thread.join();
        }
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        match self.shutdown(Shutdown::Cancel).map_err(|error| error.kind()) {
            Ok(()) => {}
            // The thread and its locks are the parent's: none of it may be touched.
            Err(ErrorKind::Forked) => {
                std::mem::forget((self.orders.clone(), std::mem::take(&mut self.thread)))
            }
            Err(_) => self.orders.drain(Duration::ZERO),
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({:?})", self.socket)
    }
}
