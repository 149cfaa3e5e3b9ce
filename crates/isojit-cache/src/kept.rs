//! An entry in memory.

use crate::upkeep::on_disk;
use crate::{Entry, Outcome, Record};
use isojit_channel::can_touch;
use isojit_channel::linux::sealed::{self, Sealed};
use isojit_channel::linux::signals::without_write_signals;
use isojit_process::CodeBytes;
use std::io::{self, BufRead};
use std::os::fd::AsFd;

/// What a compilation has come to.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Kept {
    pub record: Record,
    pub code: CodeBytes,
}

/// An entry that a search has come upon. Long code is read only once the record is known to suit.
pub struct Candidate {
    #[allow(missing_docs)]
    pub record: Record,
    pub(crate) code: Option<CodeBytes>,
}

impl Candidate {
    /// Up to this length, reading code in vain costs less than coming back for it.
    pub(crate) const SHORT_BYTES: u64 = 1 << 20;

    pub(crate) fn read(entry: Entry<impl BufRead>) -> io::Result<Self> {
        if entry.code_length > Self::SHORT_BYTES {
            return Ok(Self { record: entry.record, code: None });
        }
        Kept::read(entry).map(Self::from)
    }
}

impl From<Kept> for Candidate {
    fn from(Kept { record, code }: Kept) -> Self {
        Self { record, code: Some(code) }
    }
}

impl Kept {
    /// The code is copied, since a mapped file that the disk loses would end the host.
    pub(crate) fn read(mut entry: Entry<impl BufRead>) -> io::Result<Self> {
        let Outcome::Code { in_file: true, .. } = entry.record.outcome else {
            let code = entry.read_code()?.into();
            return Ok(Self { record: entry.record, code });
        };
        if !can_touch(entry.code_length as usize) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let file = sealed::create()?;
        without_write_signals(|| entry.copy_code(&file))?;
        sealed::seal(file.as_fd());
        let code = CodeBytes::Mapped(Sealed::open(file.into(), u64::MAX, usize::MAX)?.into());
        Ok(Self { record: entry.record, code })
    }

    /// About what it takes of the disk.
    pub(crate) fn bytes(&self) -> u64 {
        let questions = self.record.queries.iter().map(|it| it.question.len() + size_of_val(it));
        let reads = size_of_val(&self.record.reads[..]);
        on_disk((self.code.len() + questions.sum::<usize>() + reads) as u64)
    }
}
