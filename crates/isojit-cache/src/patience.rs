//! Waiting for a thread that uses the disk. A disk can stop answering without an error, as a network's
//! does, and a call that waits for it cannot be interrupted. So the wait is for the thread, and ends once
//! that has stopped making steps.

use isojit_process::mailbox::Receiver;
use std::io::{self, IoSlice, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// A disk has stopped answering once a step has taken this long.
const PATIENCE: Duration = Duration::from_secs(2);
/// The most that one step writes.
const STEP_BYTES: usize = 1 << 20;

/// One thread's steps. Clones share the count.
#[derive(Clone, Default)]
pub struct Progress(Arc<Counts>);

#[derive(Default)]
struct Counts {
    steps: AtomicU64,
    /// One more than the steps at which a wait has last been given up.
    given_up_at: AtomicU64,
}

pub fn no_answer() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the disk does not answer")
}

impl Progress {
    pub fn step(&self) {
        // Relaxed, in all of this file: the counts guard no data.
        self.0.steps.fetch_add(1, Ordering::Relaxed);
    }

    fn steps(&self) -> u64 {
        self.0.steps.load(Ordering::Relaxed)
    }

    /// Whether the thread is still in a step that somebody has given up on.
    pub fn is_stuck(&self) -> bool {
        self.0.given_up_at.load(Ordering::Relaxed) == self.steps() + 1
    }

    /// Waits for the thread's answer, for as long as it makes steps.
    pub fn wait_for<T>(&self, answer: &Receiver<T>) -> io::Result<T> {
        while !self.is_stuck() {
            let before = self.steps();
            if let Some(answer) = answer.receive(PATIENCE) {
                return Ok(answer);
            }
            self.0.given_up_at.store(before + 1, Ordering::Relaxed);
        }
        Err(no_answer())
    }
}

/// A file, each of whose reads and writes is a step.
pub struct Stepping<F> {
    pub(crate) file: F,
    pub(crate) progress: Progress,
}

impl<F: Read> Read for Stepping<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.progress.step();
        self.file.read(bytes)
    }
}

impl<F: Write> Write for Stepping<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.progress.step();
        self.file.write(&bytes[..bytes.len().min(STEP_BYTES)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        match parts.first() {
            Some(first) if parts.iter().map(|part| part.len()).sum::<usize>() > STEP_BYTES => {
                self.write(first)
            }
            _ => {
                self.progress.step();
                self.file.write_vectored(parts)
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
