//! A cache's folder while it is in use. Whatever the disk does, no call here waits for it without end.

use crate::at_once::AtOnce;
use crate::reader::Reader;
use crate::store::SLOTS;
use crate::writer::Writer;
use crate::{Candidate, Digest, Kept, Options, Place, Store, Uncovered, at};
use isojit_channel::linux::os::now;
use isojit_channel::lock;
use std::fmt::Display;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

/// Tells of the first trouble of each kind, and counts the errors.
struct Troubles {
    warn: Box<dyn Fn(String) + Send + Sync>,
    errors: AtomicU64,
    has_had_uncovered: AtomicBool,
}

impl Troubles {
    /// Says whether this is the first.
    fn count_error(&self) -> bool {
        // Relaxed: a statistic.
        self.errors.fetch_add(1, Ordering::Relaxed) == 0
    }

    fn note_error(&self, error: impl Display) {
        if self.count_error() {
            (self.warn)(format!(
                "the cache has failed, and further such errors are only counted: {error}"
            ));
        }
    }
}

/// The entries, with a thread that reads them and one that writes them. An error is a miss.
pub struct Folder {
    store: Store,
    at_once: Option<AtOnce>,
    reader: Reader,
    writer: Writer,
    /// The reader's and the writer's, until it is closed.
    threads: Mutex<Option<[JoinHandle<()>; 2]>>,
    troubles: Arc<Troubles>,
}

impl Folder {
    /// It refuses a folder that others can write. One that cannot be made is only worth a warning. `warn`
    /// may be called on any thread.
    pub fn open(
        options: &Options,
        warn: impl Fn(String) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let store = Store::new(&options.folder)?;
        let troubles = Arc::new(Troubles {
            warn: Box::new(warn),
            errors: 0.into(),
            has_had_uncovered: false.into(),
        });
        let writers_troubles = troubles.clone();
        let report = move |error| writers_troubles.note_error(error);
        let (reader, reading) = Reader::start(Store::new(&store.folder)?)?;
        let (writer, writing) = Writer::start(Store::new(&store.folder)?, options.size, report)?;
        let threads = Mutex::new(Some([reading, writing]));
        let mut folder = Self { store, at_once: None, reader, writer, threads, troubles };
        let prepare = |store: &Store| {
            store.make_folder()?;
            io::Result::Ok(store.check_folder().map(|()| AtOnce::for_store(store)))
        };
        match folder.reader.run(prepare).map_err(at(&folder.store.folder)).flatten() {
            Ok(checked) => folder.at_once = checked.inspect_err(|_| folder.close())?,
            Err(error) => folder.troubles.note_error(error),
        }
        Ok(folder)
    }

    /// The entries that a key has.
    pub fn search(&self, key: Digest) -> Search<'_> {
        Search { folder: self, key, next: 0, free: None }
    }

    fn read(&self, place: Place) -> io::Result<Option<Candidate>> {
        if let Some(unwritten) = self.writer.unwritten(place) {
            return Ok(Some(Kept::clone(&unwritten).into()));
        }
        let Some(found) = self.at_once.and_then(|at_once| at_once.read(&self.store, place)) else {
            return self
                .reader
                .run(move |store| store.read(place, true)?.map(Candidate::read).transpose())?;
        };
        let found = found?;
        if found.is_use_due {
            self.writer.note_use(place);
        }
        Ok(found.entry)
    }

    /// Has an entry written.
    pub fn add(&self, place: Place, entry: Kept) {
        if let Err(error) = self.writer.add(place, entry) {
            self.troubles.note_error(error);
        }
    }

    /// A compiler has just been given a task, so this is a good time to write what has been added.
    pub fn write_meanwhile(&self) {
        self.writer.hurry();
    }

    /// An outcome is not kept, because of what its compiler has read.
    pub fn note_uncovered(&self, why: &Uncovered) {
        // Relaxed: it guards no data.
        if !self.troubles.has_had_uncovered.swap(true, Ordering::Relaxed) {
            (self.troubles.warn)(why.to_string());
        }
    }

    /// An isolate is not of the build that the keys name.
    pub(crate) fn note_other_build(&self, error: io::Error) {
        self.troubles.count_error();
        (self.troubles.warn)(format!("this client will add nothing to the cache: {error}"));
    }

    /// How many entries could not be read or written.
    pub fn errors(&self) -> u64 {
        // Relaxed: a statistic.
        self.troubles.errors.load(Ordering::Relaxed)
    }

    /// Waits until what has been added is written, and says whether it is.
    pub fn flush(&self) -> bool {
        let flushed = self.writer.flush().map_err(at(&self.store.folder));
        flushed.map_err(|error| self.troubles.note_error(error)).is_ok()
    }

    /// Writes what is left, and ends the threads. One that the disk holds is left behind.
    pub fn close(&self) {
        let Some(threads) = lock(&self.threads).take() else { return };
        let are_ending = [self.reader.close(), self.flush()];
        self.writer.close();
        for (thread, is_ending) in threads.into_iter().zip(are_ending) {
            if is_ending {
                // A panic has been reported where it happened.
                let _ = thread.join();
            }
        }
    }
}

/// A key's entries, each with its slot. They differ in their queries' answers, or in what was read.
pub struct Search<'a> {
    folder: &'a Folder,
    key: Digest,
    next: u8,
    /// The first slot that is empty or damaged.
    free: Option<u8>,
}

impl Search<'_> {
    /// Once the search has ended, the slot for a new entry.
    pub fn free_slot(&self) -> u8 {
        self.free.unwrap_or((now() / 1000 % u64::from(SLOTS)) as u8)
    }

    /// The entry with its code. `None` if that cannot be read, or another entry has taken the slot.
    pub fn whole(&mut self, slot: u8, Candidate { record, code }: Candidate) -> Option<Kept> {
        if let Some(code) = code {
            return Some(Kept { record, code });
        }
        let place = Place { key: self.key, slot };
        let read = move |store: &Store| {
            let entry = store.read(place, false)?.filter(|entry| entry.record == record);
            entry.map(Kept::read).transpose()
        };
        self.folder
            .reader
            .run(read)
            .flatten()
            .map_err(|error| self.note_error(place, error))
            .ok()?
    }

    fn note_error(&mut self, place: Place, error: io::Error) {
        match error.kind() {
            // The entry is sound, and a later release or a larger process has a use for it.
            io::ErrorKind::Unsupported | io::ErrorKind::OutOfMemory => {}
            kind => {
                self.free.get_or_insert(place.slot);
                if kind == io::ErrorKind::TimedOut {
                    self.next = SLOTS;
                }
            }
        }
        self.folder.troubles.note_error(at(&self.folder.store.path(place))(error));
    }
}

impl Iterator for Search<'_> {
    type Item = (u8, Candidate);

    fn next(&mut self) -> Option<Self::Item> {
        while self.next < SLOTS {
            let place = Place { key: self.key, slot: self.next };
            self.next += 1;
            match self.folder.read(place) {
                Ok(Some(entry)) => return Some((place.slot, entry)),
                Ok(None) => {
                    self.free.get_or_insert(place.slot);
                    self.next = SLOTS;
                }
                Err(error) => self.note_error(place, error),
            }
        }
        None
    }
}
