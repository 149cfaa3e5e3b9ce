//! One isolate, as the client's threads share it.

use super::shared::Shared;
use crate::{Failure, FailureKind};
use isojit_channel::process::{Exit, Output};
use isojit_channel::{Control, Socket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

pub(super) struct Link {
    pub control: Arc<Control>,
    pub socket: Socket,
    pub pid: u32,
    pub output: Option<Output>,
    pub identity: OnceLock<String>,
    retired: AtomicBool,
    /// Why the client ends it. The supervisor kills an isolate that has one.
    verdict: OnceLock<Failure>,
    pub exit: OnceLock<Exit>,
}

impl Link {
    pub fn new(control: Arc<Control>, socket: Socket, pid: u32, output: Option<Output>) -> Self {
        Self {
            control,
            socket,
            pid,
            output,
            identity: OnceLock::new(),
            retired: false.into(),
            verdict: OnceLock::new(),
            exit: OnceLock::new(),
        }
    }

    /// Asks it to exit. The caller must wake the supervisor.
    pub fn retire(&self) {
        // Relaxed: it guards no data, and the wake-up orders it.
        self.retired.store(true, Ordering::Relaxed);
        self.control.stop();
    }

    pub fn is_retired(&self) -> bool {
        // Relaxed: as in `retire`.
        self.retired.load(Ordering::Relaxed)
    }

    /// Has it killed, and its task fail in this way. The caller must wake the supervisor.
    pub fn condemn(&self, verdict: Failure) {
        let _ = self.verdict.set(verdict);
    }

    #[inline]
    pub fn is_condemned(&self) -> bool {
        self.verdict.get().is_some()
    }

    pub fn takes_work(&self) -> bool {
        !(self.is_retired() || self.is_condemned() || self.control.is_closed())
    }

    /// The failure of the task that it ran when it died.
    pub fn cause_of_death(&self) -> Failure {
        let mut failure = self.verdict.get().cloned().unwrap_or_else(|| {
            Failure::new(FailureKind::Crashed, format!("the isolate {}", self.ending()))
        });
        let phase = self.control.note();
        if !phase.is_empty() {
            failure.reason += &format!(" in phase {phase}");
        }
        failure
    }

    pub fn ending(&self) -> String {
        self.exit.get().map_or("ended".into(), Exit::to_string)
    }

    /// Reads what the isolate has printed. It is false once there can be no more.
    pub fn drain_output(&self, shared: &Shared) -> bool {
        let pass_on = |bytes: &[u8]| {
            if shared.config.output.is_some() {
                shared.change(|state| state.scheduler.notes.push_output(bytes));
            }
        };
        self.output.as_ref().is_some_and(|output| output.drain(pass_on))
    }

    pub fn output_tail(&self) -> Option<String> {
        self.output.as_ref().map(Output::tail)
    }
}
