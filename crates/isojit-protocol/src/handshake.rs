//! The first packet in each direction. Its layout is the same in every version.

use crate::violation::{Violation, split};
use bytemuck::{Pod, Zeroable};

const MAGIC: [u8; 8] = *b"isojit\0\0";
/// The oldest and the newest protocol version that this build speaks.
const VERSIONS: (u32, u32) = (1, 1);
/// The client's third descriptor is a profile store, and the isolate can read one.
pub const FEATURE_PROFILES: u64 = 1;
/// The isolate is confined: all that the sandbox forbids is refused.
pub const FEATURE_CONFINED: u64 = 2;
/// A confined isolate can read the paths that the client has listed.
pub const FEATURE_LISTED_PATHS: u64 = 4;
/// The client takes `WARNING`, and the isolate can send it.
pub const FEATURE_WARNINGS: u64 = 8;
/// The client is a pool, and the isolate can be lent.
pub const FEATURE_LEASES: u64 = 16;
/// The isolate is a relay to another machine, and the client knows what that adds: see [`crate::relay`].
pub const FEATURE_RELAY: u64 = 32;
/// The client takes `up::DUMP_TIME`.
pub const FEATURE_DUMP_TIMES: u64 = 64;
/// The isolate heeds `wants::READS`.
pub const FEATURE_READS: u64 = 128;
/// The longest identity, in bytes.
pub const IDENTITY_LIMIT: usize = 1024;
/// The longest packet. A longer refusal is cut.
pub const PACKET_LIMIT: usize = 16 << 10;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    magic: [u8; 8],
    oldest: u32,
    newest: u32,
    /// Optional abilities. One is in use if both sides name it; unknown bits are ignored.
    features: u64,
    pid: u32,
    /// Not 0 if the isolate will not serve. The reason follows the identity, as a remark does.
    refuses: u32,
    identity_length: u64,
}

/// What one side says of itself.
pub struct Hello {
    versions: (u32, u32),
    /// `FEATURE_` bits.
    pub features: u64,
    /// Its process id, as it sees that itself.
    pub pid: u32,
    /// The compiler's build.
    pub identity: String,
    /// Why the isolate will not serve.
    pub refusal: Option<String>,
    /// Why an isolate that does serve lacks a feature that the client asked for.
    pub remark: String,
}

impl Hello {
    /// What this process says.
    pub fn ours(identity: &str, refusal: Option<String>) -> Self {
        let identity = identity[..identity.floor_char_boundary(IDENTITY_LIMIT)].to_owned();
        Self {
            versions: VERSIONS,
            features: 0,
            pid: std::process::id(),
            identity,
            refusal,
            remark: String::new(),
        }
    }

    /// Its packet.
    pub fn encode(&self) -> Vec<u8> {
        let header = Header {
            magic: MAGIC,
            oldest: self.versions.0,
            newest: self.versions.1,
            features: self.features,
            pid: self.pid,
            refuses: self.refusal.is_some().into(),
            identity_length: self.identity.len() as u64,
        };
        let refusal = self.refusal.as_ref().unwrap_or(&self.remark);
        let mut packet =
            [bytemuck::bytes_of(&header), self.identity.as_bytes(), refusal.as_bytes()].concat();
        packet.truncate(PACKET_LIMIT);
        packet
    }

    /// Reads the peer's packet.
    pub fn decode(packet: &[u8]) -> Result<Self, Violation> {
        let foreign = || Violation::new("the handshake is not isojit's");
        let (header, text) = split::<Header>(packet)
            .ok()
            .filter(|(header, _)| header.magic == MAGIC)
            .ok_or_else(foreign)?;
        let (identity, refusal) =
            text.split_at_checked(header.identity_length as usize).ok_or_else(foreign)?;
        let text = String::from_utf8_lossy(refusal).into_owned();
        Ok(Self {
            versions: (header.oldest, header.newest),
            features: header.features,
            pid: header.pid,
            identity: String::from_utf8_lossy(identity).into_owned(),
            refusal: (header.refuses != 0).then(|| text.clone()),
            remark: text,
        })
    }
}

/// The version in use: the newest that both speak.
pub fn agree(client: &Hello, isolate: &Hello) -> Result<u32, String> {
    let ((a, b), (c, d)) = (client.versions, isolate.versions);
    if a.max(c) <= b.min(d) {
        return Ok(b.min(d));
    }
    Err(format!("the client speaks protocol versions {a} to {b}, and the isolate {c} to {d}"))
}
