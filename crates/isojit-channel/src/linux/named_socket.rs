//! Connections through a pool's socket, which is the only one that has a name.

use super::descriptor::named;
use super::fork::UnforkedFd;
use super::socket::Socket;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

/// Its closing tells the peer that this process has gone, so a forked child does not inherit it.
pub type Connection = Socket<UnforkedFd>;

pub(super) const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// Who is at the other end, by the kernel's word.
#[derive(Clone, Copy)]
pub struct Peer {
    /// The effective user.
    pub user: u32,
    /// 0 if this process's namespace does not have it.
    pub pid: u32,
}

/// This process's effective user.
pub fn own_user() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub(super) fn new_socket() -> io::Result<UnforkedFd> {
    UnforkedFd::made_by("socket", || {
        socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)
    })
}

pub(super) fn address(path: &Path) -> io::Result<SocketAddrUnix> {
    SocketAddrUnix::new(path).map_err(|_| {
        io::Error::new(
            io::ErrorKind::InvalidInput,
            "a socket's path can have at most 107 bytes, and no zero",
        )
    })
}

impl Connection {
    /// It does not wait for the other side to accept.
    pub fn to(path: &Path) -> io::Result<Self> {
        let socket = new_socket()?;
        named("connect", rustix::net::connect(&socket, &address(path)?)).map(|()| Self(socket))
    }

    /// As it was when the connection was made.
    pub fn peer(&self) -> io::Result<Peer> {
        // Not through rustix, whose type has no room for the id 0.
        let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
        let mut size = size_of_val(&peer) as libc::socklen_t;
        let fd = self.as_fd().as_raw_fd();
        // SAFETY: it writes at most `size` bytes of plain numbers.
        match unsafe {
            libc::getsockopt(
                fd,
                libc::SOL_SOCKET,
                libc::SO_PEERCRED,
                (&raw mut peer).cast(),
                &mut size,
            )
        } {
            0 => Ok(Peer { user: peer.uid, pid: peer.pid as u32 }),
            _ => named("getsockopt", Err(io::Error::last_os_error())),
        }
    }
}
