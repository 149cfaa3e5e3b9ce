//! How an isolate finds out which files its compiler reads, so that a cache can depend on them.
//!
//! A seccomp filter holds up each call that names a path. A thread of the isolate notes the path and
//! the file's stamp, and lets the call go on. That guards against mistakes, and not against an attacker.

mod access;
mod filter;
mod stamp;
mod watcher;

pub use access::{Access, AccessKind};
pub use stamp::Stamp;
pub(super) use watcher::{renew_thread, threads};

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// An isolate that reads more different things than this is not followed any further.
pub const MOST_ACCESSES: usize = 1 << 16;

/// All that this process has read since [`Reads::watch`], each thing once and in order.
pub struct Reads {
    all: Vec<Access>,
    seen: HashSet<Access>,
    /// What the compiler reads back from these is its own work.
    made: HashSet<PathBuf>,
    is_in_job: bool,
}

impl Reads {
    /// Watches this process for good. If that cannot be done, its only access says why.
    pub fn watch() -> Self {
        let mut reads =
            Self { all: Vec::new(), seen: HashSet::new(), made: HashSet::new(), is_in_job: false };
        if let Err(error) = reads.add_loaded_files().and_then(|()| watcher::start()) {
            reads.add(Access::unknown(&format!("the isolate cannot watch its files ({error})")));
        }
        reads
    }

    fn add_loaded_files(&mut self) -> std::io::Result<()> {
        let maps = std::fs::read("/proc/thread-self/maps")?;
        for path in code_files(&maps) {
            let stamp = Stamp::of(path);
            self.add(match stamp.is_file() {
                true => Access { stamp, ..Access::new(AccessKind::Loaded, path) },
                false => Access::unknown(&format!("{path:?} has changed since it was loaded")),
            });
        }
        Ok(())
    }

    /// The compiler is made, so what it reads from now on is for its jobs. What `own_work` reads is
    /// isojit's business, and does not count.
    pub fn begin_jobs_after(&mut self, own_work: impl FnOnce()) {
        self.so_far();
        own_work();
        watcher::take_accesses();
        self.is_in_job = true;
    }

    /// The list only grows.
    pub fn so_far(&mut self) -> &[Access] {
        for access in watcher::take_accesses() {
            self.add(access);
        }
        &self.all
    }

    fn add(&mut self, mut access: Access) {
        if self.made.contains(&access.path) {
            return;
        }
        if access.kind == AccessKind::Made {
            // Forgetting one can only make a miss.
            if self.made.len() == MOST_ACCESSES {
                self.made.clear();
            }
            self.made.insert(access.path);
            return;
        }
        if self.all.len() + 1 >= MOST_ACCESSES {
            access = Access::unknown("the compiler has read too many files");
        }
        access.is_in_job = self.is_in_job;
        if self.all.len() < MOST_ACCESSES && self.seen.insert(access.clone()) {
            self.all.push(access);
        }
    }
}

/// The files that are mapped as code, from the text of `/proc/PID/maps`.
fn code_files(maps: &[u8]) -> impl Iterator<Item = &Path> {
    maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let rights = fields.nth(1)?;
        let path = fields.nth(3)?.trim_ascii_start();
        let is_file = path.starts_with(b"/")
            && !path.starts_with(b"/memfd:")
            && !path.starts_with(b"/dev/zero");
        (rights.contains(&b'x') && is_file).then(|| Path::new(OsStr::from_bytes(path)))
    })
}
