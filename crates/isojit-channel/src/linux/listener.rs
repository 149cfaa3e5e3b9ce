//! A pool's side of its socket: taking the name, accepting, and watching many connections.

use super::descriptor::{made_by, named};
use super::fork::UnforkedFd;
use super::named_socket::{Connection, FLAGS, address, new_socket};
use super::socket::Socket;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Another pool holds the folder's lock for a few system calls.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// Removes its file when it is dropped.
pub struct Listener {
    socket: UnforkedFd,
    path: PathBuf,
    file: (u64, u64),
}

fn file_at(path: &Path) -> io::Result<(u64, u64)> {
    path.symlink_metadata().map(|file| (file.dev(), file.ino()))
}

/// Keeps two pools from both finding a socket dead, and the second from removing the first's new one.
fn lock_folder(folder: &Path) -> io::Result<UnforkedFd> {
    let open = || rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
    let (folder, start) = (UnforkedFd::made_by("its folder", open)?, Instant::now());
    loop {
        match flock(&folder, FlockOperation::NonBlockingLockExclusive) {
            Err(rustix::io::Errno::WOULDBLOCK) if start.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(Duration::from_millis(1))
            }
            locked => return named("locking its folder", locked).map(|()| folder),
        }
    }
}

fn remove_if_dead(path: &Path) -> io::Result<()> {
    let Ok(file) = path.symlink_metadata() else { return Ok(()) };
    if !file.file_type().is_socket() {
        return Err(io::Error::new(ErrorKind::AlreadyExists, "it exists, and is not a socket"));
    }
    match Connection::to(path) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
            named("removing the old socket", std::fs::remove_file(path))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
        _ => Err(io::Error::new(ErrorKind::AddrInUse, "another process is listening there")),
    }
}

impl Listener {
    /// Listens at an absolute `path`, in place of a socket on which nobody does. `mode` is the file's.
    pub fn at(path: &Path, mode: u32) -> io::Result<Self> {
        let (address, socket) = (address(path)?, new_socket()?);
        let _locked = lock_folder(path.parent().unwrap_or(path))?;
        remove_if_dead(path)?;
        named("bind", rustix::net::bind(&socket, &address))?;
        let listener = Self { socket, path: path.into(), file: file_at(path)? };
        named("chmod", rustix::fs::chmod(path, Mode::from_raw_mode(mode)))?;
        named("listen", rustix::net::listen(&listener.socket, i32::MAX)).map(|()| listener)
    }

    /// `None` if nobody waits.
    pub fn accept(&self) -> io::Result<Option<Connection>> {
        match UnforkedFd::made_by("accept", || rustix::net::accept_with(&self.socket, FLAGS)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            accepted => accepted.map(|fd| Some(Socket(fd))),
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // The socket still listens, so no pool takes the name between the look and the removal.
        if file_at(&self.path).is_ok_and(|file| file == self.file) {
            // What stays behind is replaced by the next pool.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

/// Any number of connections as one descriptor, which is readable while one of them is.
pub struct Connections(OwnedFd);

impl Connections {
    /// An empty set.
    pub fn new() -> io::Result<Self> {
        made_by("epoll_create1", epoll::create(CreateFlags::CLOEXEC)).map(Self)
    }

    /// Watches `connection` under `key`.
    pub fn add(&self, connection: &Connection, key: u64) -> io::Result<()> {
        named("epoll_ctl", epoll::add(&self.0, connection, EventData::new_u64(key), EventFlags::IN))
    }

    /// Closing would not do it while a process that is being started has a copy.
    pub fn remove(&self, connection: &Connection) {
        // It fails only for one that is not watched.
        let _ = epoll::delete(&self.0, connection);
    }

    /// The keys of some that are readable. Later calls give the others first.
    pub fn readable(&self) -> Vec<u64> {
        let mut events = [MaybeUninit::uninit(); 64];
        let ready = epoll::wait(&self.0, &mut events, Some(&Timespec::default()));
        ready.map_or(Vec::new(), |(ready, _)| ready.iter().map(|event| event.data.u64()).collect())
    }
}

impl AsFd for Connections {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
