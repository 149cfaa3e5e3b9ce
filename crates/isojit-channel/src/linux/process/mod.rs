//! Starting, watching and ending an isolate's process.

mod inside;
mod output;
mod program;
mod spawn;

pub use inside::{exit_now, inherited_socket, prefer_for_oom_kill, segfault};
pub use output::Output;
pub use program::Program;

use crate::linux::fork::UnforkedFd;
use crate::linux::os::MemoryGauge;
use rustix::process::{Pid, WaitId, WaitIdOptions, getpgid, waitid};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{fmt, io};

/// Names the inherited socket by its inode, so that a grandchild does not mistake another for it.
const MARKER: &str = "ISOJIT_ISOLATE";
const SOCKET_FD: i32 = 3;
const KILL_PIPE_FD: i32 = 4;

/// A running isolate, in a process group of its own.
///
/// The kill pipe is a pipe whose reading end sends SIGKILL to the group when it becomes readable:
/// when the client writes to it, or dies. The kernel holds the group itself and not its number, so
/// a reused id is never signalled, even if the host reaps the child.
pub struct Child {
    pid: u32,
    pidfd: OwnedFd,
    kill_pipe: UnforkedFd,
    /// Keeps the kill pipe armed if the isolate closes its copy, or leaves children behind.
    _armed: OwnedFd,
}

impl Child {
    /// The process id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Kills the process and all of its group.
    pub fn kill(&self) {
        let _ = rustix::io::write(&self.kill_pipe, &[0]);
    }

    /// Kills the process alone, even if it has disarmed the kill pipe or left its group.
    pub fn kill_directly(&self) {
        let _ = rustix::process::pidfd_send_signal(&self.pidfd, rustix::process::Signal::KILL);
    }

    /// A gauge of `claimed`, if that is in the child's group (as under a wrapper script), or else
    /// of the child.
    pub fn gauge(&self, claimed: u32) -> io::Result<MemoryGauge> {
        let pid = i32::try_from(claimed).ok().and_then(Pid::from_raw);
        let group = pid.and_then(|pid| getpgid(Some(pid)).ok());
        let ours = group.is_some_and(|group| group.as_raw_pid() as u32 == self.pid);
        MemoryGauge::of(if ours { claimed } else { self.pid })
    }

    /// Kills what is left of the group, and collects the process's status.
    pub fn reap(&self) -> Exit {
        self.kill();
        let wait = || waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED);
        match rustix::io::retry_on_intr(wait) {
            Ok(Some(status)) => match status.terminating_signal() {
                Some(signal) => Exit::Signal(signal),
                None => status.exit_status().map_or(Exit::Unknown, Exit::Status),
            },
            _ => Exit::Unknown,
        }
    }
}

impl AsFd for Child {
    /// Readable once the process has ended.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this status.
    Status(i32),
    /// This signal killed it.
    Signal(i32),
    /// The host collected the status first, or ignores SIGCHLD.
    Unknown,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signal = match *self {
            Self::Status(status) => return write!(f, "exited with status {status}"),
            Self::Unknown => return f.write_str("ended with an unknown status"),
            Self::Signal(signal) => signal,
        };
        let name = match signal {
            libc::SIGABRT => "SIGABRT",
            libc::SIGBUS => "SIGBUS",
            libc::SIGFPE => "SIGFPE",
            libc::SIGHUP => "SIGHUP",
            libc::SIGILL => "SIGILL",
            libc::SIGINT => "SIGINT",
            libc::SIGKILL => "SIGKILL",
            libc::SIGPIPE => "SIGPIPE",
            libc::SIGSEGV => "SIGSEGV",
            libc::SIGSYS => "SIGSYS",
            libc::SIGTERM => "SIGTERM",
            libc::SIGTRAP => "SIGTRAP",
            _ => return write!(f, "was killed by signal {signal}"),
        };
        write!(f, "was killed by {name}")
    }
}
