//! The messages of a cluster, for `isojitd` and its tests: **not a public API**. `proto/cluster.proto` is.
#![forbid(unsafe_code)]

#[allow(missing_docs, clippy::all, reason = "it is generated")]
pub mod messages {
    tonic::include_proto!("isojit.cluster.v1");
}
mod pieces;

pub use isojit_protocol::handshake::VERSION;
pub use pieces::{Assembler, MESSAGE_BYTES, PIECE_BYTES, in_pieces};

/// The header by which a proxy can order its queue.
pub const PRIORITY_HEADER: &str = "isojit-priority";
