//! Measuring a process's memory and CPU time.

use super::descriptor::{above_standard_streams, named};
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::Duration;

/// What a process itself costs. The clean pages of its libraries are shared, and can be dropped.
const COSTS: [&str; 3] = ["RssAnon:", "RssShmem:", "VmSwap:"];

fn open(path: &str) -> io::Result<File> {
    above_standard_streams(named(path, File::open(path))?)
}

/// Reads one process's memory. It stays tied to that process if its id is reused.
pub struct MemoryGauge {
    status: File,
    folder: String,
}

impl MemoryGauge {
    /// A gauge of this process, for as long as the calling thread lives.
    pub fn own() -> io::Result<Self> {
        Self::of("thread-self")
    }

    /// `folder` is the process's name in `/proc`.
    pub(crate) fn of(folder: impl std::fmt::Display) -> io::Result<Self> {
        let (path, folder) = (format!("/proc/{folder}/status"), format!("/proc/{folder}"));
        Ok(Self { status: open(&path)?, folder })
    }

    /// From a `status` file that another process has opened in the folder of that number.
    fn of_file(status: File, folder: u32) -> Self {
        Self { status, folder: format!("/proc/{folder}") }
    }

    /// Its folder, unless that is another process's in this process's `/proc`.
    fn folder(&self) -> Option<&str> {
        let named = std::fs::metadata(format!("{}/status", self.folder)).ok()?;
        let open = self.status.metadata().ok()?;
        ((named.dev(), named.ino()) == (open.dev(), open.ino())).then_some(&self.folder)
    }

    /// Its bytes, or `None` once the process is gone.
    pub fn held(&self) -> Option<u64> {
        // gVisor gives only the total.
        let held = |text: &str| sum(text, &COSTS).or_else(|| sum(text, &["VmRSS:"]));
        // A main thread that has exited has no figures, but the threads that go on do.
        held(&self.read()?).or_else(|| {
            let threads = std::fs::read_dir(format!("{}/task", self.folder()?)).ok()?.flatten();
            let mut texts = threads.flat_map(|thread| std::fs::read(thread.path().join("status")));
            texts.find_map(|text| held(&String::from_utf8_lossy(&text)))
        })
    }

    fn read(&self) -> Option<String> {
        // A long list of groups comes before the figures.
        let mut text = vec![0; 2048];
        loop {
            match self.status.read_at(&mut text, 0).ok()? {
                length if length < text.len() => {
                    return Some(String::from_utf8_lossy(&text[..length]).into());
                }
                length => text.resize(4 * length, 0),
            }
        }
    }
}

fn sum(status: &str, names: &[&str]) -> Option<u64> {
    let values = status.lines().filter_map(|line| {
        let value = names.iter().find_map(|name| line.strip_prefix(name))?;
        value.trim_end_matches("kB").trim().parse::<u64>().ok()
    });
    values.reduce(|a, b| a + b).map(|kib| kib << 10)
}

/// The most that this process has held since [`PeakGauge::reset`], as the kernel has tracked it.
pub struct PeakGauge {
    gauge: MemoryGauge,
    resets: File,
}

impl PeakGauge {
    /// It opens its files now, so it goes on working in the sandbox.
    pub fn own() -> io::Result<Self> {
        let resets = File::options().write(true).open("/proc/self/clear_refs")?;
        Ok(Self { gauge: MemoryGauge::own()?, resets })
    }

    /// Forgets the peak so far.
    pub fn reset(&self) -> io::Result<()> {
        (&self.resets).write_all(b"5")
    }

    /// In bytes.
    pub fn peak(&self) -> Option<u64> {
        let text = self.gauge.read()?;
        // The kernel's peak includes the pages of libraries, which seldom go away.
        let peak = sum(&text, &["VmHWM:"])?.saturating_sub(sum(&text, &["RssFile:"])?);
        sum(&text, &COSTS).max(Some(peak))
    }
}

/// This process's page faults so far. While the count stands still, its memory does not grow.
pub fn own_page_faults() -> Option<i64> {
    let mut usage = MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: `getrusage` has filled `usage` if it succeeds.
    let usage = unsafe {
        (libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()) == 0)
            .then(|| usage.assume_init())?
    };
    Some(usage.ru_minflt + usage.ru_majflt).filter(|&faults| faults > 0)
}

/// The CPU time of all of a process's threads.
pub struct CpuClock(libc::clockid_t);

impl CpuClock {
    /// The calling process's.
    pub const PROCESS: Self = Self(libc::CLOCK_PROCESS_CPUTIME_ID);
    /// Of the calling thread alone.
    pub const THREAD: Self = Self(libc::CLOCK_THREAD_CPUTIME_ID);

    pub(crate) fn of(pid: u32) -> io::Result<Self> {
        let mut clock = 0;
        // SAFETY: it only writes the id.
        match unsafe { libc::clock_getcpuclockid(pid as i32, &mut clock) } {
            0 => Ok(Self(clock)),
            error => named("clock_getcpuclockid", Err(io::Error::from_raw_os_error(error))),
        }
    }

    /// `None` once the process is gone.
    pub fn read(&self) -> Option<Duration> {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it only writes the time.
        let status = unsafe { libc::clock_gettime(self.0, &mut time) };
        (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

/// What measures an isolate.
pub struct Gauges {
    /// Its memory.
    pub memory: MemoryGauge,
    cpu: Cpu,
    /// Its number in `/proc`.
    pub folder: u32,
}

enum Cpu {
    Clock(CpuClock),
    /// Its `stat` file. That counts in steps of 10 ms, but needs no id, which another namespace lacks.
    File(File),
}

impl Gauges {
    pub(crate) fn of(pid: u32, folder: u32) -> io::Result<Self> {
        Ok(Self { memory: MemoryGauge::of(folder)?, cpu: Cpu::Clock(CpuClock::of(pid)?), folder })
    }

    /// The files from which another process can make [`Gauges::of_files`].
    pub fn open_files(&self) -> io::Result<[File; 2]> {
        Ok([
            above_standard_streams(self.memory.status.try_clone()?)?,
            open(&format!("/proc/{}/stat", self.folder))?,
        ])
    }

    /// See [`Gauges::open_files`].
    pub fn of_files([status, stat]: [File; 2], folder: u32) -> Self {
        Self { memory: MemoryGauge::of_file(status, folder), cpu: Cpu::File(stat), folder }
    }

    /// The time of all of its threads, or `None` once it is gone.
    pub fn cpu_time(&self) -> Option<Duration> {
        let stat = match &self.cpu {
            Cpu::Clock(clock) => return clock.read(),
            Cpu::File(stat) => stat,
        };
        let mut text = [0; 1024];
        let length = stat.read_at(&mut text, 0).ok()?;
        // The name, which may have any character, is the second field. The times are the 14th and 15th.
        let text = String::from_utf8_lossy(&text[..length]);
        let times = text.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks: u64 = times.map(|time| time.parse::<u64>().ok()).sum::<Option<_>>()?;
        Some(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()))
    }
}
