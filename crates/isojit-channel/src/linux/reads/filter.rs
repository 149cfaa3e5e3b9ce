//! The system calls that name a path, and the filter that holds them up.

use crate::linux::descriptor::{above_standard_streams, named};
use crate::linux::sandbox::ARCHITECTURE;
use libc::*;
use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd};

/// The filter passes a call whose sixth argument is this, which none of these calls uses. The watching
/// thread needs that, as it would otherwise wait for itself.
pub const UNWATCHED: u64 = 0x6973_6f6a;

/// What a call does with its path.
#[derive(Clone, Copy)]
pub enum Use {
    Asks,
    /// Its flags follow the path.
    Opens,
    /// A pointer to its flags follows the path.
    OpensIndirectly,
    MakesFolder,
    /// It has no path.
    AsksForDirectory,
    /// It has no path, and this is what it means.
    Escapes(&'static str),
}

/// A call's number, its use, and the index of its path. At index 1 that comes after a folder's descriptor.
pub const CALLS: &[(c_long, Use, usize)] = &[
    (SYS_openat, Use::Opens, 1),
    (SYS_openat2, Use::OpensIndirectly, 1),
    (SYS_newfstatat, Use::Asks, 1),
    (SYS_statx, Use::Asks, 1),
    (SYS_faccessat, Use::Asks, 1),
    (SYS_faccessat2, Use::Asks, 1),
    (SYS_readlinkat, Use::Asks, 1),
    (SYS_chdir, Use::Asks, 0),
    (SYS_mkdirat, Use::MakesFolder, 1),
    (SYS_getcwd, Use::AsksForDirectory, 0),
    (SYS_execve, Use::Escapes(OTHER_PROCESS), 0),
    (SYS_execveat, Use::Escapes(OTHER_PROCESS), 0),
    (SYS_io_uring_setup, Use::Escapes("the compiler uses io_uring"), 0),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, Use::Opens, 0),
    #[cfg(target_arch = "x86_64")]
    (SYS_stat, Use::Asks, 0),
    #[cfg(target_arch = "x86_64")]
    (SYS_lstat, Use::Asks, 0),
    #[cfg(target_arch = "x86_64")]
    (SYS_access, Use::Asks, 0),
    #[cfg(target_arch = "x86_64")]
    (SYS_readlink, Use::Asks, 0),
    #[cfg(target_arch = "x86_64")]
    (SYS_mkdir, Use::MakesFolder, 0),
];

pub const OTHER_PROCESS: &str = "the compiler has run another process, which may read anything";

fn program() -> Vec<sock_filter> {
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, k, jt, jf };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let equals = BPF_JMP | BPF_K | BPF_JEQ;
    let allow = step(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
    let count = CALLS.len() as u8;
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        step(equals, ARCHITECTURE, 0, count + 1),
        load(offset_of!(seccomp_data, nr)),
    ];
    for (index, &(call, ..)) in CALLS.iter().enumerate() {
        program.push(step(equals, call as u32, count - index as u8, 0));
    }
    program.extend([
        allow,
        load(offset_of!(seccomp_data, args) + 5 * size_of::<u64>()),
        step(equals, UNWATCHED as u32, 1, 0),
        step(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF, 0, 0),
        allow,
    ]);
    program
}

/// From now on those calls wait, on every thread, until they are answered through this descriptor.
pub fn install() -> io::Result<OwnedFd> {
    named("prctl", rustix::thread::set_no_new_privs(true))?;
    let mut steps = program();
    let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // Without the last, older kernels would slow the compiler with mitigations for sandboxes.
    let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER
        | SECCOMP_FILTER_FLAG_TSYNC
        | SECCOMP_FILTER_FLAG_TSYNC_ESRCH
        | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads the program, which outlives the call.
    let listener = unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) };
    if listener < 0 {
        return named("seccomp", Err(io::Error::last_os_error()));
    }
    // SAFETY: the call has made this descriptor, and nothing else has it.
    above_standard_streams(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}
