//! A stream's bytes, through all that a relay or a worker does to understand them.
#![no_main]

use isojit_protocol::relay::{Turns, decode_death, handle_offsets, restamp, stamp_of};
use isojit_protocol::{Stamp, up};
use isojit_server::Assembler;
use isojit_server::messages::message::Kind;
use isojit_server::messages::{Entries, Message};
use prost::Message as _;

const LIMIT: usize = 1000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut bytes, mut assembler, mut turns) = (bytes, Assembler::new(LIMIT), Turns::default());
    while let Ok(message) = Message::decode_length_delimited(&mut bytes)
        && let Ok(whole) = assembler.take(message)
    {
        let Some((kind, mut payload)) = whole else { continue };
        assert!(payload.len() <= LIMIT);
        let Kind::Frame(frame) = kind else {
            let _ = Entries::decode(&*payload);
            // A profile can come from the host's side of any stream.
            drop(isojit_profile::Snapshot::decode_with_reasons(&payload).map(|it| it.to_string()));
            continue;
        };
        let (tag, stamp) = (frame.tag as u8, Stamp { context: 1, time: 2 });
        restamp(tag, &mut payload, |_| stamp);
        assert!(stamp_of(tag, &payload).is_none_or(|it| it == stamp));
        if let Ok((_, reason, output)) = decode_death(&payload) {
            assert_eq!(8 + reason.len() + output.len(), payload.len());
        }
        isojit_cache::hash_reply(tag, &payload);
        if frame.phase.is_some() {
            turns.client_said(tag);
        } else if let Ok(waits) = turns.isolate_said(tag, &payload) {
            assert!(handle_offsets(tag).iter().all(|offset| offset + 8 <= payload.len()));
            assert_eq!(turns.is_over(), !waits && matches!(tag, up::SUCCESS | up::FAILURE));
        }
    }
});
