//! What an isolate's process does to itself.

use super::host_watch::end_with_the_client;
use super::{KILL_PIPE_FD, MARKER, SOCKET_FD};
use crate::linux::backtrace;
use crate::linux::socket::Socket;
use rustix::process::{Pid, getpid};
use rustix::thread::gettid;
use std::ffi::CString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

/// Set once the socket is taken: the thread that serves, or `None` if it was taken only to refuse.
static SERVER: OnceLock<Option<Pid>> = OnceLock::new();

/// Whether a process does what it was started for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Serving {
    /// No client started it.
    NotAnIsolate,
    /// It serves, in place of `main` or on the calling thread.
    Yes,
    /// Another thread serves while `main` goes on, as in a test harness.
    Elsewhere,
    /// It does not serve.
    No,
}

/// What this process does.
pub fn serving() -> Serving {
    match SERVER.get() {
        Some(&Some(thread)) if thread == getpid() || thread == gettid() => Serving::Yes,
        Some(Some(_)) => Serving::Elsewhere,
        Some(None) => Serving::No,
        None if has_socket() => Serving::No,
        None => Serving::NotAnIsolate,
    }
}

fn has_socket() -> bool {
    let inode = std::env::var(MARKER).ok().and_then(|text| text.parse::<u64>().ok());
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: `fstat` takes any number, and has filled `status` if it succeeds.
    inode.is_some_and(|inode| unsafe {
        libc::fstat(SOCKET_FD, status.as_mut_ptr()) == 0 && {
            let status = status.assume_init();
            status.st_mode & libc::S_IFMT == libc::S_IFSOCK && status.st_ino == inode
        }
    })
}

/// The socket to the client, if a client started this process. It is given out once.
pub fn inherited_socket() -> Option<Socket> {
    take_socket(Some(gettid()))
}

/// The same, for telling the client that this process will not serve.
pub fn socket_for_refusal() -> Option<Socket> {
    take_socket(None)
}

fn take_socket(server: Option<Pid>) -> Option<Socket> {
    if !has_socket() || SERVER.set(server).is_err() {
        return None;
    }
    for fd in [SOCKET_FD, KILL_PIPE_FD] {
        // SAFETY: this only keeps the client's descriptors from the compiler's own children.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    // SAFETY: the inode shows that the client put it there for us, and `SERVER` makes one owner.
    Some(Socket(unsafe { OwnedFd::from_raw_fd(SOCKET_FD) }))
}

/// Makes a process that has its socket fit to be an isolate.
pub fn prepare_isolate() -> io::Result<()> {
    // A wish: a wrapper may have hidden `/proc`.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    take_own_name();
    backtrace::install()?;
    end_with_the_client()
}

/// Before Linux 6.14, a program that is executed by its descriptor is named after the number.
fn take_own_name() {
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = path.file_name().and_then(|name| CString::new(name.as_bytes()).ok());
    let is_number = |name: CString| name.to_bytes().iter().all(u8::is_ascii_digit);
    if let Some(name) = name.filter(|_| rustix::thread::name().is_ok_and(is_number)) {
        let _ = rustix::thread::set_name(&name);
    }
}

/// Exits without running exit handlers, which a broken compiler may not survive.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: it ends the process and touches no memory.
    unsafe { libc::_exit(status) }
}

/// Dies of SIGSEGV with a backtrace, whatever handler is installed.
#[inline(never)]
pub fn segfault() -> ! {
    // SAFETY: these calls only end the process.
    unsafe {
        libc::signal(libc::SIGSEGV, libc::SIG_DFL);
        // Without memory for its stacks, it dies without one.
        let _ = backtrace::install();
        libc::raise(libc::SIGSEGV);
        // What `install` has taken for the previous action is itself.
        libc::signal(libc::SIGABRT, libc::SIG_DFL);
    }
    std::process::abort()
}
