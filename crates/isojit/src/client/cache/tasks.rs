//! The tasks that the cache knows. Of those with one key, one is compiled while the others are held.

use crate::client::model::Status;
use crate::client::schedule::PendingCallback;
use crate::client::state::State;
use isojit_cache::{Digest, Kept};
use std::collections::HashMap;
use std::sync::Arc;

/// A task that was looked up in vain.
pub struct Miss {
    /// Where its entry is to go.
    pub slot: u8,
    /// In check mode, what a hit would have given.
    pub expected: Option<Box<Kept>>,
}

pub struct Known {
    pub key: Digest,
    /// It may wait for an equal task.
    pub may_wait: bool,
    pub miss: Option<Miss>,
}

struct EqualTasks {
    /// The one that has gone to the isolates.
    first: Arc<Status>,
    /// Those that wait for it. Some may have been cancelled since.
    others: Vec<u64>,
}

/// Its lock is taken under the client's, or alone.
#[derive(Default)]
pub struct Tasks {
    /// By their ids, from their submission to their end.
    pub known: HashMap<u64, Known>,
    equal: HashMap<Digest, EqualTasks>,
}

impl Tasks {
    /// Has a held task wait for an equal one, if there is one, and says so.
    pub fn wait_for_equal(&mut self, state: &mut State, status: &Status) -> bool {
        let known = self.known.get(&status.id).filter(|known| known.may_wait);
        let Some(equal) = known.and_then(|known| self.equal.get_mut(&known.key)) else {
            return false;
        };
        equal.others.push(status.id);
        self.share_priority(state, status);
        true
    }

    /// The task for which a held one waits must be no less urgent than that.
    pub fn share_priority(&self, state: &mut State, status: &Status) {
        if state.scheduler.held.contains_key(&status.id)
            && let Some(known) = self.known.get(&status.id)
            && let Some(EqualTasks { first, .. }) = self.equal.get(&known.key)
            && first.priority() < status.priority()
        {
            state.scheduler.set_priority(first, status.priority());
        }
    }

    /// Passes a held task on to the isolates.
    pub fn release(&mut self, state: &mut State, id: u64, miss: Miss) {
        let Some(task) = state.scheduler.held.remove(&id) else { return };
        let known = self.known.get_mut(&id).expect("it was held");
        known.miss = Some(miss);
        if known.may_wait {
            self.equal
                .insert(known.key, EqualTasks { first: task.status.clone(), others: Vec::new() });
        }
        state.enqueue(task);
    }

    /// Forgets a task, whose entry is in the cache if it is to have one. It gives those that waited for it.
    pub fn end(&mut self, status: &Status) -> Vec<PendingCallback> {
        let Some(Known { key, .. }) = self.known.remove(&status.id) else { return Vec::new() };
        if self.equal.get(&key).is_none_or(|equal| equal.first.id != status.id) {
            return Vec::new();
        }
        let others = self.equal.remove(&key).expect("just seen").others;
        for id in &others {
            if let Some(other) = self.known.get_mut(id) {
                // After any other ending they would only fail one by one, or differ in their answers.
                other.may_wait = status.is_cancelled();
            }
        }
        others.into_iter().map(PendingCallback::Examine).collect()
    }
}
