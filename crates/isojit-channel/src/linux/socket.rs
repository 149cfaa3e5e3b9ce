//! The socket that carries the handshake, and descriptors, which memory cannot.

use super::descriptor::{above_standard_streams, named, pair_made_by};
use super::poller::wait_readable;
use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg,
    sendmsg, socketpair,
};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

const MOST_FDS: usize = 8;

/// One end of a packet socket. It never blocks and never raises SIGPIPE.
pub struct Socket<F = OwnedFd>(pub(crate) F);

impl Socket {
    /// Two connected ends.
    pub fn pair() -> io::Result<(Self, Self)> {
        let pair =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None);
        pair_made_by("socketpair", pair).map(|(a, b)| (Self(a), Self(b)))
    }
}

impl<F: AsFd> Socket<F> {
    /// Tells the peer that this end is done, whoever else has a copy of it.
    pub fn hang_up(&self) {
        // It fails only if the peer has gone first.
        let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both);
    }

    /// Whether packets name their sender from now on. This end must not send meanwhile, or it would get a name.
    pub fn ask_for_senders(&self, asks: bool) -> io::Result<()> {
        named("setsockopt", rustix::net::sockopt::set_socket_passcred(&self.0, asks))
    }

    /// Sends a packet, which must not be empty, with up to eight descriptors.
    pub fn send(&self, bytes: &[u8], fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::new(0); rustix::cmsg_space!(ScmRights(MOST_FDS))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() {
            rights.push(SendAncillaryMessage::ScmRights(fds));
        }
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        let send = || sendmsg(&self.0, &[IoSlice::new(bytes)], &mut rights, flags);
        named("sendmsg", retry_on_intr(send)).map(drop)
    }

    /// The next packet, or `None` if none has come yet.
    pub fn try_receive(&self, limit: usize) -> io::Result<Option<Packet>> {
        match self.receive(limit) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            // The peer has gone with a packet unread. Those that it had sent come after this error.
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => self.try_receive(limit),
            received => received.map(Some),
        }
    }

    /// Sleeps until the next packet, or fails with `TimedOut`.
    pub fn await_packet(&self, limit: usize, timeout: Option<Duration>) -> io::Result<Packet> {
        let start = Instant::now();
        loop {
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            wait_readable(&[self.as_fd()], left);
            match self.try_receive(limit)? {
                Some(packet) => return Ok(packet),
                None if left == Some(Duration::ZERO) => return Err(io::ErrorKind::TimedOut.into()),
                None => {}
            }
        }
    }

    /// Receives a packet's first `limit` bytes.
    pub fn receive(&self, limit: usize) -> io::Result<Packet> {
        let mut bytes = vec![0; limit];
        let mut space =
            [MaybeUninit::new(0); rustix::cmsg_space!(ScmCredentials(1), ScmRights(MOST_FDS))];
        let mut extras = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        let receive = || recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], &mut extras, flags);
        let received = named("recvmsg", retry_on_intr(receive))?;
        bytes.truncate(received.bytes);
        let lacks_fds = received.flags.contains(ReturnFlags::CTRUNC);
        let mut packet = Packet { bytes, lacks_fds, ..Packet::default() };
        for message in extras.drain() {
            match message {
                RecvAncillaryMessage::ScmRights(sent) => {
                    for fd in sent.map(above_standard_streams) {
                        packet.lacks_fds |= fd.is_err();
                        packet.fds.extend(fd);
                    }
                }
                RecvAncillaryMessage::ScmCredentials(sender) => {
                    packet.sender = Some(sender.pid.as_raw_pid() as u32)
                }
                _ => {}
            }
        }
        Ok(packet)
    }
}

/// What came through a [`Socket`].
#[derive(Default)]
pub struct Packet {
    /// Empty if the peer has gone.
    pub bytes: Vec<u8>,
    /// The descriptors that came with it.
    pub fds: Vec<OwnedFd>,
    /// This process had no room for some of them.
    pub lacks_fds: bool,
    /// The kernel's word for who sent it, as this process numbers processes.
    pub sender: Option<u32>,
}

impl<F: AsFd> AsFd for Socket<F> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
