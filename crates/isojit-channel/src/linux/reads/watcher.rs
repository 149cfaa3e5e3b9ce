//! The thread that notes each held-up call.
//!
//! While it serves it neither allocates nor frees. The allocator may open a file, and its lock may belong
//! to the very thread that waits, such as one that has crashed and is printing its backtrace.

use super::access::{self, Access, AccessKind, HEADER_BYTES};
use super::filter::{self, CALLS, OTHER_PROCESS, UNWATCHED, Use};
use super::stamp::Stamp;
use crate::linux::descriptor::{above_standard_streams, named};
use crate::linux::poller::Notifier;
use crate::linux::signals::spawn_thread;
use crate::lock;
use rustix::event::{PollFd, PollFlags, poll};
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Barrier, Mutex, OnceLock};
use std::thread::JoinHandle;

/// A folder, and a path within it.
pub const PATH_BYTES: usize = 2 * libc::PATH_MAX as usize + 1;
/// What can be noted between two jobs' ends. Only the part that is used takes memory.
const LOG_BYTES: usize = 16 << 20;

struct Watch {
    /// The thread that serves holds this.
    listener: Mutex<Option<OwnedFd>>,
    /// Paths are read through it, since a call's pointer may be bad.
    memory: File,
    stop: Notifier,
    log: Mutex<Log>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Log {
    bytes: Vec<u8>,
    has_overflowed: bool,
}

static WATCH: OnceLock<Watch> = OnceLock::new();

pub fn start() -> io::Result<()> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(LOG_BYTES)?;
    let path = "/proc/thread-self/mem";
    let watch = Watch {
        listener: Mutex::new(None),
        memory: above_standard_streams(named(path, File::open(path))?)?,
        stop: Notifier::new()?,
        log: Mutex::new(Log { bytes, has_overflowed: false }),
        thread: Mutex::new(None),
    };
    let watch = WATCH.get_or_init(|| watch);
    let mut listener = lock(&watch.listener);
    let thread = watch.spawn()?;
    match filter::install() {
        Ok(installed) => *listener = Some(installed),
        Err(error) => {
            drop(listener);
            let _ = thread.join();
            return Err(error);
        }
    }
    *lock(&watch.thread) = Some(thread);
    Ok(())
}

/// How many threads the watch has.
pub fn threads() -> usize {
    WATCH.get().map_or(0, |watch| lock(&watch.thread).iter().count())
}

/// Replaces the thread, if there is one, by one that is as confined as the caller.
pub fn renew_thread() -> io::Result<()> {
    let Some(watch) = WATCH.get().filter(|_| threads() > 0) else { return Ok(()) };
    let old = lock(&watch.thread).replace(watch.spawn()?).expect("it was counted");
    watch.stop.notify();
    old.join().map_err(|_| io::Error::other("the watching thread has panicked"))
}

/// What has been noted since the last call.
pub fn take_accesses() -> Vec<Access> {
    let Some(watch) = WATCH.get() else { return Vec::new() };
    // The watching thread needs the lock, so nothing is allocated under it.
    let mut copy = Vec::new();
    let has_overflowed = loop {
        let mut log = lock(&watch.log);
        let length = log.bytes.len();
        if length <= copy.capacity() {
            copy.append(&mut log.bytes);
            break std::mem::take(&mut log.has_overflowed);
        }
        drop(log);
        copy.reserve(length);
    };
    let mut rest = &copy[..];
    let lost = has_overflowed.then(|| Access::unknown("the compiler has read too many files"));
    std::iter::from_fn(|| Access::decode(&mut rest)).chain(lost).collect()
}

impl Watch {
    /// When it returns, the thread is past whatever its start reads.
    fn spawn(&'static self) -> io::Result<JoinHandle<()>> {
        let started = Arc::new(Barrier::new(2));
        let theirs = started.clone();
        let thread = spawn_thread("isojit-reads".into(), move || {
            theirs.wait();
            if let Some(listener) = &*lock(&self.listener) {
                self.serve(listener);
            }
        })?;
        started.wait();
        Ok(thread)
    }

    fn serve(&self, listener: &OwnedFd) {
        loop {
            let mut fds =
                [PollFd::new(listener, PollFlags::IN), PollFd::new(&self.stop, PollFlags::IN)];
            if poll(&mut fds, None).is_err() {
                continue;
            }
            if !fds[1].revents().is_empty() || fds[0].revents().contains(PollFlags::NVAL) {
                return self.stop.clear();
            }
            // SAFETY: it has only numbers, and the kernel wants them to be zero.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            let listener = listener.as_raw_fd();
            // SAFETY: this request fills exactly that type. It fails if a signal has ended the call.
            if unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } != 0 {
                continue;
            }
            if let Err(why) = self.note(&call) {
                self.add(AccessKind::Unknown, Stamp::default(), why.as_bytes());
            }
            let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            let answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
            // SAFETY: this request reads exactly that type.
            unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
        }
    }

    fn add(&self, kind: AccessKind, stamp: Stamp, path: &[u8]) {
        let mut log = lock(&self.log);
        if log.bytes.len() + HEADER_BYTES + path.len() <= LOG_BYTES {
            access::encode(&mut log.bytes, kind, false, stamp, path);
        } else {
            log.has_overflowed = true;
        }
    }

    fn note(&self, call: &libc::seccomp_notif) -> Result<(), &'static str> {
        // SAFETY: signal 0 only asks whether that thread is this process's.
        if unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), call.pid, 0) } != 0 {
            return Err(OTHER_PROCESS);
        }
        let arguments = call.data.args;
        let found = CALLS.iter().find(|it| it.0 == call.data.nr.into());
        let &(_, used, index) = found.ok_or("the compiler has made an unknown call")?;
        let flags = match used {
            Use::Escapes(why) => return Err(why),
            Use::AsksForDirectory => {
                self.add_directory();
                return Ok(());
            }
            Use::Asks => libc::O_PATH,
            Use::MakesFolder => libc::O_CREAT | libc::O_EXCL,
            Use::Opens => arguments[index + 1] as i32,
            Use::OpensIndirectly => {
                let mut flags = [0; size_of::<u64>()];
                // With a bad pointer the call fails by itself.
                let _ = self.memory.read_at(&mut flags, arguments[index + 1]);
                u64::from_ne_bytes(flags) as i32
            }
        };
        let mut given = [0; libc::PATH_MAX as usize];
        let length = self.memory.read_at(&mut given, arguments[index]).unwrap_or(0);
        let given = CStr::from_bytes_until_nul(&given[..length]).unwrap_or_default().to_bytes();
        // It concerns an open descriptor, or the call fails.
        if given.is_empty() {
            return Ok(());
        }
        let mut path = [0; PATH_BYTES + 1];
        let mut start = 0;
        if !given.starts_with(b"/") {
            let folder = if index == 1 { arguments[0] as i32 } else { libc::AT_FDCWD };
            start = self.find_folder(folder, &mut path[..libc::PATH_MAX as usize])? + 1;
            path[start - 1] = b'/';
        }
        path[start..][..given.len()].copy_from_slice(given);
        self.note_path(CStr::from_bytes_until_nul(&path).unwrap_or_default(), flags)
    }

    fn add_directory(&self) {
        self.add(AccessKind::Directory, Stamp::default(), b"");
    }

    /// Writes the path of a folder's descriptor, and gives its length.
    fn find_folder(&self, folder: i32, out: &mut [u8]) -> Result<usize, &'static str> {
        let mut link = [0; 64];
        let _ = if folder == libc::AT_FDCWD {
            self.add_directory();
            write!(&mut link[..], "/proc/thread-self/cwd")
        } else {
            write!(&mut link[..], "/proc/thread-self/fd/{folder}")
        };
        // SAFETY: the link is terminated, and the call writes no more than `out` has.
        let length = unsafe {
            let (call, at) = (libc::SYS_readlinkat, libc::AT_FDCWD);
            libc::syscall(call, at, link.as_ptr(), out.as_mut_ptr(), out.len(), 0, UNWATCHED)
        };
        usize::try_from(length).map_err(|_| "the compiler has used a folder that has no path")
    }

    fn note_path(&self, path: &CStr, flags: i32) -> Result<(), &'static str> {
        let (bytes, has) = (path.to_bytes(), |flag| flags & flag == flag);
        if bytes.starts_with(b"/proc/") {
            let leads_out = |part: &[u8]| part == b"cwd" || part == b"root";
            return match bytes.split(|&byte| byte == b'/').any(leads_out) {
                true => Err("the compiler has reached a file through /proc"),
                false => Ok(()),
            };
        }
        // These describe the machine, or are devices such as /dev/null.
        let is_device = bytes.starts_with(b"/dev/") && !bytes.starts_with(b"/dev/shm/");
        if bytes.starts_with(b"/sys/") || is_device || has(libc::O_TMPFILE) {
            return Ok(());
        }
        let found = Stamp::of_c(path);
        if has(libc::O_TRUNC) || has(libc::O_CREAT) && !found.exists() {
            self.add(AccessKind::Made, found, bytes);
        } else if !has(libc::O_WRONLY) {
            let lists = found.is_folder() && !has(libc::O_PATH) && !has(libc::O_CREAT);
            let (kind, stamp) = match lists {
                true => (AccessKind::Listed, found),
                false => (AccessKind::Read, found.without_listing()),
            };
            std::thread::sleep(stamp.unsettled_for());
            self.add(kind, stamp, bytes);
        }
        Ok(())
    }
}
