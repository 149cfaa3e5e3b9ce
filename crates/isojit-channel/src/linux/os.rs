//! Small questions to the operating system.

use super::descriptor::named;
use std::io;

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
    let fill = || rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty());
    named("getrandom", rustix::io::retry_on_intr(fill))?;
    Ok(bytes)
}

/// This machine's name.
pub fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
