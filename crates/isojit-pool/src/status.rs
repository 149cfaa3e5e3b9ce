//! What a pool tells of itself.

use isojit::{Error, ErrorKind};
use isojit_channel::linux::named_socket::Connection;
use isojit_channel::linux::sealed::Sealed;
use isojit_dump::Escaped;
use isojit_protocol::pool::{FromHost, Message, ToHost};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::Path;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(5);
const STATUS_LIMIT: u64 = 1 << 20;

/// A pool's state at one moment, and its counts since it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PoolStatus {
    /// The most isolates that it may have.
    pub capacity: usize,
    /// Those that it has.
    pub isolates: Vec<IsolateStatus>,
    /// Isolates that have ever come up.
    pub isolates_started: u64,
    /// Clients that are connected. A process can have several.
    pub hosts: usize,
    /// Those of them that wait for an isolate.
    pub hosts_waiting: usize,
    /// How often an isolate was lent.
    pub leases: u64,
    /// The tasks that isolates have begun, as they told when they came back.
    pub tasks: u64,
    /// The time that hosts have waited for those leases, in nanoseconds.
    pub total_wait_ns: u64,
    /// The longest of those waits.
    pub longest_wait_ns: u64,
    /// Isolates that died by themselves, or were killed from outside.
    pub crashes: u64,
    /// Isolates that were killed at a host's request, or for the task of a host that had gone.
    pub killed_for_hosts: u64,
    /// Isolates that were killed at the pool's memory limit.
    pub over_memory: u64,
    /// Isolates that were killed at the stall limit.
    pub stalls: u64,
    /// Isolates that did not come up.
    pub failed_starts: u64,
    /// Connections and requests that were refused.
    pub refusals: u64,
    /// Messages that were dropped, as the log was not read.
    pub log_lines_dropped: u64,
    /// The latest failure, in words.
    pub last_failure: Option<String>,
}

/// One of a pool's isolates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct IsolateStatus {
    /// Its process id, as the pool numbers processes.
    pub pid: u32,
    /// What it is doing.
    pub state: IsolateState,
    /// The process id of the host that has it.
    pub host: Option<u32>,
    /// The tasks that it has begun, up to when it last came back.
    pub tasks: u64,
    /// The bytes that it holds, as the memory limit counts them.
    pub memory: Option<u64>,
    /// Whether it is in the sandbox.
    pub confined: bool,
}

/// What an isolate is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IsolateState {
    /// It is making its compiler.
    Starting,
    /// It waits for a host.
    Idle,
    /// A host has it.
    Lent,
    /// It is exiting, or being killed.
    Ending,
    /// A state that only a later version knows.
    #[default]
    #[serde(other)]
    Unknown,
}

impl PoolStatus {
    /// Asks the pool at `socket`. It answers the users whose hosts it serves, and root.
    pub fn of(socket: impl AsRef<Path>) -> Result<Self, Error> {
        let socket = socket.as_ref();
        Self::ask(socket).map_err(|error| {
            Error::new(
                ErrorKind::Unavailable,
                format!("cannot ask the pool at {socket:?}: {error}"),
            )
        })
    }

    fn ask(socket: &Path) -> io::Result<Self> {
        let pool = Connection::to(socket)?;
        // If the pool has hung up, its last words say why.
        let sent = pool.send(&FromHost::Status {}.encode(), &[]);
        let mut packet = pool.await_packet(ToHost::LIMIT, Some(PATIENCE))?;
        match (ToHost::decode(&packet.bytes), packet.fds.pop()) {
            (Ok(ToHost::Status {}), Some(file)) => {
                Ok(serde_json::from_slice(Sealed::open(file, STATUS_LIMIT, 0)?.bytes())?)
            }
            (Ok(ToHost::Refused { reason, .. }), _) => {
                Err(io::Error::other(Escaped(&reason).to_string()))
            }
            _ => sent.and(Err(io::Error::other("it gave no status"))),
        }
    }

    /// One JSON object, whose keys are the names of the fields. Later versions add keys.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("plain data always encodes")
    }
}
