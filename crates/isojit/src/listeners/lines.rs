//! Writing whole lines to a stream of the host's, which may be in any state.

use crate::{Error, ErrorKind};
use isojit_channel::linux::descriptor::StandardError;
use isojit_channel::linux::fork::generation;
use isojit_channel::linux::fork_lock::ForkLock;
use isojit_channel::linux::signals::without_write_signals;
use std::any::Any;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, MutexGuard};

/// While this much waits for a stream that would block, new lines are dropped.
const BACKLOG_BYTES: usize = 4 << 20;

/// Each line is written and flushed at once, so a crash of the host loses none.
pub struct Lines {
    stream: ForkLock<Stream>,
    /// Set if the stream has no state of its own, and so outlasts a fork in the middle of a line.
    reopen: Option<Box<dyn Fn() -> Out + Send + Sync>>,
}

type Out = Box<dyn Write + Send>;

struct Stream {
    out: Out,
    /// What a stream that does not block has yet to take.
    backlog: VecDeque<u8>,
    dropped: u64,
    /// Of the process whose lines those are.
    generation: u64,
    /// After a failure nothing more is written, so that only the last line can be torn.
    failure: Option<Error>,
}

impl Stream {
    fn new(out: Out) -> Self {
        Self { out, backlog: VecDeque::new(), dropped: 0, generation: generation(), failure: None }
    }

    fn write_backlog(&mut self) {
        let Self { out, backlog, failure: None, .. } = self else { return };
        let written = without_write_signals(|| {
            while !backlog.is_empty() {
                match out.write(backlog.as_slices().0) {
                    Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                    Ok(count) => drop(backlog.drain(..count)),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            // Back at the buffer's start, so that the next line is one write.
            backlog.clear();
            out.flush()
        });
        let failure = written.err().filter(|error| error.kind() != io::ErrorKind::WouldBlock);
        self.failure = failure.map(|error| Error::io("write a line", error));
    }
}

impl Lines {
    pub fn new<W: Write + Send + 'static>(out: W) -> Self {
        let mut out = Some(out);
        let any: &mut dyn Any = &mut out;
        if let Some(file) = any.downcast_mut::<Option<File>>().and_then(Option::take) {
            let file = Arc::new(file);
            Self::stateless(move || Box::new(file.clone()))
        } else if any.is::<Option<io::Stderr>>() {
            Self::stateless(|| Box::new(StandardError))
        } else {
            let out = Box::new(out.expect("only a file is taken"));
            Self { stream: ForkLock::new(Stream::new(out)), reopen: None }
        }
    }

    fn stateless(open: impl Fn() -> Out + Send + Sync + 'static) -> Self {
        Self { stream: ForkLock::new(Stream::new(open())), reopen: Some(Box::new(open)) }
    }

    fn lock(&self) -> MutexGuard<'_, Stream> {
        let mut stream = self.stream.lock_or(|| match &self.reopen {
            Some(reopen) => Stream::new(reopen()),
            None => {
                let message = "the stream was being written when this process was forked";
                let failure = Some(Error::new(ErrorKind::Forked, message));
                Stream { failure, ..Stream::new(Box::new(io::sink())) }
            }
        });
        if stream.generation != generation() {
            // The parent writes them.
            stream.backlog.clear();
            stream.dropped = 0;
            stream.generation = generation();
        }
        stream
    }

    pub fn write(&self, line: &[u8]) {
        let stream = &mut *self.lock();
        if stream.failure.is_some() {
            return;
        }
        if stream.backlog.len() < BACKLOG_BYTES && stream.backlog.try_reserve(line.len()).is_ok() {
            stream.backlog.extend(line);
        } else {
            stream.dropped += 1;
        }
        stream.write_backlog();
    }

    /// Tries again what waits, and says whether every line has been written.
    pub fn check(&self) -> Result<(), Error> {
        let stream = &mut *self.lock();
        stream.write_backlog();
        if let Some(failure) = &stream.failure {
            return Err(failure.clone());
        }
        let (dropped, waiting) = (stream.dropped, stream.backlog.len());
        if dropped == 0 && waiting == 0 {
            return Ok(());
        }
        let doing = format!("write every line ({dropped} are lost, and {waiting} bytes wait)");
        Err(Error::io(doing, io::ErrorKind::WouldBlock.into()))
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        let stream = &mut *self.lock();
        if !stream.backlog.is_empty() {
            stream.write_backlog();
        }
    }
}
