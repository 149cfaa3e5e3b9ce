//! Starting, watching and ending an isolate's process.

mod exit;
mod found;
mod host_watch;
mod inside;
mod orphans;
mod output;
mod program;
mod redirect;
mod spawn;

pub use exit::Exit;
pub(super) use exit::signal_name;
pub(super) use host_watch::without_watcher;
pub use inside::{
    Serving, exit_now, inherited_socket, prepare_isolate, segfault, serving, socket_for_refusal,
};
pub use orphans::{adopt_orphans, reap_orphans};
pub use output::Output;
pub use program::{Description, Program, limit_files, own_arguments};
pub use redirect::OwnOutput;

use crate::linux::fork::UnforkedFd;
use crate::linux::gauge::Gauges;
use crate::linux::memory::OomKills;
use crate::linux::poller::wait_readable;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process_group, pidfd_send_signal, waitid,
};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

/// Names the inherited socket by its inode, so that a grandchild does not mistake another for it.
const MARKER: &str = "ISOJIT_ISOLATE";
/// A digest of each command that led to this process, with commas between them.
const ANCESTRY: &str = "ISOJIT_ISOLATE_OF";
pub(super) const SOCKET_FD: i32 = 3;
const KILL_PIPE_FD: i32 = 4;
const PIDFD_SIGNAL_PROCESS_GROUP: u32 = 4;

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
    /// If the child is a wrapper, the pidfd of the isolate that it has started.
    wrapped: Option<OwnedFd>,
    /// The wrapper has ended before that isolate.
    wrapper_has_ended: bool,
    /// Set once the isolate is found.
    oom_kills: Option<OomKills>,
}

impl Child {
    /// The process id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Kills the isolate and all of the child's group.
    pub fn kill(&self) {
        // A full pipe has signalled already, and a process that is gone needs no signal.
        let _ = rustix::io::write(&self.kill_pipe, &[0]);
        // The first process of a namespace ignores the kill pipe's signal, but not these.
        self.signal_group();
        if let Some(wrapped) = &self.wrapped {
            let _ = pidfd_send_signal(wrapped, Signal::KILL);
        }
    }

    /// Has the isolate print where it is, and then kill itself. It may do neither.
    pub fn ask_where(&self) {
        // SAFETY: it is a signal that the C library does not reserve.
        let signal = unsafe { Signal::from_raw_unchecked(super::backtrace::WHERE) };
        let isolate = self.wrapped.as_ref().unwrap_or(&self.pidfd);
        // A process that is gone needs no signal.
        let _ = pidfd_send_signal(isolate, signal);
    }

    fn signal_group(&self) {
        let (pidfd, no_details) = (self.pidfd.as_raw_fd(), std::ptr::null::<libc::siginfo_t>());
        // SAFETY: it only signals the group that the child was made the leader of.
        let status = unsafe {
            libc::syscall(
                libc::SYS_pidfd_send_signal,
                pidfd,
                libc::SIGKILL,
                no_details,
                PIDFD_SIGNAL_PROCESS_GROUP,
            )
        };
        if status == 0 || io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH) {
            return;
        }
        // Before Linux 6.9 a group has only its number, which is ours until the child is reaped.
        let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if let (Ok(_), Some(group)) =
            (waitid(WaitId::PidFd(self.pidfd.as_fd()), look), Pid::from_raw(self.pid as i32))
        {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }

    /// Kills the child alone, even if it has disarmed the kill pipe or left its group.
    pub fn kill_directly(&self) {
        let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
    }

    /// Takes `pid`, which has answered the handshake, as the isolate: the child itself, or a process
    /// that it has started. It is an error if that cannot be both measured and killed.
    pub fn find_isolate(&mut self, pid: u32) -> io::Result<Gauges> {
        let mut folder = found::folder_in_proc(self.pidfd.as_fd(), self.pid)?;
        if pid != self.pid {
            let (pidfd, its_folder) = found::descendant(pid, folder)?;
            (self.wrapped, folder) = (Some(pidfd), its_folder);
        }
        self.oom_kills = Some(OomKills::around(folder));
        Gauges::of(pid, folder)
    }

    /// Under a wrapper, this is readable once the isolate itself has ended.
    pub fn wrapped(&self) -> Option<BorrowedFd<'_>> {
        self.wrapped.as_ref().map(AsFd::as_fd)
    }

    /// To be asked when this has become readable. If only a wrapper has ended, its isolate is
    /// killed, and this becomes readable again.
    pub fn has_ended(&mut self) -> bool {
        let is_alive = |fd: &OwnedFd| !wait_readable(&[fd.as_fd()], Some(Duration::ZERO))[0];
        if self.wrapper_has_ended || !self.wrapped.as_ref().is_some_and(is_alive) {
            return true;
        }
        self.wrapper_has_ended = true;
        self.kill();
        false
    }

    /// Kills what is left of the group, and collects the process's status.
    pub fn reap(&self) -> Exit {
        self.kill();
        let wait = || waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED);
        let exit = match rustix::io::retry_on_intr(wait) {
            Ok(Some(status)) => match status.terminating_signal() {
                Some(signal) => Exit::Signal(signal),
                None => status.exit_status().map_or(Exit::Unknown, Exit::Status),
            },
            _ => Exit::Unknown,
        };
        let kernel_has_killed = || self.oom_kills.as_ref().is_some_and(OomKills::have_grown);
        if exit.may_be_a_kill() && kernel_has_killed() { Exit::OutOfMemory } else { exit }
    }
}

impl AsFd for Child {
    /// Readable once the process has ended.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wrapped.as_ref().filter(|_| self.wrapper_has_ended).unwrap_or(&self.pidfd).as_fd()
    }
}
