//! Code that comes as a sealed file.

use crate::Failure;
use crate::client::model::Code;
use crate::client::state::{IsolateHandle, Route, Shared};
use isojit_channel::linux::sealed::Sealed;
use isojit_protocol::Violation;
use std::io;

/// Takes the file that the isolate sent just before its success. The inner error is the host's own
/// shortage.
pub fn receive_code_file(
    shared: &Shared,
    isolate: &IsolateHandle,
) -> Result<Result<Code, Failure>, Violation> {
    let unusable = |error| Violation::new(format!("the code's file cannot be used: {error}"));
    let mut packet = match &isolate.route {
        Route::Own(socket) => socket.receive(1).map_err(unusable)?,
        Route::Pool(lease) => {
            shared.hear_pool(isolate);
            lease.take_file().unwrap_or_default()
        }
    };
    if packet.lacks_fds {
        let reason = "the host has no descriptor to spare for the code's file";
        return Ok(Err(Failure::bailout(reason, false)));
    }
    let file = packet.fds.pop().ok_or_else(|| unusable(io::Error::other("no descriptor came")))?;
    match Sealed::open(file, shared.config.code_file_limit, shared.config.message_limit) {
        Ok(file) => Ok(Ok(Code::mapped(file))),
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
            Ok(Err(Failure::no_memory_for("the code's file")))
        }
        Err(error) => Err(unusable(error)),
    }
}
