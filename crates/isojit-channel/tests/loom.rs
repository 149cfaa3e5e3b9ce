//! Every interleaving of the ring with its sleep and wake. A lost wake-up shows as a deadlock.
//!
//! Run with `RUSTFLAGS="--cfg loom" cargo test --release -p isojit-channel --test loom`.
#![cfg(loom)]

use isojit_channel::ring::{Line, Reader, Ring, Source, Writer};
use isojit_channel::sleep::{Sleep, SleepFlag};
use loom::sync::atomic::AtomicU64;
use loom::sync::{Arc, Condvar, Mutex};

/// A sleep flag, and a bell that remembers one ring as the kernel's do.
#[derive(Default)]
struct Sleeper {
    flag: SleepFlag,
    rung: Mutex<bool>,
    bell: Condvar,
}

impl Sleeper {
    fn wait(&self, sleep: Sleep, mut ready: impl FnMut() -> bool) {
        loop {
            self.flag.announce(sleep);
            if ready() {
                return self.flag.retract();
            }
            let mut rung = self.rung.lock().unwrap();
            while !std::mem::take(&mut *rung) {
                rung = self.bell.wait(rung).unwrap();
            }
        }
    }

    fn wake(&self, least: Sleep) {
        if self.flag.take(least) {
            *self.rung.lock().unwrap() = true;
            self.bell.notify_one();
        }
    }
}

#[derive(Default)]
struct Shared {
    lines: [Line; 4],
    released: AtomicU64,
    reader: Sleeper,
    writer: Sleeper,
}

impl Shared {
    fn ring(&self) -> Ring<'_> {
        Ring { lines: &self.lines, released: &self.released }
    }
}

/// Posts `count` frames. As in `Endpoint::send`, only a full ring and the last frame wake.
fn stream(count: u8, reader_sleep: Sleep) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let shared = Arc::new(Shared::default());
        let writing = shared.clone();
        let thread = loom::thread::spawn(move || {
            let (ring, mut writer) = (writing.ring(), Writer::default());
            for index in 1..=count {
                if !writer.has_room(ring, 9) {
                    writing.reader.wake(Sleep::Dozing);
                    writing.writer.wait(Sleep::Stalled, || writer.has_room(ring, 9));
                }
                writer.write(ring, index, &mut Source(&[index; 9], &[]));
            }
            writing.reader.wake(Sleep::Dozing);
        });
        let (ring, mut reader) = (shared.ring(), Reader::default());
        for index in 1..=count {
            let mut out = Vec::new();
            let frame = loop {
                match reader.read(ring, &mut out).unwrap() {
                    Some(frame) => break frame,
                    None => shared.reader.wait(reader_sleep, || ring.ready_at(reader.position())),
                }
            };
            assert_eq!((frame.tag, out), (index, vec![index; 9]));
            if reader.release(ring) {
                shared.writer.wake(Sleep::Stalled);
            }
        }
        thread.join().unwrap();
    });
}

#[test]
fn a_sleeping_reader_gets_every_frame() {
    stream(2, Sleep::Asleep);
}

#[test]
fn a_full_ring_wakes_a_dozing_reader_and_room_wakes_the_writer() {
    stream(5, Sleep::Dozing);
}
