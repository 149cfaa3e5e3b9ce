//! How a process has ended, in numbers and in words.

use std::fmt;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this status.
    Status(i32),
    /// This signal killed it.
    Signal(i32),
    /// The kernel killed it for want of memory.
    OutOfMemory,
    /// The host collected the status first, or ignores SIGCHLD.
    Unknown,
}

impl Exit {
    /// From the signal or else the status, as they cross between processes.
    pub fn from_numbers((signal, status): (Option<i32>, Option<i32>)) -> Self {
        signal.map(Self::Signal).or(status.map(Self::Status)).unwrap_or(Self::Unknown)
    }

    /// The inverse of [`Exit::from_numbers`].
    pub fn numbers(self) -> (Option<i32>, Option<i32>) {
        match self {
            Self::Signal(signal) => (Some(signal), None),
            Self::Status(status) => (None, Some(status)),
            Self::OutOfMemory => (Some(libc::SIGKILL), None),
            Self::Unknown => (None, None),
        }
    }

    /// Whether it crashed by itself, and was not killed.
    pub fn is_a_fault(self) -> bool {
        matches!(self, Self::Signal(signal) if crate::linux::backtrace::CRASHES.contains(&signal))
    }

    /// Whether SIGKILL may have ended it, or the process under its wrapper.
    pub(super) fn may_be_a_kill(self) -> bool {
        [Self::Signal(libc::SIGKILL), Self::Status(128 + libc::SIGKILL), Self::Unknown]
            .contains(&self)
    }

    /// Whether it wrote a file past its limit. Wrappers pass a signal on as a shell does.
    pub fn is_for_file_size(self) -> bool {
        self == Self::Signal(libc::SIGXFSZ) || self == Self::Status(128 + libc::SIGXFSZ)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Status(status) => write!(f, "exited with status {status}"),
            Self::OutOfMemory => f.write_str("was killed by the kernel for want of memory"),
            Self::Unknown => f.write_str("ended with an unknown status"),
            Self::Signal(signal) => match signal_name(signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
        }
    }
}

pub(crate) fn signal_name(signal: i32) -> Option<&'static str> {
    Some(match signal {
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
        _ => return None,
    })
}
