//! All that a failed attempt was given. `docs/formats.md` has the file's format: any change to these
//! types needs a new version, and the old ones must still be read.

use crate::{Error, ErrorKind, Refusal};
use isojit_channel::can_touch;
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

/// What a query counts for, beyond its bytes.
const OVERHEAD: usize = 64;

fn try_copy(bytes: &[u8]) -> Option<Vec<u8>> {
    if !can_touch(bytes.len()) {
        return None;
    }
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len()).ok()?;
    copy.extend_from_slice(bytes);
    Some(copy)
}

impl Transcript {
    /// Past `limit` nothing is kept, as the bundle could not hold it.
    pub fn add_query(
        &mut self,
        service: u32,
        kind: u32,
        question: &[u8],
        answer: Result<&[u8], &Refusal>,
        limit: u64,
    ) {
        let answered = answer.map_or_else(|refusal| refusal.reason.len(), <[u8]>::len);
        self.bytes += (question.len() + answered + OVERHEAD) as u64;
        if self.bytes > limit {
            return;
        }
        let answer = match answer {
            Ok(bytes) => try_copy(bytes).map(Ok),
            Err(refusal) => Some(Err((refusal.reason.clone(), refusal.permanent))),
        };
        if let (Some(question), Some(answer), Ok(())) =
            (try_copy(question), answer, self.queries.try_reserve(1))
        {
            self.queries.push(((service, kind, question), answer));
        }
    }

    /// Whether no query was left out.
    pub fn is_complete(&self) -> bool {
        let size = |((.., question), answer): &(Question, Answer)| {
            question.len()
                + answer.as_ref().map_or_else(|(reason, _)| reason.len(), Vec::len)
                + OVERHEAD
        };
        self.queries.iter().map(size).sum::<usize>() as u64 == self.bytes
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

    /// `None` if there is no memory for it.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let size = postcard::serialize_with_flavor(self, postcard::ser_flavors::Size::default());
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        let size = size.expect("plain data always encodes") + size_of::<u32>();
        if !can_touch(size) {
            return None;
        }
        bytes.try_reserve_exact(size).ok()?;
        let mut bytes = postcard::to_extend(self, bytes).expect("plain data always encodes");
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Some(bytes)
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
