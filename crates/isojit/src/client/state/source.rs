//! The seam behind which lies where an isolate comes from.

use super::isolate::IsolateHandle;
use super::shared::Shared;
use crate::Failure;
use crate::client::model::AcceptedTask;
use isojit_channel::Packet;
use isojit_protocol::Violation;
use isojit_protocol::introduction::Introduction;
use std::io;
use std::sync::Arc;

/// What differs between isolates once a client has them. Each has one, which any thread may ask. The
/// defaults are those of an isolate that the client has started, and that has its compiler.
pub trait Source: Send + Sync {
    /// Takes the packet with the file that the isolate has sent just before a success.
    fn code_file(&self, shared: &Shared, isolate: &IsolateHandle) -> io::Result<Packet>;

    /// What takes its place once the isolate has said what it is.
    fn once_introduced(self: Arc<Self>, introduction: &Introduction) -> Arc<dyn Source>;

    /// Where the compiler is, in a word, unless the client has started it and so sees the same files.
    fn via(&self) -> Option<&'static str> {
        None
    }

    /// Whether the isolate stands in for a compiler that another holds to limits. It must then only show
    /// that it lives, and it may fetch a request before it begins the task.
    fn stands_in(&self) -> bool {
        false
    }

    /// Whether the isolate's owner takes it back when it is idle, or when its host shows no life.
    fn is_borrowed(&self) -> bool {
        false
    }

    /// Called when the isolate speaks before it has been introduced.
    fn catch_up(&self, _shared: &Shared, _isolate: &IsolateHandle) {}

    /// Takes a message that no compiler sends.
    fn hear(
        &self,
        _shared: &Shared,
        _isolate: &IsolateHandle,
        _task: &AcceptedTask,
        tag: u8,
        _message: &[u8],
    ) -> Result<(), Violation> {
        Err(Violation::unexpected(tag))
    }

    /// How a task fails whose compiler has seen a cancel that was not the client's.
    fn explain_cancel(&self, _isolate: &IsolateHandle) -> Option<Failure> {
        None
    }

    /// What to call the isolate in a failure.
    fn noun(&self) -> &'static str {
        "isolate"
    }

    /// The end of what the compiler has printed.
    fn output_tail(&self, isolate: &IsolateHandle) -> Option<String> {
        isolate.fate.output_tail()
    }

    /// If the isolate has ended because no more like it can be had just now, why that is.
    fn outage(&self, _isolate: &IsolateHandle) -> Option<String> {
        None
    }
}
