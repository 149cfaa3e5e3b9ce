//! A blocking Unix socket.

use super::{Kind, MESSAGE_BYTES, against};
use crate::Outcome;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

pub fn round_trip(cpu: usize) -> Outcome<f64> {
    let (mut ours, theirs) = UnixStream::pair()?;
    let mut message = [7; MESSAGE_BYTES];
    against(Kind::Socket, "-", cpu, 5000, OwnedFd::from(theirs).into(), |count| {
        Ok((0..count).try_for_each(|_| {
            ours.write_all(&message).and_then(|()| ours.read_exact(&mut message))
        })?)
    })
}

pub fn answer(count: u64) -> Outcome<()> {
    let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let mut message = [0; MESSAGE_BYTES];
    Ok((0..count).try_for_each(|_| {
        socket.read_exact(&mut message).and_then(|()| socket.write_all(&message))
    })?)
}
