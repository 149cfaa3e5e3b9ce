//! Callbacks that are due, but belong to no running attempt. Whoever finds the need adds one here,
//! and dispatch runs the host's code.

use super::isolate::Queued;
use super::scheduler::Dequeued;
use crate::client::model::{AcceptedTask, LogLevel, Retry, Status};
use std::collections::VecDeque;
use std::sync::{Arc, Weak};

const OUTPUT_BACKLOG: usize = 4 << 20;
/// A host that has at once waited for so many tasks will most likely do so for the next.
const HABIT: u32 = 4;

/// What a client's scheduler carries for a task.
pub struct TaskPayload {
    pub task: Arc<AcceptedTask>,
    /// Set for a second attempt.
    pub retry: Option<Box<Retry>>,
}

pub type QueuedTask = Queued<TaskPayload>;

pub enum PendingCallback {
    /// Weak, since the task may well end before this is delivered.
    Queued(Weak<AcceptedTask>),
    /// The front stage is to decide about the held task with this id.
    Examine(u64),
    /// With its time.
    Dequeued(Dequeued<TaskPayload>, u64),
    /// For a ticket that a thread of the host has resolved.
    Resolved(Arc<Status>),
    Log(LogLevel, String),
    Output(Vec<u8>),
}

#[derive(Default)]
pub struct PendingCallbacks {
    list: VecDeque<PendingCallback>,
    /// One dispatcher delivers at a time, which keeps output and messages in order.
    being_delivered: bool,
    /// One has come that is worth waking a dispatcher for.
    is_urgent: bool,
    /// So many tasks in a row were examined by a thread that waited for them.
    examined_by_waiters: u32,
    /// Tasks that have left the queue, and hold their requests until this is delivered.
    pub dequeued: usize,
    output_bytes: usize,
    pub output_dropped: u64,
}

impl PendingCallbacks {
    pub fn push(&mut self, callback: PendingCallback) {
        self.is_urgent |= !matches!(callback, PendingCallback::Queued(_));
        self.dequeued += usize::from(matches!(callback, PendingCallback::Dequeued(..)));
        self.list.push_back(callback);
    }

    /// Adds a new task's examination. Waking a dispatcher takes about as long as a hit, so that is left out
    /// while the host's threads examine their tasks themselves. It is true if so, and a tick must follow.
    pub fn push_examination(&mut self, task: u64) -> bool {
        let is_left_to_waiter = self.examined_by_waiters >= HABIT && self.list.is_empty();
        self.is_urgent |= !is_left_to_waiter;
        self.list.push_back(PendingCallback::Examine(task));
        is_left_to_waiter
    }

    pub fn push_output(&mut self, bytes: &[u8]) {
        if self.output_bytes + bytes.len() > OUTPUT_BACKLOG {
            self.output_dropped = self.output_dropped.saturating_add(bytes.len() as u64);
            return;
        }
        self.output_bytes += bytes.len();
        match self.list.back_mut() {
            Some(PendingCallback::Output(earlier)) => earlier.extend_from_slice(bytes),
            _ => self.push(PendingCallback::Output(bytes.to_vec())),
        }
    }

    pub fn take_urgency(&mut self) -> bool {
        std::mem::take(&mut self.is_urgent)
    }

    pub fn are_due(&self) -> bool {
        !self.list.is_empty() && !self.being_delivered
    }

    /// The oldest ones, unless another dispatcher is delivering. `end_batch` must follow.
    pub fn take_batch(&mut self, most: usize) -> Option<Vec<PendingCallback>> {
        self.are_due().then(|| {
            self.examined_by_waiters = 0;
            self.being_delivered = true;
            self.list.drain(..self.list.len().min(most)).collect()
        })
    }

    /// Takes a held task's examination as a batch of its own, if that is next.
    pub fn take_examination(&mut self, task: u64) -> Option<Vec<PendingCallback>> {
        let is_next =
            matches!(self.list.front(), Some(&PendingCallback::Examine(id)) if id == task);
        let in_a_row = self.examined_by_waiters.saturating_add(1);
        let batch = is_next.then(|| self.take_batch(1))??;
        self.examined_by_waiters = in_a_row;
        Some(batch)
    }

    /// For one who will not look for the next batch.
    pub fn hand_over(&mut self) {
        self.is_urgent |= !self.list.is_empty();
    }

    pub fn end_batch(&mut self, dequeued: usize, output_bytes: usize) {
        self.dequeued -= dequeued;
        self.output_bytes -= output_bytes;
        self.being_delivered = false;
    }
}
