//! What every descriptor that the library makes goes through.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

// Commands of `fcntl` that the `libc` crate lacks. They are the same on x86-64 and AArch64.
pub(super) const F_SETSIG: i32 = 10;
pub(super) const F_GETSIG: i32 = 11;
pub(super) const F_SETOWN_EX: i32 = 15;

/// Names the system call in its error, since a host's own filter may be what refused it.
pub(crate) fn named<T>(call: &str, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(|error| {
        let error = error.into();
        io::Error::new(error.kind(), format!("{call}: {error}"))
    })
}

/// Moves a new descriptor off 0, 1 and 2. Those are free if the host has closed its standard streams,
/// and it may yet print to them or replace them.
pub fn above_standard_streams<F: From<OwnedFd> + Into<OwnedFd>>(file: F) -> io::Result<F> {
    let fd: OwnedFd = file.into();
    if fd.as_raw_fd() > 2 {
        return Ok(fd.into());
    }
    named("fcntl", rustix::io::fcntl_dupfd_cloexec(&fd, 3)).map(F::from)
}

/// Both of the above.
pub(crate) fn made_by(call: &str, result: rustix::io::Result<OwnedFd>) -> io::Result<OwnedFd> {
    above_standard_streams(named(call, result)?)
}

/// The same for a call that makes two.
pub(crate) fn pair_made_by(
    call: &str,
    result: rustix::io::Result<(OwnedFd, OwnedFd)>,
) -> io::Result<(OwnedFd, OwnedFd)> {
    let (first, second) = named(call, result)?;
    Ok((above_standard_streams(first)?, above_standard_streams(second)?))
}

/// The standard error, without `std`'s lock, which a forked child can find held for ever.
pub struct StandardError;

impl io::Write for StandardError {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(io::stderr(), bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
