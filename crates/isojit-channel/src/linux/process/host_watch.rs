//! Ending an isolate with its host, where the kill pipe's signal does not.
//!
//! That signal misses a process that a wrapper has moved to another group, and the first process of a
//! namespace ignores it. Such an isolate watches the pipe from a thread.

use super::KILL_PIPE_FD;
use super::inside::exit_now;
use crate::linux::descriptor::{F_GETSIG, named};
use crate::linux::poller::{Notifier, wait_readable};
use crate::linux::signals::spawn_thread;
use crate::lock;
use rustix::process::{Signal, set_parent_process_death_signal};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;

struct Watch {
    stop: Notifier,
    /// The thread's folder in `/proc`.
    folder: OnceLock<PathBuf>,
}

static WATCHER: Mutex<Option<(Arc<Watch>, JoinHandle<()>)>> = Mutex::new(None);

pub(super) fn end_with_the_client() -> io::Result<()> {
    // SAFETY: these calls only read numbers.
    let (pid, group, [owner, signal]) = unsafe {
        (
            libc::getpid(),
            libc::getpgrp(),
            [libc::F_GETOWN, F_GETSIG].map(|it| libc::fcntl(KILL_PIPE_FD, it)),
        )
    };
    // A wrapper may have closed our copy. The client's own still signals the group.
    let has_pipe = signal == libc::SIGKILL;
    if pid == 1 || !has_pipe && group == pid {
        // This works even while the process is stopped.
        named("prctl", set_parent_process_death_signal(Some(Signal::KILL)))?;
    }
    // Every group outside our namespace is 0.
    let is_reached = pid != 1 && group != 0 && group == -owner;
    if has_pipe && !is_reached { start_watcher() } else { Ok(()) }
}

fn start_watcher() -> io::Result<()> {
    // SAFETY: it is open, and nothing in the process owns it, so nothing closes it.
    let pipe = unsafe { BorrowedFd::borrow_raw(KILL_PIPE_FD) };
    let watch = Arc::new(Watch { stop: Notifier::new()?, folder: OnceLock::new() });
    let shared = watch.clone();
    let thread = spawn_thread("isojit-kill".into(), move || {
        if let Ok(folder) = std::fs::canonicalize("/proc/thread-self") {
            shared.folder.get_or_init(|| folder);
        }
        loop {
            match wait_readable(&[pipe, shared.stop.as_fd()], None)[..] {
                [true, _] => break,
                [_, true] => return,
                _ => {}
            }
        }
        // SAFETY: if this process leads its group, the rest of that are its own children.
        unsafe {
            if libc::getpgrp() == libc::getpid() {
                libc::kill(0, libc::SIGKILL);
            }
        }
        exit_now(128 + libc::SIGKILL)
    })?;
    *lock(&WATCHER) = Some((watch, thread));
    Ok(())
}

/// Runs `work` while the watching thread does not exist, so that it inherits what `work` does to the caller.
pub(crate) fn without_watcher<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let Some((watch, thread)) = lock(&WATCHER).take() else { return Ok(work()) };
    watch.stop.notify();
    thread.join().map_err(|_| io::Error::other("the watching thread has panicked"))?;
    // The kernel lists a thread for a moment after it is joined.
    while watch.folder.get().is_some_and(|folder| folder.exists()) {
        std::thread::yield_now();
    }
    let result = work();
    start_watcher().map(|()| result)
}
