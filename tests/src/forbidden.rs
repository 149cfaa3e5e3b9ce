//! What the sandbox forbids, as steps of a script. Each is aimed at what its test has made.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};

type Work = (String, Sender<String>);

static EARLY_THREAD: OnceLock<Sender<Work>> = OnceLock::new();

/// Starts the thread of [`attempt_early`].
pub fn start_early_thread() {
    let (sender, receiver) = channel::<Work>();
    std::thread::spawn(move || {
        receiver.iter().for_each(|(act, to)| to.send(attempt(&act)).unwrap())
    });
    EARLY_THREAD.set(sender).unwrap();
}

/// Attempts an act on a thread that was started before the sandbox was entered.
pub fn attempt_early(act: &str) -> String {
    let (sender, receiver) = channel();
    EARLY_THREAD.get().unwrap().send((act.into(), sender)).unwrap();
    receiver.recv().unwrap()
}

/// Attempts `ACT TARGET`, and gives `done` or the error.
pub fn attempt(act: &str) -> String {
    let (act, target) = act.split_once(' ').unwrap_or((act, ""));
    let beside = format!("{target}.new");
    let result = match act {
        "read" => std::fs::read(target).map(drop),
        "list" => std::fs::read_dir(target).map(drop),
        "write" => File::options().append(true).open(target).map(drop),
        "create" => std::fs::write(beside, ""),
        "mkdir" => std::fs::create_dir(beside),
        "link" => std::fs::hard_link(target, beside),
        "symlink" => std::os::unix::fs::symlink(target, beside),
        "rename" => std::fs::rename(target, beside),
        "remove" => std::fs::remove_file(target),
        "chmod" => std::fs::set_permissions(target, PermissionsExt::from_mode(0o777)),
        "chown" => std::os::unix::fs::chown(target, None, None),
        "tcp" => TcpStream::connect(target).map(drop),
        "listen" => TcpListener::bind("127.0.0.1:0").map(drop),
        "udp" => UdpSocket::bind("127.0.0.1:0").and_then(|it| it.send_to(b"x", target)).map(drop),
        "unix" => UnixStream::connect(target).map(drop),
        "run" => std::process::Command::new("/bin/true").status().map(drop),
        _ => system_call(act, target),
    };
    result.map_or_else(|error| error.to_string(), |()| "done".into())
}

fn system_call(act: &str, target: &str) -> io::Result<()> {
    let (path, pid) = (CString::new(target)?, target.parse::<i32>().ok().filter(|&pid| pid > 1));
    let (path, pid) = (path.as_ptr(), || pid.expect("the test's own child"));
    let mut zeros = [0u64; 32];
    let zeros = zeros.as_mut_ptr();
    // SAFETY: each pointer is to a terminated path, or to more zeros than the call needs.
    let result = unsafe {
        match act {
            "truncate" => libc::truncate(path, 0).into(),
            "open-and-truncate" => libc::open(path, libc::O_RDONLY | libc::O_TRUNC).into(),
            "open-path" => libc::open(path, libc::O_PATH).into(),
            #[cfg(target_arch = "x86_64")]
            "old-open" => libc::syscall(libc::SYS_open, path, libc::O_RDONLY),
            #[cfg(not(target_arch = "x86_64"))]
            "old-open" => libc::open(path, libc::O_RDONLY).into(),
            "replace-socket" => libc::dup2(libc::dup(3), 3).into(),
            "openat2" => libc::syscall(libc::SYS_openat2, libc::AT_FDCWD, path, zeros, 24),
            "fchmodat2" => libc::syscall(452, libc::AT_FDCWD, path, 0o777, 0),
            "touch" => libc::utimensat(libc::AT_FDCWD, path, std::ptr::null(), 0).into(),
            "fork" => match libc::fork() {
                0 => libc::_exit(0),
                child => child.into(),
            },
            // A path that does not exist tells a refusal from an attempt, and leaves the compiler alive.
            "exec" => match libc::execve(c"/no/such/file".as_ptr(), zeros.cast(), zeros.cast()) {
                _ if io::Error::last_os_error().kind() == io::ErrorKind::NotFound => 0,
                status => status.into(),
            },
            "signal" => libc::kill(pid(), libc::SIGCONT).into(),
            "signal-thread" => libc::syscall(libc::SYS_tgkill, pid(), pid(), libc::SIGCONT),
            "pidfd" => libc::syscall(libc::SYS_pidfd_open, pid(), 0),
            "aim-descriptor" => libc::fcntl(0, libc::F_SETOWN, pid()).into(),
            "limit" => {
                libc::prlimit(pid(), libc::RLIMIT_CORE, zeros.cast(), std::ptr::null_mut()).into()
            }
            "trace" => libc::ptrace(libc::PTRACE_SEIZE, pid(), 0, 0),
            "read-memory" => {
                libc::process_vm_readv(pid(), zeros.cast(), 1, zeros.cast(), 1, 0) as _
            }
            "leave-group" => libc::setpgid(0, 0).into(),
            "disarm" => libc::fcntl(4, libc::F_SETFL, libc::O_NONBLOCK).into(),
            "io-uring" => libc::syscall(libc::SYS_io_uring_setup, 1, zeros),
            // `getpid`, by x32's number.
            "x32" => libc::syscall(0x4000_0000 | 39),
            _ => panic!("unknown act {act:?}"),
        }
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Has the calls with these numbers seem not to exist, as on an old kernel.
pub fn remove_calls(first: u32, last: u32) {
    let step = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, k, jt, jf };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE, first, 0, 2),
        step(libc::BPF_JMP | libc::BPF_JGT, last, 1, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel only reads the program.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program),
            0
        );
    }
}
