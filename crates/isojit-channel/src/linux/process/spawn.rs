//! Starting a process without copying the host's page tables or running its fork handlers.

use super::{Child, KILL_PIPE_FD, MARKER, Output, Program, SOCKET_FD};
use crate::linux::descriptor::{F_SETSIG, above_standard_streams, named, pair_made_by};
use crate::linux::fork::UnforkedFd;
use crate::linux::signals::{Blocked, set_of};
use crate::linux::socket::Socket;
use libc::{c_char, c_int, c_void};
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::{CStr, CString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

const STACK_BYTES: usize = 64 << 10;
/// Where the child keeps the executable, just past what it inherits.
const PROGRAM_FD: c_int = 5;

/// All that the child needs, made beforehand: it shares our memory and may not allocate.
struct ChildSetup<'a> {
    /// What becomes descriptor 0, 1, 2, `SOCKET_FD`, `KILL_PIPE_FD` and `PROGRAM_FD`.
    fds: [c_int; 6],
    path: &'a CStr,
    arguments: &'a [*const c_char],
    environment: &'a [*const c_char],
    program: &'a Program,
    error: Option<Refused>,
}

/// A system call, and its error.
type Refused = (&'static str, io::Error);

impl Program {
    /// Starts the program with `socket`, and with no other descriptor of this process.
    pub fn spawn(&mut self, socket: Socket) -> io::Result<(Child, Output)> {
        self.pin()?;
        let (file, path) = self.pinned.as_ref().expect("just pinned");
        let nothing: OwnedFd =
            above_standard_streams(named("/dev/null", std::fs::File::open("/dev/null"))?)?.into();
        let (output, printed) = Output::pipe()?;
        let flags = PipeFlags::CLOEXEC | PipeFlags::NONBLOCK;
        let (armed, kill_pipe) = UnforkedFd::open(|| pair_made_by("pipe2", pipe_with(flags)))?;
        let marker = CString::new(format!("{MARKER}={}", rustix::fs::fstat(&socket)?.st_ino))?;
        let mut setup = ChildSetup {
            fds: [&nothing, &printed, &printed, &socket.0, &armed, file].map(AsRawFd::as_raw_fd),
            path,
            arguments: &pointers(self.arguments.iter()),
            environment: &pointers(self.environment.iter().chain([&marker])),
            program: self,
            error: None,
        };
        let (pid, pidfd) = clone(&mut setup)?;

        let mut child = Child {
            pid,
            pidfd,
            kill_pipe,
            _armed: armed,
            wrapped: None,
            wrapper_has_ended: false,
            oom_kills: None,
        };
        let started = setup.error.map_or(Ok(()), |(call, error)| named(call, Err(error)));
        drop((nothing, printed));
        // The pidfd may have taken a standard stream's number.
        match started
            .and_then(|()| named("fcntl", rustix::io::fcntl_dupfd_cloexec(&child.pidfd, 3)))
        {
            Ok(moved) => child.pidfd = moved,
            Err(error) => {
                child.reap();
                return Err(error);
            }
        }
        Ok((child, output))
    }
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.map(|string| string.as_ptr()).chain([null()]).collect()
}

fn clone(setup: &mut ChildSetup<'_>) -> io::Result<(u32, OwnedFd)> {
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / 16);
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PIDFD | libc::SIGCHLD;
    let mut pidfd: c_int = -1;
    // One of the host's handlers must not run in the child, on the host's memory.
    let _blocked = Blocked::new(&set_of(&[], true));
    // SAFETY: CLONE_VFORK suspends this thread until the child has executed or exited, so the
    // stack and the setup outlive its use of them, and nothing else touches them meanwhile.
    let pid = check("clone", unsafe {
        libc::clone(child_main, top.cast(), flags, (&raw mut *setup).cast(), &raw mut pidfd)
    });
    let pid = pid.or_else(|(call, error)| named(call, Err(error)))?;
    if pidfd < 0 {
        return Err(io::Error::other("the kernel gave no pidfd: isojit needs Linux 5.4 or later"));
    }
    // SAFETY: the kernel has just made this descriptor for us.
    Ok((pid as u32, unsafe { OwnedFd::from_raw_fd(pidfd) }))
}

extern "C" fn child_main(setup: *mut c_void) -> c_int {
    // SAFETY: `clone` passes its setup, and is suspended.
    let setup = unsafe { &mut *setup.cast::<ChildSetup<'_>>() };
    setup.error = execute(setup).err();
    127
}

/// Runs in the child, with system calls only. It returns only if it fails.
fn execute(setup: &ChildSetup<'_>) -> Result<(), Refused> {
    let (program, limits) = (setup.program, getrlimit(Resource::Fsize));
    let current = Some(limits.current.map_or(program.file_limit, |it| it.min(program.file_limit)));
    setrlimit(Resource::Fsize, Rlimit { current, ..limits })
        .map_err(|error| ("setrlimit", error.into()))?;
    // SAFETY: these calls change only the child's own signal table, group, descriptors and
    // directory, none of which it shares. The pointers are to the setup's terminated strings and
    // lists.
    unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            libc::signal(signal, libc::SIG_DFL);
        }
        check("setpgid", libc::setpgid(0, 0))?;
        // A source may lie where another one is to go, so those move out of the way first.
        let mut fds = setup.fds;
        for fd in fds.iter_mut().filter(|fd| **fd <= PROGRAM_FD) {
            *fd = check("fcntl", libc::fcntl(*fd, libc::F_DUPFD, PROGRAM_FD + 1))?;
        }
        for (fd, target) in fds.into_iter().zip([0, 1, 2, SOCKET_FD, KILL_PIPE_FD, PROGRAM_FD]) {
            check("dup2", libc::dup2(fd, target))?;
        }
        check("fcntl", libc::fcntl(PROGRAM_FD, libc::F_SETFD, libc::FD_CLOEXEC))?;
        check("fcntl", libc::fcntl(KILL_PIPE_FD, libc::F_SETOWN, -libc::getpid()))?;
        check("fcntl", libc::fcntl(KILL_PIPE_FD, F_SETSIG, libc::SIGKILL))?;
        check("fcntl", libc::fcntl(KILL_PIPE_FD, libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK))?;
        close_from(PROGRAM_FD + 1).map_err(|error| ("close_range, and /proc/self/fd", error))?;
        let entered = check("chdir", libc::chdir(program.directory.as_ptr()));
        if program.needs_directory {
            entered?;
        }
        libc::sigprocmask(libc::SIG_SETMASK, &set_of(&[], false), null_mut());
        let (arguments, environment) = (setup.arguments.as_ptr(), setup.environment.as_ptr());
        libc::syscall(
            libc::SYS_execveat,
            PROGRAM_FD,
            c"".as_ptr(),
            arguments,
            environment,
            libc::AT_EMPTY_PATH,
        );
        // A script's interpreter needs a path to open.
        if io::Error::last_os_error().raw_os_error() == Some(libc::ENOENT) {
            check("execve", libc::execve(setup.path.as_ptr(), arguments, environment))?;
        }
    }
    Err(("execveat", io::Error::last_os_error()))
}

/// # Safety
/// Only for the child, whose descriptors are copies that nothing owns.
unsafe fn close_from(first: c_int) -> io::Result<()> {
    // SAFETY: the caller's promise.
    if unsafe { libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) } == 0 {
        return Ok(());
    }
    // Before Linux 5.9 they have to be listed.
    let folder =
        rustix::fs::open(c"/proc/self/fd", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 2048];
    let mut entries = RawDir::new(&folder, &mut buffer);
    while let Some(entry) = entries.next() {
        let fd = entry?.file_name().to_str().ok().and_then(|name| name.parse::<c_int>().ok());
        if let Some(fd) = fd.filter(|&fd| fd >= first && fd != folder.as_raw_fd()) {
            // SAFETY: the caller's promise.
            unsafe { libc::close(fd) };
        }
    }
    Ok(())
}

fn check(call: &'static str, result: c_int) -> Result<c_int, Refused> {
    if result < 0 { Err((call, io::Error::last_os_error())) } else { Ok(result) }
}
