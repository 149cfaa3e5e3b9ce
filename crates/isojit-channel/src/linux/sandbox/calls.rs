//! The system calls that a confined isolate is refused.

use crate::linux::descriptor::{F_SETOWN_EX, F_SETSIG};
use crate::linux::process::SOCKET_FD;
use libc::*;
use seccompiler::SeccompCmpOp::{self, Eq, Le, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};
use std::collections::BTreeMap;
use std::error::Error;

/// This list was made from the calls below this number. Later ones, and x32's, seem not to exist.
const FIRST_UNKNOWN: u32 = 451;
/// `AUDIT_ARCH_`, which `libc` lacks.
pub const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

#[rustfmt::skip]
const ALWAYS: &[c_long] = &[
    // Files.
    SYS_truncate, SYS_linkat, SYS_symlinkat, SYS_unlinkat, SYS_renameat2, SYS_mkdirat, SYS_mknodat,
    SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_flock,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
    SYS_getxattr, SYS_lgetxattr, SYS_name_to_handle_at, SYS_open_by_handle_at,
    SYS_inotify_add_watch, SYS_fanotify_init, SYS_acct, SYS_quotactl, SYS_quotactl_fd,
    // Sockets, and other ways to reach a process.
    SYS_socket, SYS_socketpair, SYS_connect, SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_sendmmsg,
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
    SYS_add_key, SYS_request_key, SYS_keyctl,
    // Programs and processes.
    SYS_execve, SYS_execveat, SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_kcmp,
    SYS_process_madvise, SYS_process_mrelease, SYS_migrate_pages, SYS_move_pages, SYS_tkill,
    SYS_pidfd_open, SYS_pidfd_getfd, SYS_pidfd_send_signal, SYS_perf_event_open, SYS_ioprio_set,
    SYS_setpriority,
    // Leaving the client's reach.
    SYS_setsid, SYS_setpgid, SYS_unshare, SYS_setns, SYS_setrlimit, SYS_setuid, SYS_setreuid, SYS_setresuid,
    // Ways around this filter.
    SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register, SYS_bpf,
    // What root could do to the machine.
    SYS_mount, SYS_umount2, SYS_chroot, SYS_pivot_root, SYS_open_tree, SYS_move_mount, SYS_fsopen,
    SYS_fspick, SYS_fsconfig, SYS_fsmount, SYS_mount_setattr, SYS_swapon, SYS_swapoff, SYS_reboot,
    SYS_kexec_load, SYS_kexec_file_load, SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_syslog,
    SYS_settimeofday, SYS_clock_settime, SYS_clock_adjtime, SYS_adjtimex, SYS_sethostname,
    SYS_setdomainname, SYS_vhangup,
];

/// Older forms of the same.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER: &[c_long] = &[
    SYS_creat, SYS_link, SYS_symlink, SYS_unlink, SYS_rename, SYS_renameat, SYS_mkdir, SYS_rmdir,
    SYS_mknod, SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat, SYS_uselib,
    SYS_fork, SYS_vfork, SYS_iopl, SYS_ioperm,
];
/// `renameat`, which `libc` lacks.
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[c_long] = &[38];

/// The calls that open a file, each with the index of its flags.
#[cfg(target_arch = "x86_64")]
const OPENING: &[(c_long, u8)] = &[(SYS_openat, 2), (SYS_open, 1)];
#[cfg(not(target_arch = "x86_64"))]
const OPENING: &[(c_long, u8)] = &[(SYS_openat, 2)];

/// The requests that are allowed. The last two are those of the thread that notes reads.
const IOCTLS: [Ioctl; 4] = [TCGETS, FIONREAD, SECCOMP_IOCTL_NOTIF_RECV, SECCOMP_IOCTL_NOTIF_SEND];

/// An argument's index, and how it compares to a value.
type Condition = (u8, SeccompCmpOp, u64);

/// Calls that are refused if all the conditions of one of their entries hold.
fn by_arguments(may_open: bool) -> Vec<(c_long, Vec<Condition>)> {
    let me = u64::from(std::process::id());
    let has = |index, bit: c_int| (index, MaskedEq(bit as u64), bit as u64);
    let mut refused = vec![
        (SYS_clone, vec![(0, MaskedEq(CLONE_THREAD as u64), 0)]),
        (SYS_sendmsg, vec![(0, Ne, SOCKET_FD as u64)]),
        // So no other socket may take that number.
        (SYS_close, vec![(0, Eq, SOCKET_FD as u64)]),
        (SYS_close_range, vec![(0, Le, SOCKET_FD as u64)]),
        (SYS_dup3, vec![(1, Eq, SOCKET_FD as u64)]),
        #[cfg(target_arch = "x86_64")]
        (SYS_dup2, vec![(1, Eq, SOCKET_FD as u64)]),
        // With the length of an address.
        (SYS_sendto, vec![(5, Ne, 0)]),
        (SYS_ioctl, IOCTLS.iter().map(|&request| (1, Ne, request as _)).collect()),
        (SYS_prctl, vec![(0, Eq, PR_SET_PDEATHSIG as u64)]),
    ];
    for call in [SYS_kill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo] {
        refused.push((call, vec![(0, Ne, me)]));
    }
    let scheduling =
        [SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam, SYS_sched_setattr];
    refused.extend(scheduling.into_iter().chain([SYS_prlimit64]).map(|it| (it, vec![(0, Ne, 0)])));
    // These could disarm the kill pipe, aim a descriptor's signal at another process, or lock its files.
    let commands = [F_SETFL, F_SETOWN, F_SETOWN_EX, F_SETSIG, F_SETLEASE, F_NOTIFY];
    for command in commands.into_iter().chain([F_SETLK, F_SETLKW, F_OFD_SETLK, F_OFD_SETLKW]) {
        refused.push((SYS_fcntl, vec![(1, Eq, command as u64)]));
    }
    // Landlock does not see `O_PATH`, nor `O_TRUNC` before Linux 6.2.
    for flag in [O_WRONLY, O_RDWR, O_CREAT, O_TRUNC, O_PATH].into_iter().filter(|_| may_open) {
        refused.extend(OPENING.iter().map(|&(call, flags)| (call, vec![has(flags, flag)])));
    }
    refused
}

/// Refuses them to every thread. With `may_open`, files can still be opened for reading.
pub fn refuse(may_open: bool) -> Result<(), Box<dyn Error>> {
    let opening = OPENING.iter().filter(|_| !may_open).map(|(call, _)| call);
    let mut rules: BTreeMap<_, _> =
        ALWAYS.iter().chain(OLDER).chain(opening).map(|&call| (call, Vec::new())).collect();
    for (call, conditions) in by_arguments(may_open) {
        // The kernel ignores the upper half of each of these arguments.
        let convert =
            |(index, op, value)| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value);
        let conditions = conditions.into_iter().map(convert).collect::<Result<_, _>>()?;
        rules.entry(call).or_default().push(SeccompRule::new(conditions)?);
    }
    let sets_a_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, Ne, 0)?;
    rules.entry(SYS_prlimit64).or_default().push(SeccompRule::new(vec![sets_a_limit])?);
    let (refusal, architecture) = (SeccompAction::Errno(EPERM as u32), std::env::consts::ARCH);
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture.try_into()?)?;
    let program = [&unknown_calls()[..], &BpfProgram::try_from(filter)?].concat();
    Ok(seccompiler::apply_filter_all_threads(&program)?)
}

/// Goes before the list, which can neither match a range nor spare a call of another architecture.
/// `clone3` and `openat2` have their flags in memory, where no filter can read them; told that they do
/// not exist, libraries use the older calls.
fn unknown_calls() -> [sock_filter; 7] {
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, k, jt, jf };
    let (load, jump) = (BPF_LD | BPF_W | BPF_ABS, BPF_JMP | BPF_K);
    [
        step(load, std::mem::offset_of!(seccomp_data, arch) as u32, 0, 0),
        step(jump | BPF_JEQ, ARCHITECTURE, 0, 4),
        step(load, std::mem::offset_of!(seccomp_data, nr) as u32, 0, 0),
        step(jump | BPF_JGE, FIRST_UNKNOWN, 2, 0),
        step(jump | BPF_JEQ, SYS_clone3 as u32, 1, 0),
        step(jump | BPF_JEQ, SYS_openat2 as u32, 0, 1),
        step(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS as u32, 0, 0),
    ]
}
