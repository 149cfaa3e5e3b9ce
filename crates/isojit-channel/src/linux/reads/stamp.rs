//! Telling cheaply that a file is as it was, within one run.

use super::filter::UNWATCHED;
use bytemuck::{Pod, Zeroable};
use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// A file's kind, inode, size and two times. It is all zeros for one that cannot be found.
///
/// It says nothing about another run: an image gives all its versions of a file the same stamp.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Stamp {
    kind: u64,
    inode: u64,
    length: u64,
    modified: [i64; 2],
    /// The last change to the inode, which cannot be set back.
    changed: [i64; 2],
}

impl Stamp {
    /// It follows links.
    pub fn of(path: &Path) -> Self {
        CString::new(path.as_os_str().as_bytes()).map_or(Self::default(), |it| Self::of_c(&it))
    }

    pub(super) fn of_c(path: &CStr) -> Self {
        let mut status = MaybeUninit::<libc::stat>::uninit();
        let (call, out) = (libc::SYS_newfstatat, status.as_mut_ptr());
        // SAFETY: the path is terminated, and the call has filled `status` if it succeeds.
        let status = unsafe {
            if libc::syscall(call, libc::AT_FDCWD, path.as_ptr(), out, 0, 0, UNWATCHED) != 0 {
                return Self::default();
            }
            status.assume_init()
        };
        Self {
            kind: u64::from(status.st_mode & libc::S_IFMT),
            inode: status.st_ino,
            length: status.st_size as u64,
            modified: [status.st_mtime, status.st_mtime_nsec],
            changed: [status.st_ctime, status.st_ctime_nsec],
        }
    }

    /// Whether there is anything at the path.
    pub fn exists(self) -> bool {
        self.kind != 0
    }

    /// Whether it is a regular file's.
    pub fn is_file(self) -> bool {
        self.kind == u64::from(libc::S_IFREG)
    }

    /// Whether it is a folder's.
    pub fn is_folder(self) -> bool {
        self.kind == u64::from(libc::S_IFDIR)
    }

    /// The same, but a folder's stays as it is when files come and go.
    #[must_use]
    pub fn without_listing(self) -> Self {
        if self.is_folder() { Self { kind: self.kind, ..Self::default() } } else { self }
    }

    /// How long a further change could still go unseen, as file systems keep coarse times.
    pub fn unsettled_for(self) -> Duration {
        let [seconds, nanoseconds] = self.changed.map(|it| it.max(0) as u64);
        let grain = Duration::from_millis(if nanoseconds == 0 { 2000 } else { 20 });
        let changed =
            Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanoseconds));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        grain.saturating_sub(now.abs_diff(changed))
    }
}
