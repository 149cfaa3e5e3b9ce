//! The seam for a stage before the scheduler. It holds tasks, ends those that it can, and watches the rest.

use super::isolate::IsolateHandle;
use super::locked::State;
use super::shared::Shared;
use crate::client::model::{AcceptedTask, Code, Refusal, Status};
use crate::{ResultData, Stage};
use isojit_protocol::Violation;
use std::sync::Arc;

pub trait FrontStage: Send + Sync {
    /// Ends a held task, releases it, or goes on holding it. This is a pending callback.
    fn examine(&self, shared: &Shared, id: u64);

    /// A task that it may hold has a new priority.
    fn follow_priority(&self, state: &mut State, status: &Status);

    /// Called before an isolate that the client has started gets a task. It gives any objection to that.
    fn meet(&self, isolate: &IsolateHandle) -> Option<String>;

    /// For an attempt at a task that it has released.
    fn witness(&self, isolate: &Arc<IsolateHandle>, is_first: bool) -> Box<dyn Witness>;

    /// One of its tasks has had its last event.
    fn task_ended(&self, shared: &Shared, status: &Status);

    /// The client is closing. Warnings are still heard.
    fn close(&self);
}

/// What is told of one attempt.
pub trait Witness: Send {
    /// The runtime has answered.
    fn query(&self, kind: u32, question: &[u8], answer: Result<&[u8], &Refusal>);
    /// The compiler has used something of the library's, such as a profile.
    fn service(&self);
    /// Takes a `READ` message.
    fn read(&self, message: &[u8]) -> Result<(), Violation>;
    fn stage(&self, stage: Stage, nodes: Option<u64>);
    fn code(&self, code: &Code, nodes: Option<u64>, data: Option<ResultData>);
    fn permanent_bailout(&self, reason: &str);
    fn end(&self, shared: &Shared, task: &AcceptedTask);
}
