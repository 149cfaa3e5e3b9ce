//! All that a failed attempt was given. `docs/formats.md` has the file's format: any change to these
//! types needs a new version, and the old ones must still be read.

use crate::{Error, ErrorKind, Refusal};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;

const MAGIC: &[u8; 16] = b"isojit recording";
const VERSION: u32 = 1;

/// The service, the kind and the bytes.
pub(crate) type Question = (u32, u32, Vec<u8>);
/// The answer, or the reason and whether it is permanent.
pub(crate) type Answer = Result<Vec<u8>, (String, bool)>;

/// What the compiler learned while it ran.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Transcript {
    /// Profiles are among them, as queries to that service.
    pub queries: Vec<(Question, Answer)>,
    /// What is recorded and what had to be left out.
    bytes: u64,
}

impl Transcript {
    /// Past `limit` nothing is kept, as the bundle could not hold it.
    fn has_room(&mut self, bytes: usize, limit: u64) -> bool {
        self.bytes += bytes as u64 + 64;
        self.bytes <= limit
    }

    pub fn add_query(
        &mut self,
        service: u32,
        kind: u32,
        question: &[u8],
        answer: &Result<Vec<u8>, Refusal>,
        limit: u64,
    ) {
        if self.has_room(
            question.len() + answer.as_ref().map_or_else(|refusal| refusal.reason.len(), Vec::len),
            limit,
        ) {
            self.queries.push((
                (service, kind, question.to_vec()),
                answer.clone().map_err(|refusal| (refusal.reason, refusal.permanent)),
            ));
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Recording {
    pub identity: String,
    pub setup: Vec<u8>,
    pub name: String,
    pub tier: u32,
    pub priority: i32,
    pub deadline: Option<Duration>,
    pub memory_limit: Option<u64>,
    pub message_limit: u64,
    /// The number of an injected `Fault`, or 0.
    pub fault: u32,
    pub request: Vec<u8>,
    pub transcript: Transcript,
    /// The number of its `FailureKind`.
    pub failure_kind: u32,
    pub failure_reason: String,
}

impl Recording {
    pub const FILE: &str = "recording.bin";

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = postcard::to_extend(self, [&MAGIC[..], &VERSION.to_le_bytes()].concat())
            .expect("plain data always encodes");
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn read(bundle: &Path) -> Result<Self, Error> {
        let path = bundle.join(Self::FILE);
        let damaged =
            |why: &str| Error::new(ErrorKind::Damaged, format!("damaged bundle: {path:?} {why}"));
        let bytes =
            std::fs::read(&path).map_err(|error| damaged(&format!("cannot be read: {error}")))?;
        let (version, rest) = bytes
            .strip_prefix(MAGIC)
            .and_then(<[u8]>::split_first_chunk)
            .ok_or_else(|| damaged("is not a recording"))?;
        let whole = |(_, sum): &(&[u8], &[u8; 4])| {
            crc32fast::hash(&bytes[..bytes.len() - 4]).to_le_bytes() == **sum
        };
        let (body, _) = rest
            .split_last_chunk()
            .filter(whole)
            .ok_or_else(|| damaged("is cut short or edited: its checksum is wrong"))?;
        match u32::from_le_bytes(*version) {
            VERSION => postcard::from_bytes(body)
                .map_err(|error| damaged(&format!("cannot be decoded: {error}"))),
            other => Err(damaged(&format!(
                "has format version {other}, and this isojit reads up to {VERSION}"
            ))),
        }
    }
}
