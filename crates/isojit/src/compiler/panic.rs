//! Turning a compiler's panic into an error.

use super::CompileError;
use crate::panic_message;
use std::backtrace::Backtrace;
use std::cell::RefCell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    /// The place and the unresolved frames of this thread's last panic.
    static LAST: RefCell<Option<(String, Backtrace)>> = const { RefCell::new(None) };
}

/// Only for a process isolate: a thread isolate leaves its host's hook alone.
pub(super) fn install_hook() {
    std::panic::set_hook(Box::new(|info| {
        // If the panic aborts, the output is all that the client gets.
        let _ = writeln!(std::io::stderr(), "{info}");
        let _ = LAST
            .try_with(|last| last.replace(Some((info.to_string(), Backtrace::force_capture()))));
    }));
}

pub(super) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, CompileError> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let reason = format!("the compiler panicked: {}", panic_message(&*payload));
        let last = LAST.take();
        CompileError::new(reason.clone()).with_trace(move |out| {
            // Resolving symbols is the costly part, and happens only here.
            out.push(&last.map_or(reason, |(place, frames)| format!("{place}\n{frames}")));
            Ok(())
        })
    })
}
