//! Sending what a borrowed isolate prints to the host that has it.

use crate::linux::descriptor::{made_by, named};
use crate::linux::signals::without_write_signals;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

/// The standard output and error that the process started with.
pub struct OwnOutput([OwnedFd; 2]);

impl OwnOutput {
    /// Keeps copies of them.
    pub fn keep() -> io::Result<Self> {
        let [output, error] = [
            rustix::io::fcntl_dupfd_cloexec(io::stdout(), 5),
            rustix::io::fcntl_dupfd_cloexec(io::stderr(), 5),
        ];
        Ok(Self([made_by("fcntl", output)?, made_by("fcntl", error)?]))
    }

    /// Points both at `pipe`, or with `None` back. What was buffered goes where it was printed.
    pub fn redirect(&self, pipe: Option<BorrowedFd<'_>>) -> io::Result<()> {
        flush();
        for (own, number) in self.0.iter().zip([1, 2]) {
            // SAFETY: a standard stream has no owner, and stays open.
            if unsafe { libc::dup2(pipe.map_or(own.as_raw_fd(), |fd| fd.as_raw_fd()), number) } < 0
            {
                return named("dup2", Err(io::Error::last_os_error()));
            }
        }
        // Rust keeps what a host that has gone did not take, and the next host must not get it.
        flush();
        Ok(())
    }
}

/// The reader may have gone, and the bytes then have nobody to go to.
fn flush() {
    let _ = without_write_signals(|| io::stdout().flush());
    let _ = without_write_signals(|| {
        // SAFETY: null stands for all of C's streams.
        match unsafe { libc::fflush(std::ptr::null_mut()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    });
}
