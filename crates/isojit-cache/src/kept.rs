//! A whole entry in memory.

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
