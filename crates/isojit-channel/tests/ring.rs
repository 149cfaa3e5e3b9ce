//! Seeded properties of the ring and of whole messages.
#![cfg(not(loom))]

use isojit_channel::ring::{LINE_BYTES, Line, Reader, Ring, Source, Writer};
use isojit_channel::{ChannelError, ClientEnd, Control, IsolateEnd, Options, Poller, Wake};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const LINES: usize = 16;
const FRAME: usize = LINES / 4 * LINE_BYTES;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

fn memory() -> (Vec<Line>, AtomicU64) {
    ((0..LINES).map(|_| Line::default()).collect(), AtomicU64::new(0))
}

fn connect(message_limit: usize, spin_ns: u64) -> (Arc<Control>, ClientEnd, IsolateEnd) {
    let options = Options { message_limit, spin_ns };
    let (control, file) = Control::create(b"hello").unwrap();
    let bell = control.notifier().try_clone_to_owned().unwrap();
    let (isolate, greeting) =
        IsolateEnd::open(file.into(), bell, |bytes| Ok((options, bytes.to_vec()))).unwrap();
    assert_eq!(greeting, b"hello");
    let (client, watched) =
        ClientEnd::attach(control.clone(), Arc::new(Poller::new().unwrap()), options);
    watched.unwrap();
    (control, client, isolate)
}

proptest! {
    #![proptest_config(seeded(300))]

    /// `Some` writes a frame, split in two anywhere, and `None` reads one.
    #[test]
    fn behaves_like_a_queue(
        steps in vec(proptest::option::of((any::<u8>(), vec(any::<u8>(), 0..=FRAME), any::<usize>())), 0..200)
    ) {
        let (lines, released) = memory();
        let ring = Ring { lines: &lines, released: &released };
        let (mut writer, mut reader, mut model) = (Writer::default(), Reader::default(), VecDeque::new());
        for step in steps {
            if let Some((tag, bytes, split)) = step {
                if let Some(room) = writer.reserve(ring, bytes.len()) {
                    let (head, body) = bytes.split_at(split % (bytes.len() + 1));
                    room.write(tag, &mut Source(head, body));
                    model.push_back((tag, bytes));
                } else {
                    prop_assert!(!model.is_empty(), "an empty ring has room");
                }
            } else {
                let mut out = Vec::new();
                let frame = reader.read(ring, &mut out).unwrap();
                reader.release(ring);
                prop_assert_eq!(frame.map(|frame| (frame.tag, out)), model.pop_front());
            }
        }
    }

    #[test]
    fn scribbles_cannot_make_a_long_frame_or_move_a_cursor_back(
        scribbles in vec((0..LINES, 0..8usize, any::<u64>(), any::<bool>()), 0..100)
    ) {
        let (lines, released) = memory();
        let ring = Ring { lines: &lines, released: &released };
        let (mut writer, mut reader) = (Writer::default(), Reader::default());
        for (line, word, value, aimed) in scribbles {
            lines[line].words[word].store(value, Ordering::Relaxed);
            released.store(value, Ordering::Relaxed);
            if aimed {
                let mark = 1 << 63 | reader.position() << 32 | value & 0x8ff0_01ff;
                lines[reader.position() as usize % LINES].words[0].store(mark, Ordering::Relaxed);
            }
            let mut out = Vec::new();
            let _ = reader.read(ring, &mut out);
            prop_assert!(out.len() <= FRAME);
            if let Some(room) = writer.reserve(ring, 3) {
                room.write(0, &mut Source(b"abc", &[]));
            }
            prop_assert!(writer.backlog(ring) <= LINES as u64);
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn messages_of_any_size_come_back_whole(
        sizes in vec(prop_oneof![0..200usize, 57_300..57_400usize, 0..900_000usize], 1..12),
        spin_ns in prop_oneof![Just(0), Just(20_000)],
    ) {
        let (control, mut client, mut isolate) = connect(1 << 20, spin_ns);
        let echo = std::thread::spawn(move || {
            let mut message = Vec::new();
            while let Ok(tag) = isolate.receive(&mut message) {
                isolate.send(tag, &[], &message, Wake::Now).unwrap();
            }
        });
        for size in sizes {
            let sent: Vec<u8> = (0..size).map(|i| (i * 31 + i / 251) as u8).collect();
            let (head, body) = sent.split_at(size.min(24));
            client.send(size as u8, head, body, Wake::Now).unwrap();
            let mut back = Vec::new();
            prop_assert_eq!(client.receive(&mut back), Ok(size as u8));
            prop_assert!(back == sent);
        }
        control.stop();
        echo.join().unwrap();
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    /// Short urgent messages may take the shared line, and the others the ring.
    #[test]
    fn messages_keep_their_order_whichever_way_they_go(
        steps in vec((any::<bool>(), proptest::option::of((0..120usize, any::<bool>()))), 0..200)
    ) {
        let (_control, mut client, mut isolate) = connect(1000, 0);
        let (mut to_client, mut to_isolate, mut out) = (VecDeque::new(), VecDeque::new(), Vec::new());
        for (index, (is_client, step)) in steps.into_iter().enumerate() {
            let tag = index as u8;
            match step.map(|(size, urgent)| (vec![tag; size], if urgent { Wake::Now } else { Wake::Never })) {
                Some((bytes, wake)) if is_client => to_isolate.push_back(client.send(tag, &[], &bytes, wake).map(|()| (tag, bytes)).unwrap()),
                Some((bytes, wake)) => to_client.push_back(isolate.send(tag, &[], &bytes, wake).map(|()| (tag, bytes)).unwrap()),
                None if is_client => prop_assert_eq!(client.try_receive(&mut out).unwrap().map(|tag| (tag, out.clone())), to_client.pop_front()),
                None => prop_assert_eq!(isolate.try_receive(&mut out).unwrap().map(|tag| (tag, out.clone())), to_isolate.pop_front()),
            }
        }
    }
}

#[test]
fn a_message_over_the_limit_is_refused_and_the_channel_goes_on() {
    let (_control, mut client, mut isolate) = connect(100, 0);
    assert_eq!(isolate.send(1, &[], &[0; 101], Wake::Now), Err(ChannelError::TooLarge));
    isolate.send(2, &[], &[0; 100], Wake::Now).unwrap();
    assert_eq!(client.receive(&mut Vec::new()), Ok(2));
}

#[test]
fn what_was_sent_before_the_close_still_arrives() {
    let (control, mut client, mut isolate) = connect(100, 0);
    isolate.send(1, b"last words", &[], Wake::Never).unwrap();
    control.close();
    assert_eq!(client.receive(&mut Vec::new()), Ok(1));
    assert_eq!(client.receive(&mut Vec::new()), Err(ChannelError::Closed));
}

#[test]
fn offers_are_claimed_oldest_first_and_by_one_side_only() {
    let (control, _client, mut isolate) = connect(100, 0);
    for (slot, serial) in [(5, 1), (0, 2), (9, 3)] {
        control.offer(slot, serial, b"offer ", &[serial as u8]);
    }
    assert!(control.withdraw(0, 2));
    let mut bytes = Vec::new();
    assert_eq!(isolate.claim(&mut bytes), Ok(1));
    assert!(!control.withdraw(5, 1));
    assert_eq!(isolate.claim(&mut bytes), Ok(3));
    assert_eq!(bytes, b"offer \x03");
}
