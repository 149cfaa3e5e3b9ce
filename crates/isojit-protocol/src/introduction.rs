//! Whether a client can work with the isolate that has answered.

use crate::handshake::{BadHello, Hello, flags};
use isojit_dump::Escaped;
use serde::{Deserialize, Serialize};
use std::fmt;

/// What an isolate that serves has said of itself.
#[derive(Clone, Serialize, Deserialize)]
pub struct Introduction {
    /// The compiler's build.
    pub identity: String,
    /// Those of its hello.
    pub flags: u64,
    /// Why it lacks a part of the sandbox, if it does.
    pub remark: String,
    /// The memory that it held when it came up, which whoever started it has measured.
    pub held: Option<u64>,
}

/// Why an isolate that has answered is of no use.
#[derive(Debug)]
#[allow(missing_docs, reason = "only what its name does not tell is documented")]
pub enum Unfit {
    BadHello(BadHello),
    /// With its own reason.
    Refuses(String),
    /// With its [`Introduction::shortfall`].
    LacksSandbox(String),
    OtherIdentity {
        own: String,
        expected: String,
    },
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadHello(why) => why.fmt(f),
            Self::Refuses(reason) => f.write_str(reason),
            Self::LacksSandbox(shortfall) => write!(f, "the sandbox is required, and {shortfall}"),
            Self::OtherIdentity { own, expected } => {
                write!(f, "its identity is {own:?}, and the client expects {expected:?}")
            }
        }
    }
}

impl Introduction {
    /// Reads an isolate's hello.
    pub fn decode(packet: &[u8]) -> Result<Self, Unfit> {
        let Hello { flags, identity, refusal, remark } =
            Hello::decode(packet).map_err(Unfit::BadHello)?;
        match refusal {
            Some(reason) => Err(Unfit::Refuses(reason)),
            None => Ok(Self { identity, flags, remark, held: None }),
        }
    }

    /// Whether all that the sandbox forbids is refused.
    pub fn is_confined(&self) -> bool {
        self.flags & flags::CONFINED != 0
    }

    /// Whether its compiler is on another machine, which also holds that to limits.
    pub fn is_relay(&self) -> bool {
        self.flags & flags::RELAYS != 0
    }

    /// What it lacks of the sandbox.
    pub fn shortfall(&self) -> Option<String> {
        let why = Escaped(&self.remark);
        if !self.is_confined() {
            Some(format!("the isolate is not confined: {why}"))
        } else if self.flags & flags::READS_LISTED_PATHS == 0 {
            Some(format!("the isolate cannot read all listed paths: {why}"))
        } else {
            None
        }
    }

    /// Holds it to what a client needs. With no `identity`, any will do.
    pub fn check(&self, identity: Option<&str>, needs_sandbox: bool) -> Result<(), Unfit> {
        if needs_sandbox && let Some(shortfall) = self.shortfall() {
            return Err(Unfit::LacksSandbox(shortfall));
        }
        match identity {
            Some(expected) if expected != self.identity => {
                Err(Unfit::OtherIdentity { own: self.identity.clone(), expected: expected.into() })
            }
            _ => Ok(()),
        }
    }
}
