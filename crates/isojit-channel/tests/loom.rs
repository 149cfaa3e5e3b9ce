//! Every interleaving of the ring with its sleep and wake, of the shared line, and of the offer slots.
//! A lost wake-up shows as a deadlock.
//!
//! Run with `RUSTFLAGS="--cfg loom" cargo test --release -p isojit-channel --test loom`.
#![cfg(loom)]

use isojit_channel::offers::OfferSlots;
use isojit_channel::ring::{Line, Reader, Ring, Source, Writer};
use isojit_channel::shared_line::{Next, SharedLine};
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
                    writing.reader.wake(Sleep::WithTimer);
                    writing.writer.wait(Sleep::Stalled, || writer.has_room(ring, 9));
                }
                writer.reserve(ring, 9).unwrap().write(index, &mut Source(&[index; 9], &[]));
            }
            writing.reader.wake(Sleep::WithTimer);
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
fn a_full_ring_wakes_a_reader_with_a_timer_and_room_wakes_the_writer() {
    stream(5, Sleep::WithTimer);
}

/// One direction of a channel, with the shared line beside it.
#[derive(Default)]
struct Calls {
    up: Shared,
    line: SharedLine,
    caller: Sleeper,
}

/// Receives as `Endpoint` does, from the ring or the line, and says whether it was the line.
fn receive(calls: &Calls, reader: &mut Reader, holds_line: bool) -> (u8, Vec<u8>, bool) {
    let (ring, position, mut out) = (calls.up.ring(), reader.position(), Vec::new());
    let next = || calls.line.next(ring, position, holds_line, false);
    calls.up.reader.wait(Sleep::Asleep, || !matches!(next(), Next::Nowhere));
    match next() {
        Next::InLine(mark) => (calls.line.take(mark, &mut out).unwrap(), out, true),
        _ => (reader.read(ring, &mut out).unwrap().unwrap().tag, out, false),
    }
}

#[test]
fn a_call_in_the_shared_line_keeps_its_place_and_gets_its_reply() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let calls = Arc::new(Calls::default());
        let isolate = calls.clone();
        let thread = loom::thread::spawn(move || {
            let (ring, mut writer) = (isolate.up.ring(), Writer::default());
            writer.reserve(ring, 1).unwrap().write_short(1, &[1], &[]);
            isolate.line.write(writer.position(), false, 2, &[2], &[]);
            writer.reserve(ring, 1).unwrap().write_short(3, &[3], &[]);
            isolate.up.reader.wake(Sleep::WithTimer);
            // The client's own ring stays empty, so its reply is stamped with position 0.
            let down = Shared::default();
            let next = || isolate.line.next(down.ring(), 0, false, true);
            isolate.caller.wait(Sleep::Asleep, || matches!(next(), Next::InLine(_)));
            let (Next::InLine(mark), mut reply) = (next(), Vec::new()) else { unreachable!() };
            assert_eq!((isolate.line.take(mark, &mut reply), reply), (Ok(9), vec![9]));
        });
        let mut reader = Reader::default();
        assert_eq!(receive(&calls, &mut reader, false), (1, vec![1], false));
        assert_eq!(receive(&calls, &mut reader, false), (2, vec![2], true));
        calls.line.write(0, true, 9, &[9], &[]);
        calls.caller.wake(Sleep::WithTimer);
        assert_eq!(receive(&calls, &mut reader, false), (3, vec![3], false));
        thread.join().unwrap();
    });
}

#[test]
fn an_offer_is_claimed_whole_and_in_order_or_withdrawn_but_never_both() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let slots = Arc::new(OfferSlots::<2, 1>::default());
        let claiming = slots.clone();
        let thread = loom::thread::spawn(move || {
            let mut out = Vec::new();
            let claim =
                |_| claiming.claim(&mut out).inspect(|&serial| assert_eq!(out, [serial as u8]));
            (0..2).filter_map(claim).collect::<Vec<_>>()
        });
        let offer = |slot, serial: u8| {
            slots.fill(slot, Source(&[serial], &[]));
            slots.open(slot, serial.into());
        };
        // The older offer is in the slot that the isolate looks at first, and may have passed.
        offer(0, 1);
        offer(1, 2);
        let mut expected = vec![1, 2];
        if slots.withdraw(1, 2) {
            offer(1, 3);
            expected[1] = 3;
        }
        let mut claimed = thread.join().unwrap();
        claimed.extend(std::iter::from_fn(|| slots.claim(&mut Vec::new())));
        assert_eq!(claimed, expected);
    });
}

#[test]
fn a_copy_of_an_open_offer_is_whole_or_refused() {
    let mut model = loom::model::Builder::new();
    // Each word of the copy may be old or new, which multiplies the cases.
    model.preemption_bound = Some(1);
    model.check(|| {
        let slots = Arc::new(OfferSlots::<1, 9>::default());
        slots.fill(0, Source(&[1; 9], &[]));
        slots.open(0, 1);
        let refilling = slots.clone();
        let thread = loom::thread::spawn(move || {
            assert!(refilling.withdraw(0, 1));
            refilling.fill(0, Source(&[2; 9], &[]));
            refilling.open(0, 2);
        });
        let mut out = Vec::new();
        if let Some((serial, ..)) = slots.copy_open(&mut out) {
            assert_eq!(out, [serial as u8; 9]);
        }
        thread.join().unwrap();
    });
}
