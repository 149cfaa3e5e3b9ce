//! The first packet in each direction. Its layout is the same in every version, so that either side can
//! say which version the other has.

use crate::violation::split;
use bytemuck::{Pod, Zeroable};
use std::fmt;

const MAGIC: [u8; 8] = *b"isojit\0\0";
/// The one version of all that hosts, isolates, pools, relays and workers say to each other.
pub const VERSION: u32 = 2;
/// The longest identity, in bytes.
pub const IDENTITY_LIMIT: usize = 1024;
/// The longest packet. A longer refusal is cut.
pub const PACKET_LIMIT: usize = 16 << 10;

/// Bits of [`Hello::flags`].
pub mod flags {
    /// To an isolate: the third descriptor is a profile store.
    pub const HAS_PROFILES: u64 = 1;
    /// From an isolate: all that the sandbox forbids is refused.
    pub const CONFINED: u64 = 2;
    /// From an isolate: it is confined, and can read the paths that were listed.
    pub const READS_LISTED_PATHS: u64 = 4;
    /// To an isolate: it is to answer and exit, and to make no compiler.
    pub const PROBES: u64 = 8;
    /// To an isolate: it is a pool's, and will be lent.
    pub const LENDS: u64 = 16;
    /// From an isolate: it is a relay to another machine. See [`crate::relay`].
    pub const RELAYS: u64 = 32;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    magic: [u8; 8],
    /// Both are the version.
    versions: [u32; 2],
    flags: u64,
    pid: u32,
    /// Not 0 if the isolate will not serve. The reason follows the identity, as a remark does.
    refuses: u32,
    identity_length: u64,
}

/// What one side says of itself.
#[derive(Default)]
pub struct Hello {
    /// See [`flags`].
    pub flags: u64,
    /// The compiler's build.
    pub identity: String,
    /// Why the isolate will not serve.
    pub refusal: Option<String>,
    /// Why an isolate that does serve lacks a part of the sandbox.
    pub remark: String,
}

/// Why a packet is no [`Hello`] of this version.
#[derive(Debug)]
pub enum BadHello {
    /// Some other program has sent it.
    Foreign,
    /// The peer's version.
    Version(u32),
}

impl fmt::Display for BadHello {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Foreign => f.write_str("the handshake is not isojit's"),
            Self::Version(theirs) => f.write_str(&other_version("it", theirs, "this program")),
        }
    }
}

/// Says that `they` and `we` cannot work together.
pub fn other_version(they: &str, theirs: u32, we: &str) -> String {
    format!(
        "{they} speaks protocol version {theirs}, and {we} version {VERSION}: \
         build both with one release of isojit"
    )
}

impl Hello {
    /// That of an isolate which will not serve.
    pub fn refusing(reason: impl Into<String>) -> Self {
        Self { refusal: Some(reason.into()), ..Self::default() }
    }

    /// Whether it has this one of the [`flags`].
    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    /// Its packet.
    pub fn encode(&self) -> Vec<u8> {
        let identity = &self.identity[..self.identity.floor_char_boundary(IDENTITY_LIMIT)];
        let header = Header {
            magic: MAGIC,
            versions: [VERSION; 2],
            flags: self.flags,
            pid: std::process::id(),
            refuses: self.refusal.is_some().into(),
            identity_length: identity.len() as u64,
        };
        let text = self.refusal.as_ref().unwrap_or(&self.remark);
        let mut packet =
            [bytemuck::bytes_of(&header), identity.as_bytes(), text.as_bytes()].concat();
        packet.truncate(PACKET_LIMIT);
        packet
    }

    /// Reads the peer's packet.
    pub fn decode(packet: &[u8]) -> Result<Self, BadHello> {
        let (header, rest) = split::<Header>(packet).map_err(|_| BadHello::Foreign)?;
        if header.magic != MAGIC {
            return Err(BadHello::Foreign);
        }
        if header.versions[0] != VERSION {
            return Err(BadHello::Version(header.versions[0]));
        }
        let parts = rest.split_at_checked(header.identity_length as usize);
        let (identity, text) = parts.ok_or(BadHello::Foreign)?;
        let text = String::from_utf8_lossy(text).into_owned();
        Ok(Self {
            flags: header.flags,
            identity: String::from_utf8_lossy(identity).into_owned(),
            refusal: (header.refuses != 0).then(|| text.clone()),
            remark: text,
        })
    }
}
