//! Small questions to the operating system.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Nanoseconds on the monotonic clock, which all processes share.
#[inline]
pub fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[inline]
pub(crate) fn current_cpu() -> u32 {
    // SAFETY: it takes nothing and touches no memory of ours.
    unsafe { libc::sched_getcpu() as u32 }
}

/// Random bytes from the kernel.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    rustix::io::retry_on_intr(|| {
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
    })?;
    Ok(bytes)
}

/// Reads one process's resident memory. It stays tied to that process if its id is reused.
pub struct MemoryGauge(File);

impl MemoryGauge {
    /// A gauge of this process.
    pub fn own() -> io::Result<Self> {
        File::open("/proc/self/statm").map(Self)
    }

    pub(crate) fn of(pid: u32) -> io::Result<Self> {
        File::open(format!("/proc/{pid}/statm")).map(Self)
    }

    /// Resident bytes, or `None` once the process is gone.
    pub fn resident(&self) -> Option<u64> {
        let mut text = [0; 128];
        let length = self.0.read_at(&mut text, 0).ok()?;
        let pages: u64 = str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse().ok()?;
        Some(pages * rustix::param::page_size() as u64)
    }
}
