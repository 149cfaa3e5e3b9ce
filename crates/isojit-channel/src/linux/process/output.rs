//! An isolate's standard output and error, of which the end is kept.

use crate::linux::descriptor::{named, pair_made_by};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::pipe::{PipeFlags, pipe_with};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

const TAIL_BYTES: usize = 64 << 10;
/// A pipe holds at most 1 MiB unless root has enlarged it. The bound keeps a flood from holding
/// the caller.
const MOST_READS: usize = 16;

/// The reading end of the pipe.
pub struct Output {
    pipe: OwnedFd,
    tail: Mutex<VecDeque<u8>>,
}

impl Output {
    /// Makes the pipe, and gives its writing end too.
    pub fn pipe() -> io::Result<(Self, OwnedFd)> {
        let (pipe, printed) = pair_made_by("pipe2", pipe_with(PipeFlags::CLOEXEC))?;
        named("fcntl", fcntl_setfl(&pipe, OFlags::NONBLOCK))?;
        Ok((Self { pipe, tail: Mutex::default() }, printed))
    }

    /// Reads what has come and shows it to `pass_on`. It is false once every writer has gone.
    pub fn drain(&self, mut pass_on: impl FnMut(&[u8])) -> bool {
        let mut tail = crate::lock(&self.tail);
        let mut chunk = Vec::with_capacity(TAIL_BYTES);
        for _ in 0..MOST_READS {
            chunk.clear();
            match rustix::io::read(&self.pipe, rustix::buffer::spare_capacity(&mut chunk)) {
                Ok(0) => return false,
                Ok(_) => pass_on(&chunk),
                Err(_) => break,
            }
            tail.extend(&chunk);
            let excess = tail.len().saturating_sub(TAIL_BYTES);
            tail.drain(..excess);
        }
        true
    }

    /// Drops what has been printed so far, also from the tail.
    pub fn forget(&self) {
        self.drain(|_| ());
        crate::lock(&self.tail).clear();
    }

    /// The last 64 KiB that were drained.
    pub fn tail(&self) -> String {
        let mut tail = crate::lock(&self.tail);
        String::from_utf8_lossy(tail.make_contiguous()).into_owned()
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
