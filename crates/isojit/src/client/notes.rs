//! Callbacks that are due, but belong to no running attempt. Whoever finds the need leaves a note,
//! and dispatch runs the host's code.

use super::compilation::Run;
use super::lane::Waiting;
use super::shared::Shared;
use super::work::Work;
use super::{Compilation, DequeueReason, Event, LogLevel};
use crate::{Error, Failure, FailureKind};
use std::collections::VecDeque;
use std::sync::Weak;

const OUTPUT_BACKLOG: usize = 4 << 20;
/// Notes delivered at a go, so that a flood of them does not starve the lane.
const BATCH: usize = 256;

pub(super) enum Note {
    /// Weak, since the task may well end before the note is read.
    Queued(Weak<Work>),
    Dequeued {
        waiting: Waiting,
        reason: DequeueReason,
        error: Error,
        time: u64,
    },
    Log(LogLevel, String),
    Output(Vec<u8>),
}

#[derive(Default)]
pub(super) struct Notes {
    list: VecDeque<Note>,
    /// One dispatcher reads at a time, which keeps output and messages in order.
    being_read: bool,
    /// A note is worth waking a dispatcher for.
    pub urgent: bool,
    output_bytes: usize,
    pub output_dropped: u64,
}

impl Notes {
    pub fn push(&mut self, note: Note) {
        self.urgent |= !matches!(note, Note::Queued(_));
        self.list.push_back(note);
    }

    pub fn push_output(&mut self, bytes: &[u8]) {
        if self.output_bytes + bytes.len() > OUTPUT_BACKLOG {
            self.output_dropped += bytes.len() as u64;
            return;
        }
        self.output_bytes += bytes.len();
        match self.list.back_mut() {
            Some(Note::Output(earlier)) => earlier.extend_from_slice(bytes),
            _ => self.push(Note::Output(bytes.to_vec())),
        }
    }

    pub fn are_due(&self) -> bool {
        !self.list.is_empty() && !self.being_read
    }
}

/// Delivers some notes, unless another dispatcher is at it.
pub(super) fn deliver(shared: &Shared) {
    let batch: Vec<Note> = {
        let notes = &mut shared.lock().scheduler.notes;
        if !notes.are_due() {
            return;
        }
        notes.being_read = true;
        notes.list.drain(..notes.list.len().min(BATCH)).collect()
    };
    let config = &shared.config;
    let (mut ended, mut printed) = (0, 0);
    for note in batch {
        match note {
            Note::Queued(work) => {
                config.guard("a finaliser", || work.upgrade().map(|work| work.announce(config)));
            }
            Note::Dequeued { waiting, reason, error, time } => {
                dequeued(shared, waiting, reason, error, time);
                ended += 1;
            }
            Note::Log(level, message) => config.log(level, &message),
            Note::Output(bytes) => {
                printed += bytes.len();
                config.guard("the output callback", || {
                    config.output.as_ref().map(|sink| sink(&bytes))
                });
            }
        }
    }
    shared.change(|state| {
        state.unresolved -= ended;
        state.scheduler.notes.output_bytes -= printed;
        state.scheduler.notes.being_read = false;
    });
}

fn dequeued(
    shared: &Shared,
    Waiting { work, retry }: Waiting,
    reason: DequeueReason,
    error: Error,
    time: u64,
) {
    let config = &shared.config;
    work.announce(config);
    let run =
        if retry.is_some() { Run::unrecorded(2, time) } else { Run::unrecorded(1, work.queued_at) };
    let compilation = Compilation { config, work: &work, run: &run, place: None, time };
    let Some(retry) = retry else {
        compilation.deliver(&Event::Dequeued { reason }, None);
        return work.conclude(Err(error), config);
    };
    // The retry was announced, so it happens, if only to fail.
    let failure = match reason {
        DequeueReason::Unavailable => Failure::new(FailureKind::Crashed, error.to_string()),
        _ => Failure::cancelled(),
    };
    compilation.deliver(&Event::Retry {}, None);
    compilation.deliver(
        &Event::Failure { failure: &failure, will_retry: false, trace: None, expansion: None },
        None,
    );
    work.conclude(retry.close(shared, Err(failure)).map_err(Error::failed), config);
}
