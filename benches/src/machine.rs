//! CPUs, CPU time, memory and descriptors.

use crate::Outcome;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::time::Duration;

/// The first two CPUs that this process may use.
pub fn two_cpus() -> Outcome<[usize; 2]> {
    let allowed = sched_getaffinity(None)?;
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    Ok(cpus.next().zip(cpus.next()).ok_or("this benchmark needs two CPUs")?.into())
}

/// Keeps this thread, and the threads and processes that it starts, on one CPU.
pub fn pin(cpu: usize) {
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only).expect("the CPU is an allowed one");
}

/// Moves this thread to one of its CPUs, and leaves it free to move on.
pub fn move_to(choice: usize) -> Outcome<()> {
    let allowed = sched_getaffinity(None)?;
    let cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    pin(cpus[choice % cpus.len()]);
    Ok(sched_setaffinity(None, &allowed)?)
}

/// The CPU time of all threads of a process.
pub fn cpu_time(pid: u32) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the local that it is given.
    let read = unsafe {
        libc::clock_getcpuclockid(pid as i32, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    assert!(read, "process {pid} has no CPU clock");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The bytes that this process has allocated and not freed.
pub fn heap() -> usize {
    // SAFETY: it takes nothing, and locks what it reads.
    let info = unsafe { libc::mallinfo2() };
    info.uordblks + info.hblkhd
}

/// A size in `/proc/self/status`, in bytes, once the allocator has given back what is free.
pub fn resident(key: &str) -> Outcome<usize> {
    // SAFETY: it only returns free pages to the kernel.
    unsafe { libc::malloc_trim(0) };
    size_of_process(std::process::id(), key)
}

/// A size in a process's `status`, in bytes.
pub fn size_of_process(pid: u32, key: &str) -> Outcome<usize> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(key)).ok_or("no such size")?;
    Ok(line.trim_matches([':', ' ', '\t', 'k', 'B']).parse::<usize>()? << 10)
}

pub fn descriptors() -> Outcome<usize> {
    descriptors_of(std::process::id())
}

pub fn descriptors_of(pid: u32) -> Outcome<usize> {
    Ok(std::fs::read_dir(format!("/proc/{pid}/fd"))?.count())
}
