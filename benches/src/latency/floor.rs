//! The least that a pair of rings can cost: a spinning ping-pong with one cache line a direction.

use super::{Kind, against};
use crate::Outcome;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};

/// A count and 56 bytes, apart from the other direction's.
#[repr(C, align(128))]
struct Line([AtomicU64; 8]);

fn map(memory: impl AsFd) -> Outcome<&'static [Line; 2]> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping of a file that is long enough, never unmapped, and seen only as atomics.
    Ok(unsafe {
        &*mmap(std::ptr::null_mut(), size_of::<[Line; 2]>(), access, MapFlags::SHARED, memory, 0)?
            .cast()
    })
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

pub fn round_trip(cpu: usize) -> Outcome<f64> {
    let memory = memfd_create("floor", MemfdFlags::CLOEXEC)?;
    ftruncate(&memory, size_of::<[Line; 2]>() as u64)?;
    let ([ping, pong], mut sent, mut bytes) = (map(&memory)?, 0, [7; 7]);
    against(Kind::Floor, "-", cpu, 200_000, memory.into(), |count| {
        for _ in 0..count {
            sent += 1;
            ping.send(sent, bytes);
            bytes = pong.receive(sent);
        }
        Ok(())
    })
}

pub fn answer(count: u64) -> Outcome<()> {
    let [ping, pong] = map(std::io::stdin())?;
    (1..=count).for_each(|count| pong.send(count, ping.receive(count)));
    Ok(())
}
