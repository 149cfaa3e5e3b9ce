//! Writing and evicting, on a thread that no task waits for.

use crate::patience::Progress;
use crate::upkeep::on_disk;
use crate::{Digest, Kept, Place, Store, at};
use isojit_channel::linux::signals::spawn_thread;
use isojit_channel::lock;
use isojit_process::mailbox::{Sender, mailbox};
use std::collections::HashMap;
use std::io;
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

/// While this much waits for the disk, further entries are refused.
const BACKLOG_BYTES: u64 = 256 << 20;
/// While so many uses wait, another goes unnoted.
const BACKLOG_USES: usize = 1 << 16;
/// Uses are collected for this long, since waking the thread for each would add a quarter to a hit.
const USE_DELAY: Duration = Duration::from_millis(20);

enum Order {
    Write(Place, Arc<Kept>),
    /// The backlog has got its first use.
    CollectUses,
    /// It is answered once all before it is done.
    Flush(Sender<()>),
    Close,
}

/// The entries that are on their way to the disk.
#[derive(Default)]
struct Backlog {
    /// An entry stays here until its file is in place.
    latest: HashMap<Place, Arc<Kept>>,
    bytes: u64,
    used: Vec<Place>,
}

pub struct Writer {
    orders: Sender<Order>,
    backlog: Arc<Mutex<Backlog>>,
    size: u64,
    progress: Progress,
}

impl Writer {
    /// `report` runs on its thread.
    pub fn start(
        store: Store,
        size: u64,
        report: impl Fn(io::Error) + Send + 'static,
    ) -> io::Result<(Self, JoinHandle<()>)> {
        let (orders, received) = mailbox();
        let writer =
            Self { orders, backlog: Arc::default(), size, progress: store.progress.clone() };
        let backlog = writer.backlog.clone();
        let mut eviction = Eviction { size, written: 0, has_run: false };
        let thread = spawn_thread("isojit-cache".into(), move || {
            let mut is_collecting = false;
            loop {
                let order = received.receive(if is_collecting { USE_DELAY } else { Duration::MAX });
                if !matches!(order, Some(Order::CollectUses)) {
                    note_uses(&store, &backlog);
                }
                match order {
                    Some(Order::Write(place, entry)) => {
                        write(&store, place, &entry, &mut eviction).unwrap_or_else(&report);
                        lock(&backlog).remove(place, &entry);
                    }
                    Some(Order::CollectUses) => {}
                    Some(Order::Flush(answer)) => _ = answer.send(()),
                    None if is_collecting => {}
                    Some(Order::Close) | None => return,
                }
                is_collecting = !lock(&backlog).used.is_empty();
                store.progress.step();
            }
        })?;
        Ok((writer, thread))
    }

    /// Queues an entry.
    pub fn add(&self, place: Place, entry: Kept) -> io::Result<()> {
        let bytes = entry.bytes();
        if bytes > self.size / 2 {
            let size = self.size;
            return Err(io::Error::other(format!(
                "an entry of {bytes} bytes is over half of its size of {size}"
            )));
        }
        let entry = Arc::new(entry);
        let mut backlog = lock(&self.backlog);
        if backlog.bytes >= BACKLOG_BYTES {
            return Err(io::Error::other("entries come faster than the disk takes them"));
        }
        backlog.bytes += bytes;
        backlog.latest.insert(place, entry.clone());
        drop(backlog);
        let is_sent = self.orders.send(Order::Write(place, entry));
        if is_sent { Ok(()) } else { Err(io::Error::other("it is closed")) }
    }

    /// Puts off an entry's eviction.
    pub fn note_use(&self, place: Place) {
        let used = &mut lock(&self.backlog).used;
        if used.len() < BACKLOG_USES {
            used.push(place);
        }
        if used.len() == 1 {
            self.orders.send(Order::CollectUses);
        }
    }

    /// Look here before looking in the store.
    pub fn unwritten(&self, place: Place) -> Option<Arc<Kept>> {
        lock(&self.backlog).latest.get(&place).cloned()
    }

    /// Waits until what is queued has been written, unless the disk stops answering.
    pub fn flush(&self) -> io::Result<()> {
        let (answer, answered) = mailbox();
        // Once it is closed, it has written all.
        if !self.progress.is_stuck() && !self.orders.send(Order::Flush(answer)) {
            return Ok(());
        }
        self.progress.wait_for(&answered)
    }

    /// The thread ends once it has written what is queued.
    pub fn close(&self) {
        self.orders.send(Order::Close);
    }
}

impl Backlog {
    fn remove(&mut self, place: Place, entry: &Arc<Kept>) {
        self.bytes -= entry.bytes();
        if self.latest.get(&place).is_some_and(|latest| Arc::ptr_eq(latest, entry)) {
            self.latest.remove(&place);
        }
    }
}

fn note_uses(store: &Store, backlog: &Mutex<Backlog>) {
    let used = std::mem::take(&mut lock(backlog).used);
    for place in used {
        store.note_use(place);
        store.progress.step();
    }
}

fn write(store: &Store, place: Place, entry: &Kept, eviction: &mut Eviction) -> io::Result<()> {
    let write = || store.write(place, &entry.record, &entry.code);
    let written = match write() {
        Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => {
            let held = store.usage()?.bytes;
            store.shrink_to(held.saturating_sub(entry.bytes() + held / 8))?;
            write()
        }
        written => written,
    };
    let (checksum, length) = written.map_err(at(&store.path(place)))?;
    if eviction.is_due(checksum, on_disk(length)) {
        store.shrink_to(eviction.size / 8 * 7)?;
    }
    Ok(())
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
