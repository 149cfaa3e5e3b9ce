//! Writing and evicting, on a thread that nobody waits for.

use crate::upkeep::on_disk;
use crate::{Digest, Place, Record, Store, at};
use isojit_channel::lock;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::ops::Deref;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

/// While this much waits for the disk, further entries are refused.
const BACKLOG_BYTES: u64 = 256 << 20;

/// An entry that is still in memory.
#[allow(missing_docs)]
pub struct Unwritten<C> {
    pub record: Record,
    pub code: C,
}

impl<C: Deref<Target = [u8]>> Unwritten<C> {
    fn bytes(&self) -> u64 {
        let questions = self.record.queries.iter().map(|it| it.question.len() + size_of_val(it));
        let reads = size_of_val(&self.record.reads[..]);
        on_disk((self.code.len() + questions.sum::<usize>() + reads) as u64)
    }
}

struct Backlog<C> {
    order: VecDeque<(Place, Arc<Unwritten<C>>)>,
    /// An entry stays here until its file is in place.
    latest: HashMap<Place, Arc<Unwritten<C>>>,
    bytes: u64,
    is_closed: bool,
}

/// A store with a size, and the entries that are on their way to it.
pub struct Writer<C> {
    /// The folder.
    pub store: Store,
    size: u64,
    backlog: Mutex<Backlog<C>>,
    changed: Condvar,
    emptied: Condvar,
}

impl<C: Deref<Target = [u8]>> Writer<C> {
    /// Some thread must [`run`](Self::run) it.
    pub fn new(store: Store, size: u64) -> Self {
        let backlog =
            Backlog { order: VecDeque::new(), latest: HashMap::new(), bytes: 0, is_closed: false };
        Self {
            store,
            size,
            backlog: backlog.into(),
            changed: Condvar::new(),
            emptied: Condvar::new(),
        }
    }

    /// Queues an entry.
    pub fn add(&self, place: Place, entry: Unwritten<C>) -> io::Result<()> {
        let (bytes, entry) = (entry.bytes(), Arc::new(entry));
        if bytes > self.size / 2 {
            let size = self.size;
            return Err(io::Error::other(format!(
                "an entry of {bytes} bytes is over half of its size of {size}"
            )));
        }
        let mut backlog = lock(&self.backlog);
        if backlog.bytes >= BACKLOG_BYTES {
            return Err(io::Error::other("entries come faster than the disk takes them"));
        }
        backlog.bytes += bytes;
        backlog.latest.insert(place, entry.clone());
        backlog.order.push_back((place, entry));
        drop(backlog);
        self.changed.notify_one();
        Ok(())
    }

    /// Look here before looking in the store.
    pub fn unwritten(&self, place: Place) -> Option<Arc<Unwritten<C>>> {
        lock(&self.backlog).latest.get(&place).cloned()
    }

    /// Waits until nothing is queued.
    pub fn flush(&self) {
        drop(self.emptied.wait_while(lock(&self.backlog), |it| it.bytes > 0));
    }

    /// [`run`](Self::run) returns once it has written what is queued.
    pub fn close(&self) {
        lock(&self.backlog).is_closed = true;
        self.changed.notify_one();
    }

    /// Writes entries as they come.
    pub fn run(&self, report: impl Fn(io::Error)) {
        let mut eviction = Eviction { size: self.size, written: 0, has_run: false };
        while let Some((place, entry)) = self.next() {
            // A process may exit as soon as the backlog is empty, so evicting comes first.
            self.write(place, &entry, &mut eviction).unwrap_or_else(&report);
            let mut backlog = lock(&self.backlog);
            backlog.bytes -= entry.bytes();
            if backlog.latest.get(&place).is_some_and(|latest| Arc::ptr_eq(latest, &entry)) {
                backlog.latest.remove(&place);
            }
            if backlog.bytes == 0 {
                self.emptied.notify_all();
            }
        }
    }

    fn write(&self, place: Place, entry: &Unwritten<C>, eviction: &mut Eviction) -> io::Result<()> {
        let write = || self.store.write(place, &entry.record, &entry.code);
        let written = match write() {
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => {
                let held = self.store.usage()?.bytes;
                self.store.shrink_to(held.saturating_sub(entry.bytes() + held / 8))?;
                write()
            }
            written => written,
        };
        let (checksum, length) = written.map_err(at(&self.store.path(place)))?;
        if eviction.is_due(checksum, on_disk(length)) {
            self.store.shrink_to(self.size / 8 * 7)?;
        }
        Ok(())
    }

    fn next(&self) -> Option<(Place, Arc<Unwritten<C>>)> {
        let is_idle = |it: &mut Backlog<C>| it.order.is_empty() && !it.is_closed;
        let backlog = self.changed.wait_while(lock(&self.backlog), is_idle);
        backlog.unwrap_or_else(PoisonError::into_inner).order.pop_front()
    }
}

/// When to evict. That reads the whole folder, so it is done once for each sixteenth of the size that is written.
struct Eviction {
    size: u64,
    /// Since it last ran.
    written: u64,
    has_run: bool,
}

impl Eviction {
    fn is_due(&mut self, checksum: Digest, bytes: u64) -> bool {
        self.written += bytes;
        // Many processes that each write less must get there too. So a process's first entries each have
        // a chance, at which the spare eighth is used up once in three thousand times.
        let draw = u64::from_le_bytes(*checksum.first_chunk().expect("32 bytes"));
        let is_drawn = !self.has_run && draw % (self.size / 64) < bytes;
        let is_due = is_drawn || self.written >= self.size / 16;
        if is_due {
            self.written = 0;
            self.has_run = true;
        }
        is_due
    }
}
