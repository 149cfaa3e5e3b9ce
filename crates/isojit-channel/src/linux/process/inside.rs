//! What an isolate's process does to itself.

use super::{KILL_PIPE_FD, MARKER, SOCKET_FD};
use crate::linux::socket::Socket;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

/// The socket to the client, if a client started this process. It is given out once.
pub fn inherited_socket() -> Option<Socket> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    let inode: u64 = std::env::var(MARKER).ok()?.parse().ok()?;
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: `fstat` takes any number, and has filled `status` if it succeeds.
    let status = unsafe {
        (libc::fstat(SOCKET_FD, status.as_mut_ptr()) == 0).then(|| status.assume_init())?
    };
    let is_ours = status.st_mode & libc::S_IFMT == libc::S_IFSOCK && status.st_ino == inode;
    // Relaxed: it guards no data.
    if !is_ours || TAKEN.swap(true, Ordering::Relaxed) {
        return None;
    }
    for fd in [SOCKET_FD, KILL_PIPE_FD] {
        // SAFETY: this only keeps the client's descriptors from the compiler's own children.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    // SAFETY: the inode shows that the client put it there for us, and `TAKEN` makes one owner.
    Some(Socket(unsafe { OwnedFd::from_raw_fd(SOCKET_FD) }))
}

/// Asks the kernel to kill this process first when memory runs out.
pub fn prefer_for_oom_kill() {
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
}

/// Exits without running exit handlers, which a broken compiler may not survive.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: it ends the process and touches no memory.
    unsafe { libc::_exit(status) }
}

/// Dies of SIGSEGV, whatever handler is installed.
pub fn segfault() -> ! {
    // SAFETY: both calls only end the process.
    unsafe {
        libc::signal(libc::SIGSEGV, libc::SIG_DFL);
        libc::raise(libc::SIGSEGV);
    }
    std::process::abort()
}
