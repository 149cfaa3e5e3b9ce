//! A blocking Unix socket.

use super::{Kind, MESSAGE_BYTES, against};
use crate::{Outcome, probe};
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

fn call(mut socket: &UnixStream) -> std::io::Result<()> {
    let mut message = [7; MESSAGE_BYTES];
    socket.write_all(&message).and_then(|()| socket.read_exact(&mut message))
}

pub fn round_trip(cpu: usize) -> Outcome<f64> {
    let (ours, theirs) = UnixStream::pair()?;
    against(Kind::Socket, "-", cpu, 5000, OwnedFd::from(theirs).into(), |count| {
        Ok((0..count).try_for_each(|_| call(&ours))?)
    })
}

/// The time of each round trip, with work before each.
pub fn spaced(cpu: usize, count: u64, spacing: Duration) -> Outcome<Vec<u64>> {
    let ((ours, theirs), mut times) = (UnixStream::pair()?, Vec::new());
    against(Kind::Socket, "-", cpu, count, OwnedFd::from(theirs).into(), |count| {
        times = probe::spaced(count, spacing, || call(&ours))?;
        Ok(())
    })?;
    Ok(times)
}

pub fn answer(count: u64) -> Outcome<()> {
    let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let mut message = [0; MESSAGE_BYTES];
    Ok((0..count).try_for_each(|_| {
        socket.read_exact(&mut message).and_then(|()| socket.write_all(&message))
    })?)
}
