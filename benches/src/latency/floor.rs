//! The least that a round trip can cost: a spinning ping-pong on one cache line, or on one a direction.

use super::{Kind, against};
use crate::Outcome;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};

/// A count and 56 bytes, apart from the other direction's.
#[repr(C, align(128))]
struct Line([AtomicU64; 8]);

/// The lines of the pings and of the pongs.
fn map(memory: impl AsFd, lines: usize) -> Outcome<[&'static Line; 2]> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping of a file that is long enough, never unmapped, and seen only as atomics.
    let both: &[Line; 2] = unsafe {
        &*mmap(std::ptr::null_mut(), size_of::<[Line; 2]>(), access, MapFlags::SHARED, memory, 0)?
            .cast()
    };
    Ok([&both[0], &both[lines - 1]])
}

impl Line {
    fn send(&self, count: u64, bytes: [u64; 7]) {
        // Relaxed: the count publishes them. Release pairs with the Acquire in `receive`.
        self.0[1..].iter().zip(bytes).for_each(|(cell, word)| cell.store(word, Ordering::Relaxed));
        self.0[0].store(count, Ordering::Release);
    }

    fn receive(&self, count: u64) -> [u64; 7] {
        // Acquire pairs with the Release in `send`, after which Relaxed is enough.
        while self.0[0].load(Ordering::Acquire) != count {
            std::hint::spin_loop();
        }
        std::array::from_fn(|index| self.0[index + 1].load(Ordering::Relaxed))
    }
}

/// Pings have odd counts and pongs even ones, so that they can share a line.
pub fn round_trip(cpu: usize, lines: usize) -> Outcome<f64> {
    let memory = memfd_create("floor", MemfdFlags::CLOEXEC)?;
    ftruncate(&memory, size_of::<[Line; 2]>() as u64)?;
    let ([ping, pong], mut sent, mut bytes) = (map(&memory, lines)?, 0, [7; 7]);
    let kind = if lines == 1 { Kind::OneLine } else { Kind::TwoLines };
    against(kind, "-", cpu, 200_000, memory.into(), |count| {
        for _ in 0..count {
            sent += 2;
            ping.send(sent - 1, bytes);
            bytes = pong.receive(sent);
        }
        Ok(())
    })
}

pub fn answer(count: u64, lines: usize) -> Outcome<()> {
    let [ping, pong] = map(std::io::stdin(), lines)?;
    (1..=count).for_each(|count| pong.send(2 * count, ping.receive(2 * count - 1)));
    Ok(())
}
