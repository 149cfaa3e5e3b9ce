//! What a pool says with its hosts and its isolates, a packet a message.
//!
//! They are few, so they are JSON.

use crate::Violation;
use crate::introduction::Introduction;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The longest reason. Even with every character escaped, it fits in a message.
const REASON_LIMIT: usize = 4 << 10;
/// The longest setup, in bytes.
pub const SETUP_LIMIT: u64 = 16 << 20;
/// An isolate's packet with a code file, for a client of its own and for a pool alike.
pub const CODE_FILE: &[u8] = b"code";

/// A message as a packet.
pub trait Message: Serialize + DeserializeOwned {
    /// The longest packet, in bytes.
    const LIMIT: usize = 32 << 10;

    /// Its packet.
    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data always encodes")
    }

    /// Reads a packet.
    fn decode(packet: &[u8]) -> Result<Self, Violation> {
        serde_json::from_slice(packet)
            .map_err(|_| Violation::new("a message is not of a pool's protocol"))
    }
}

/// Cuts a reason to fit in a message. Its middle goes, as a program's last words come at its end.
pub fn short_reason(reason: &str) -> String {
    if reason.len() <= REASON_LIMIT {
        return reason.into();
    }
    let start = &reason[..reason.floor_char_boundary(REASON_LIMIT / 4)];
    let end = &reason[reason.ceil_char_boundary(reason.len() - REASON_LIMIT / 4 * 3)..];
    format!("{start}…{end}")
}

/// What a host needs of every isolate.
#[derive(Serialize, Deserialize)]
pub struct Needs {
    /// `None` for whatever its first isolate has.
    pub identity: Option<String>,
    /// All of the sandbox.
    pub sandbox: bool,
    /// The most bytes in a file that it writes.
    pub file_limit: u64,
}

/// A host numbers its leases, from 1.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "only what its name does not tell is documented")]
pub enum FromHost {
    /// The first message, with a sealed file of the setup unless that is empty.
    Join { version: u32, needs: Needs },
    /// The only message of a connection that wants the pool's status, which comes as a sealed file.
    Status {},
    /// Asks for an isolate, with a channel's memory and notifier, a pipe for the isolate's output, and
    /// any profile store. A `fresh` isolate has never been lent.
    Ask { lease: u64, priority: i32, fresh: bool },
    /// Asks whether the pool still runs. `Pong` follows.
    Ping {},
    /// Changes the priority of all that it has asked for.
    Priority { priority: i32 },
    /// It is done with the lease, or no longer waits for it. There is no answer.
    Release { lease: u64 },
    /// Kills the isolate, if the lease still has it. `Ended` follows. With `backtrace` it first gets a
    /// moment to print where it is.
    Kill { lease: u64, backtrace: bool },
}

/// Why a lease has ended.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "only what its name does not tell is documented")]
pub enum End {
    /// The isolate has left between tasks.
    Returned {},
    /// The isolate has ended, by this signal or else with this status.
    Died { signal: Option<i32>, status: Option<i32> },
    /// The pool has killed the isolate. `kind` is the number of the task's `FailureKind`.
    Killed { kind: u32, reason: String },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "only what its name does not tell is documented")]
pub enum ToHost {
    /// Answers `Join`, with the pool's version and the most isolates that the pool has.
    Welcome {
        version: u32,
        capacity: usize,
    },
    /// Answers `Join`, with no lease, or `Ask`.
    Refused {
        lease: Option<u64>,
        reason: String,
    },
    /// It comes before the isolate has the channel, with the isolate's `status` and `stat` files from
    /// that `folder` of `/proc`. `isolate` numbers the pool's isolates.
    Granted {
        lease: u64,
        isolate: u64,
        pid: u32,
        folder: u32,
        introduction: Introduction,
    },
    /// With a code file, before the success that names it.
    File {
        lease: u64,
    },
    Ended {
        lease: u64,
        end: End,
    },
    Pong {},
    /// Answers `Status`.
    Status {},
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "only what its name does not tell is documented")]
pub enum ToIsolate {
    /// With the descriptors of an `Ask`.
    Lease {},
    /// The code file is with the host, or the host has gone.
    Forwarded {},
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "only what its name does not tell is documented")]
pub enum FromIsolate {
    /// It holds nothing of the host's any more. With `exits` it takes no further lease.
    Returned { tasks: u64, exits: bool },
    /// It cannot use the host's descriptors.
    Refused { reason: String },
}

impl Message for FromHost {
    const LIMIT: usize = 8 << 10;
}
impl Message for ToHost {}
impl Message for ToIsolate {
    const LIMIT: usize = 1 << 10;
}
impl Message for FromIsolate {}
