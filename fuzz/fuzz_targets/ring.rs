//! A peer writes what it likes into the shared memory, while both ends read frames, the shared line,
//! offers and the note.
#![no_main]

use arbitrary::Arbitrary;
use isojit_channel::{ClientEnd, Control, IsolateEnd, Options, Poller, SLOT_BYTES, SLOTS, Wake};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

const LIMIT: usize = 200_000;
const RING_BYTES: u64 = 256 << 10;
/// Where the shared line, the client's ring, the isolate's ring and the offers begin.
const BATON: u64 = 384;
const RINGS: [u64; 2] = [768, 1024 + RING_BYTES];
const OFFERS: u64 = 1024 + 2 * RING_BYTES;

#[derive(Arbitrary, Debug)]
enum Step {
    /// Anywhere, from near one of the above.
    Scribble {
        near: u8,
        word: u16,
        words: Vec<u64>,
    },
    /// A mark with the stamp of its line, which chance would rarely find.
    Mark {
        to_client: bool,
        in_baton: bool,
        line: u16,
        rest: u32,
    },
    Send {
        to_client: bool,
        length: u32,
        urgent: bool,
    },
    Receive {
        in_client: bool,
    },
    Offer {
        slot: u8,
        serial: u8,
        length: u16,
    },
    Claim,
    CopyNext,
}

static POLLER: LazyLock<Arc<Poller>> = LazyLock::new(|| Poller::new().unwrap().into());
static ZEROS: [u8; 1 << 18] = [0; _];

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let options = Options { message_limit: LIMIT, spin_ns: 0 };
    let (control, memory) = Control::create(&[]).unwrap();
    let (theirs, bell) =
        (memory.try_clone().unwrap(), control.notifier().try_clone_to_owned().unwrap());
    let (mut isolate, ()) = IsolateEnd::open(theirs.into(), bell, |_| Ok((options, ()))).unwrap();
    let (mut client, _) = ClientEnd::attach(control.clone(), POLLER.clone(), options);
    // With both sides told that the other is gone, a full ring is an error and not a wait.
    control.close();
    let write = |offset: u64, word: u64| _ = memory.write_at(&word.to_ne_bytes(), offset);
    let mut message = Vec::new();
    for step in steps.into_iter().take(64) {
        control.stop();
        match step {
            Step::Scribble { near, word, words } => {
                let start = [0, RINGS[0] - 256, RINGS[1] - 256, OFFERS][usize::from(near % 4)];
                (u64::from(word)..).zip(words).for_each(|(at, word)| write(start + at * 8, word));
            }
            Step::Mark { to_client, in_baton, line, rest } => {
                let in_ring = RINGS[usize::from(to_client)] + u64::from(line) * 64 % RING_BYTES;
                let mark = 1 << 63 | u64::from(line) << 32 | u64::from(rest);
                write(if in_baton { BATON } else { in_ring }, mark);
            }
            Step::Send { to_client, length, urgent } => {
                let bytes = &ZEROS[..length as usize % ZEROS.len()];
                let wake = if urgent { Wake::Now } else { Wake::Never };
                let _ = match to_client {
                    true => isolate.send(1, &[], bytes, wake),
                    false => client.send(1, &[], bytes, wake),
                };
            }
            Step::Receive { in_client } => {
                let received = match in_client {
                    true => client.try_receive(&mut message),
                    false => isolate.try_receive(&mut message),
                };
                assert!(!matches!(received, Ok(Some(_))) || message.len() <= LIMIT);
                assert!(message.capacity() <= 4 * LIMIT, "a length was believed");
                let _ = (control.has_unread(), control.waits_for_client(), control.phase());
            }
            Step::Offer { slot, serial, length } => {
                control.offer(
                    usize::from(slot) % SLOTS,
                    serial.into(),
                    &[],
                    &ZEROS[..length.into()],
                );
            }
            Step::Claim if isolate.open_offers() > 0 => {
                write(0, 0);
                isolate.claim(&mut message).unwrap();
                assert!(message.len() <= SLOT_BYTES);
            }
            Step::Claim => {}
            Step::CopyNext => {
                assert!(isolate.copy_next(&mut message).is_none() || message.len() <= SLOT_BYTES);
            }
        }
    }
});
