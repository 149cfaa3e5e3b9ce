//! The folder that one failure leaves.

use isojit_channel::linux::descriptor::above_standard_streams;
use isojit_channel::linux::signals::without_write_signals;
use isojit_dump::{Destination, DumpFormat, Placed, Sink, file_name_from};
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

const MOST_ATTACHMENTS: u32 = 256;

pub(crate) struct Bundle {
    pub path: PathBuf,
    sinks: Vec<Sink>,
    /// The bytes left for the recording and for what the compiler sends.
    budget: u64,
    /// The bytes left for the library's own lines, so that a flood cannot crowd out the ending.
    reserve: u64,
    attachments: u32,
    /// Why it is incomplete, if it is.
    flaw: Option<io::Error>,
}

impl Bundle {
    pub fn create(directory: &Path, id: u64, name: &str, limit: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let stem = format!("{id}-{}", file_name_from(name));
        // Ids start again in each process, and processes may share the directory.
        let mut paths = std::iter::once(stem.clone())
            .chain((2..).map(|count| format!("{stem}~{count}")))
            .map(|name| directory.join(name));
        let path = loop {
            let path = paths.next().expect("the names never end");
            match DirBuilder::new().mode(0o700).create(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => break made.map(|()| path)?,
            }
        };
        let reserve = (limit / 4).min(1 << 20);
        Ok(Self {
            path,
            sinks: Vec::new(),
            budget: limit - reserve,
            reserve,
            attachments: 0,
            flaw: None,
        })
    }

    /// A failure costs the bundle, and nothing else.
    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) {
        if let Err(error) = without_write_signals(|| write(self)) {
            self.flaw.get_or_insert(error);
        }
    }

    fn append(&mut self, file: &str, bytes: &[u8]) {
        self.attempt(|bundle| {
            let file = File::options().append(true).create(true).open(bundle.path.join(file))?;
            above_standard_streams(file)?.write_all(bytes)
        });
    }

    /// Adds to a file, if the size limit allows.
    pub fn write(&mut self, file: &str, bytes: &[u8]) {
        match self.budget.checked_sub(bytes.len() as u64) {
            Some(left) => {
                self.budget = left;
                self.append(file, bytes);
            }
            None => self.note_flaw(&format!("{file} would pass the size limit")),
        }
    }

    /// Says why it is incomplete. The first reason stands.
    pub fn note_flaw(&mut self, why: &str) {
        self.flaw.get_or_insert_with(|| io::Error::other(why));
    }

    /// Adds the library's own text to `retry.log`. No one text takes all that is left.
    pub fn note(&mut self, text: &str) {
        let text = &text[..text.floor_char_boundary(self.reserve as usize / 2)];
        if !text.is_empty() {
            self.reserve -= text.len() as u64 + 1;
            self.append("retry.log", format!("{}\n", text.trim_end()).as_bytes());
        }
    }

    /// The number keeps attachments from each other's names and from the bundle's own.
    pub fn attach(&mut self, name: &str, bytes: &[u8]) {
        self.attachments += 1;
        match self.attachments <= MOST_ATTACHMENTS {
            true => self
                .write(&format!("attachment-{}-{}", self.attachments, file_name_from(name)), bytes),
            false => self.note_flaw("there are too many attachments"),
        }
    }

    pub fn dump(&mut self, placed: &Placed<'_>, ecid: &str) {
        if self.sinks.is_empty() {
            let sink = |format| {
                Sink::new(Destination::Directory(self.path.clone()), format, ecid, "retry")
            };
            self.sinks = [DumpFormat::Salver, DumpFormat::Bgv].map(sink).into();
        }
        for index in 0..self.sinks.len() {
            self.attempt(|bundle| bundle.sinks[index].write(placed, &mut bundle.budget, &|| false));
        }
    }

    /// Ends it with a last line, and gives a warning if it is incomplete.
    pub fn finish(mut self, ending: &str) -> Option<String> {
        for mut sink in std::mem::take(&mut self.sinks) {
            self.attempt(|_| sink.end_attempt(true));
        }
        let flaw = self.flaw.as_ref().map(|flaw| format!("This bundle is incomplete: {flaw}"));
        self.note(&flaw.unwrap_or_default());
        self.note(ending);
        self.flaw.map(|flaw| format!("the bundle {:?} is incomplete: {flaw}", self.path))
    }
}
