//! Finding a process that a wrapper has started.

use crate::linux::descriptor::{made_by, named};
use rustix::process::{Pid, PidfdFlags, pidfd_open, test_kill_process};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

fn number_in(path: &str, field: &str) -> io::Result<u32> {
    let text = named(path, std::fs::read(path))?;
    let text = String::from_utf8_lossy(&text);
    let number = text.lines().find_map(|line| line.strip_prefix(field)?.trim().parse().ok());
    number.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, format!("{path} has no {field}")))
}

/// A process's number in `/proc`. That differs from its id if the host has a namespace of its own, and
/// its parent's `/proc`.
pub fn folder_in_proc(pidfd: BorrowedFd<'_>, pid: u32) -> io::Result<u32> {
    let folder = number_in(&format!("/proc/thread-self/fdinfo/{}", pidfd.as_raw_fd()), "Pid:");
    // This field has a number for each namespace, from that of `/proc` down to the host's.
    let has_own_proc = || number_in("/proc/thread-self/status", "NSpid:").is_ok();
    match folder {
        // Before Linux 5.14, a host that has changed its user cannot read its own `fdinfo`.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && has_own_proc() => Ok(pid),
        folder => folder,
    }
}

/// The pidfd and folder of `pid`. The id may have been reused, so it must descend from `ancestor`'s folder.
pub fn descendant(pid: u32, ancestor: u32) -> io::Result<(OwnedFd, u32)> {
    let id = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::NotFound)?;
    let pidfd = made_by("pidfd_open", pidfd_open(id, PidfdFlags::empty()))?;
    let folder = folder_in_proc(pidfd.as_fd(), pid)?;
    let mut current = folder;
    while current != ancestor {
        current = number_in(&format!("/proc/{current}/status"), "PPid:")?;
        if current == 0 {
            return Err(io::Error::other(format!("process {pid} is no descendant of the command")));
        }
    }
    named("kill", test_kill_process(id))?;
    Ok((pidfd, folder))
}
