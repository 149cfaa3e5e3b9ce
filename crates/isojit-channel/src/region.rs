//! The memory that a client shares with one isolate, and its layout.

use crate::linux::futex;
use crate::linux::mapping::{Access, Mapping, SealFlags, memory_file, seal_size};
use crate::offers::OfferSlots;
use crate::ring::{Line, Ring};
use crate::shared_line::SharedLine;
use crate::sleep::{Sleep, SleepFlag};
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

const RING_LINES: usize = 4096;
pub(crate) const PHASE_WORDS: usize = 16;

/// Two cache lines, since CPUs fetch them in pairs.
#[repr(C, align(128))]
pub(crate) struct CacheAligned<T>(pub T);

/// What one side writes: its ring, and how it waits.
#[repr(C, align(128))]
pub struct SideMemory {
    pub(crate) sleep: SleepFlag,
    /// The CPU on which it last waited, plus one.
    pub(crate) cpu: AtomicU32,
    /// The isolate's only: twice the serial of its latest job, plus one once `compile` has returned.
    pub(crate) job: AtomicU64,
    /// The isolate's only: how often it has gone to sleep, or as a relay has shown that it lives.
    pub(crate) sleeps: AtomicU64,
    released: CacheAligned<AtomicU64>,
    lines: [Line; RING_LINES],
}

impl SideMemory {
    #[inline]
    pub(crate) fn ring(&self) -> Ring<'_> {
        Ring { lines: &self.lines, released: &self.released.0 }
    }
}

/// Part of the protocol: a change here needs a new protocol version.
#[repr(C)]
pub struct Layout {
    /// Not zero once the isolate is to leave.
    pub(crate) stop: AtomicU64,
    /// The serial of the latest offer that the client has cancelled.
    pub(crate) cancelled: AtomicU64,
    /// Not zero while a pool wants the isolate back: the time from which it is to begin no more tasks.
    pub(crate) wanted_from: AtomicU64,
    /// The client adds to it as long as it watches the isolate.
    pub(crate) heartbeat: AtomicU64,
    /// A short text that the isolate keeps current, to be read after its death.
    pub(crate) phase: CacheAligned<[AtomicU64; PHASE_WORDS]>,
    /// When the isolate made the call that it waits in, or 0 if it is yet to say.
    pub(crate) called_at: CacheAligned<AtomicU64>,
    pub(crate) shared_line: SharedLine,
    pub(crate) client: SideMemory,
    pub(crate) isolate: SideMemory,
    pub(crate) offers: OfferSlots,
}

pub(crate) const SIZE: usize = size_of::<Layout>();

/// A mapping of the layout. In the file, the client's greeting follows it.
pub(crate) struct Region(Mapping);

impl Region {
    pub fn create(greeting: &[u8]) -> io::Result<(Self, File)> {
        let file = memory_file("isojit", SIZE + greeting.len())?;
        file.write_all_at(greeting, SIZE as u64)?;
        seal_size(&file, SealFlags::empty())?;
        Ok((Self::map(&file)?, file))
    }

    pub fn open(file: &File) -> io::Result<(Self, Vec<u8>)> {
        let length = (file.metadata()?.len() as usize)
            .checked_sub(SIZE)
            .ok_or_else(|| io::Error::other("the shared memory is too small"))?;
        let mut greeting = vec![0; length];
        file.read_exact_at(&mut greeting, SIZE as u64)?;
        Ok((Self::map(file)?, greeting))
    }

    pub fn map(file: &File) -> io::Result<Self> {
        let mapping = Mapping::new(file, SIZE, Access::ReadWrite)?;
        // SAFETY: a forked child never touches or drops its parent's client (see `linux::fork`).
        unsafe { mapping.keep_from_forks()? };
        Ok(Self(mapping))
    }
}

impl Layout {
    /// Wakes the isolate if it sleeps.
    pub(crate) fn wake_isolate(&self) {
        if self.isolate.sleep.take(Sleep::WithTimer) {
            futex::wake(&self.isolate.sleep.0);
        }
    }

    pub(crate) fn stop_isolate(&self) {
        // Relaxed: the fence in `wake_isolate` orders it.
        self.stop.store(1, Ordering::Relaxed);
        self.wake_isolate();
    }
}

impl Deref for Region {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        // SAFETY: the mapping is page-aligned, cannot shrink and lasts as long as `self`. Any
        // bytes are a valid `Layout`, and atomics may change under a shared reference.
        unsafe { &*self.0.start().cast() }
    }
}
