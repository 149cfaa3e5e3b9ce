//! Payloads of any length, in messages that are short.

use crate::messages::message::Kind;
use crate::messages::{Empty, Message};

/// The longest payload of one message.
pub const PIECE_BYTES: usize = 64 << 10;
const MIB: usize = 1 << 20;
/// The longest message that is decoded.
pub const MESSAGE_BYTES: usize = 2 * PIECE_BYTES;

/// The messages that carry a payload.
pub fn in_pieces(kind: Kind, payload: &[u8]) -> impl Iterator<Item = Message> {
    let (ahead, last) =
        payload.split_at(payload.len().saturating_sub(1) / PIECE_BYTES * PIECE_BYTES);
    let pieces = ahead.chunks(PIECE_BYTES).map(|piece| (Kind::Piece(Empty {}), piece));
    pieces
        .chain([(kind, last)])
        .map(|(kind, part)| Message { kind: Some(kind), payload: part.into() })
}

/// Puts payloads together again.
pub struct Assembler {
    /// The most bytes in a payload.
    pub limit: usize,
    ahead: Vec<u8>,
}

impl Assembler {
    /// One that has taken nothing yet.
    pub fn new(limit: usize) -> Self {
        Self { limit, ahead: Vec::new() }
    }

    /// Gives `None` for a piece and for a heartbeat.
    pub fn take(&mut self, message: Message) -> Result<Option<(Kind, Vec<u8>)>, String> {
        let kind = message.kind.ok_or("a message is of no kind that this version knows")?;
        if let Kind::Heartbeat(_) = kind {
            return Ok(None);
        }
        if self.ahead.len() + message.payload.len() > self.limit {
            return Err(format!("a message is over the limit of {} bytes", self.limit));
        }
        if self.ahead.is_empty() {
            self.ahead = message.payload;
        } else {
            let more = message.payload.len();
            let begins_a_mib = self.ahead.len() % MIB + more >= MIB;
            if begins_a_mib && !isojit_channel::can_touch(MIB)
                || self.ahead.try_reserve(more).is_err()
            {
                return Err("there is no memory for a message".into());
            }
            self.ahead.extend(message.payload);
        }
        Ok((!matches!(kind, Kind::Piece(_))).then(|| (kind, std::mem::take(&mut self.ahead))))
    }
}

#[test]
fn a_payload_of_any_length_up_to_the_limit_comes_back_whole() {
    let limit = 3 * PIECE_BYTES;
    for length in [0, 1, PIECE_BYTES, PIECE_BYTES + 1, limit, limit + 1] {
        let (payload, kind) =
            (Vec::from_iter((0..length).map(|it| it as u8)), Kind::Setup(Empty {}));
        let mut assembler = Assembler::new(limit);
        let taken: Result<Vec<_>, _> = in_pieces(kind.clone(), &payload)
            .filter_map(|message| assembler.take(message).transpose())
            .collect();
        assert_eq!(taken.ok(), (length <= limit).then(|| vec![(kind, payload)]));
    }
}
