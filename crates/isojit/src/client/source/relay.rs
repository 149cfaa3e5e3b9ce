//! Isolates that are relays, whose compilers are in a cluster.

use crate::client::model::AcceptedTask;
use crate::client::state::{IsolateHandle, Shared, Source};
use crate::{Failure, FailureKind};
use isojit_channel::Packet;
use isojit_channel::linux::process::Exit;
use isojit_process::Verdict;
use isojit_protocol::introduction::Introduction;
use isojit_protocol::relay::{UNREACHABLE, decode_death};
use isojit_protocol::{Violation, short_text, split, up};
use std::io;
use std::sync::{Arc, OnceLock};

pub struct Relay {
    /// Where the relay's own process has come from.
    process: Arc<dyn Source>,
    /// The end of its compiler's output, once that has died.
    last_output: OnceLock<String>,
}

impl Relay {
    pub fn if_it_is_one(process: Arc<dyn Source>, introduction: &Introduction) -> Arc<dyn Source> {
        match introduction.is_relay() {
            true => Arc::new(Self { process, last_output: OnceLock::new() }),
            false => process,
        }
    }

    /// This decides how the task fails, once the relay has exited.
    fn hear_death(&self, isolate: &IsolateHandle, message: &[u8]) -> Result<(), Violation> {
        let (kind, reason, output) = decode_death(message)?;
        let kind = FailureKind::from_number(kind).filter(|&kind| kind != FailureKind::Error);
        self.last_output.get_or_init(|| short_text(output).into());
        isolate
            .fate
            .condemn(Verdict::new(kind.unwrap_or(FailureKind::Crashed), short_text(reason)));
        Ok(())
    }
}

impl Source for Relay {
    fn code_file(&self, shared: &Shared, isolate: &IsolateHandle) -> io::Result<Packet> {
        self.process.code_file(shared, isolate)
    }

    fn once_introduced(self: Arc<Self>, _: &Introduction) -> Arc<dyn Source> {
        self
    }

    fn via(&self) -> Option<&'static str> {
        Some("cluster")
    }

    fn stands_in(&self) -> bool {
        true
    }

    fn is_borrowed(&self) -> bool {
        self.process.is_borrowed()
    }

    fn hear(
        &self,
        shared: &Shared,
        isolate: &IsolateHandle,
        task: &AcceptedTask,
        tag: u8,
        message: &[u8],
    ) -> Result<(), Violation> {
        match tag {
            up::DIED => self.hear_death(isolate, message)?,
            up::CACHED => task.mark_reused(),
            up::OUTPUT_DROPPED if shared.config.output.is_none() => {}
            up::OUTPUT_DROPPED => {
                let (bytes, _) = split::<u64>(message)?;
                let dropped = &mut shared.lock().pending.output_dropped;
                *dropped = dropped.saturating_add(bytes);
            }
            _ => return Err(Violation::unexpected(tag)),
        }
        Ok(())
    }

    fn explain_cancel(&self, isolate: &IsolateHandle) -> Option<Failure> {
        self.process.explain_cancel(isolate)
    }

    fn noun(&self) -> &'static str {
        "relay"
    }

    fn output_tail(&self, isolate: &IsolateHandle) -> Option<String> {
        self.last_output.get().cloned().or_else(|| isolate.fate.output_tail())
    }

    /// A relay that cannot reach its cluster says so in its last line.
    fn outage(&self, isolate: &IsolateHandle) -> Option<String> {
        if isolate.fate.exit.get() != Some(&Exit::Status(UNREACHABLE)) {
            return None;
        }
        Some(isolate.fate.output_tail()?.lines().last().unwrap_or_default().into())
    }
}
