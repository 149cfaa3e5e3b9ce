//! Writing and evicting, on a thread that no task waits for.
//!
//! An entry comes just when the host has its result and goes on. Writing it then would take the host's core,
//! and the folder's lock from its next lookup. So the work waits for a moment, or until a compiler is busy.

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
/// The longest that work waits.
const DELAY: Duration = Duration::from_millis(20);
/// So much is written without waiting.
const PROMPT_BYTES: u64 = 4 << 20;
/// So many uses are worth a wake-up, and a flush or a shutdown then has few left to wait for.
const PROMPT_USES: usize = 32;

enum Order {
    /// The backlog has work, after a time without.
    StartTimer,
    Work,
    /// It is answered once the backlog is done.
    Flush(Sender<()>),
    Close,
}

/// What is on its way to the disk.
#[derive(Default)]
struct Backlog {
    /// An entry stays here until its file is in place.
    latest: HashMap<Place, Arc<Kept>>,
    queued: Vec<(Place, Arc<Kept>)>,
    bytes: u64,
    used: Vec<Place>,
    /// The thread will look again without being told.
    has_timer: bool,
    is_closed: bool,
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
            let mut timeout = Duration::MAX;
            loop {
                let order = received.receive(timeout);
                if let Some(Order::StartTimer) = order {
                    timeout = DELAY;
                    continue;
                }
                let has_worked = work_off(&store, &backlog, &mut eviction, &report);
                store.progress.step();
                match order {
                    Some(Order::Flush(answer)) => _ = answer.send(()),
                    Some(Order::Close) => return,
                    // The sender has gone.
                    None if timeout == Duration::MAX => return,
                    None if !has_worked && lock(&backlog).stop_timer() => timeout = Duration::MAX,
                    _ => {}
                }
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
        if backlog.is_closed {
            return Err(io::Error::other("it is closed"));
        }
        backlog.bytes += bytes;
        backlog.latest.insert(place, entry.clone());
        backlog.queued.push((place, entry));
        self.start_timer(&mut backlog);
        if backlog.bytes >= PROMPT_BYTES {
            self.orders.send(Order::Work);
        }
        Ok(())
    }

    /// Puts off an entry's eviction.
    pub fn note_use(&self, place: Place) {
        let mut backlog = lock(&self.backlog);
        if backlog.used.len() < BACKLOG_USES {
            backlog.used.push(place);
        }
        self.start_timer(&mut backlog);
        if backlog.used.len() == PROMPT_USES {
            self.orders.send(Order::Work);
        }
    }

    fn start_timer(&self, backlog: &mut Backlog) {
        if !std::mem::replace(&mut backlog.has_timer, true) {
            self.orders.send(Order::StartTimer);
        }
    }

    /// Has the queued entries written now.
    pub fn hurry(&self) {
        if self.orders.waiting() == 0 && !lock(&self.backlog).queued.is_empty() {
            self.orders.send(Order::Work);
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
        lock(&self.backlog).is_closed = true;
        self.orders.send(Order::Close);
    }
}

impl Backlog {
    /// It is false if there is work.
    fn stop_timer(&mut self) -> bool {
        self.has_timer = !self.queued.is_empty() || !self.used.is_empty();
        !self.has_timer
    }

    fn remove(&mut self, place: Place, entry: &Arc<Kept>) {
        self.bytes -= entry.bytes();
        if self.latest.get(&place).is_some_and(|latest| Arc::ptr_eq(latest, entry)) {
            self.latest.remove(&place);
        }
    }
}

/// Says whether there was anything to do.
fn work_off(
    store: &Store,
    backlog: &Mutex<Backlog>,
    eviction: &mut Eviction,
    report: impl Fn(io::Error),
) -> bool {
    let (used, queued) = {
        let Backlog { used, queued, .. } = &mut *lock(backlog);
        (std::mem::take(used), std::mem::take(queued))
    };
    let has_work = !used.is_empty() || !queued.is_empty();
    for place in used {
        store.note_use(place);
        store.progress.step();
    }
    for (place, entry) in queued {
        write(store, place, &entry, eviction).unwrap_or_else(&report);
        lock(backlog).remove(place, &entry);
        store.progress.step();
    }
    has_work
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
