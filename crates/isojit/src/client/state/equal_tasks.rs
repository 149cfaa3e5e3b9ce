//! Of the tasks with one key in the cache, one is compiled while the others are held.

use super::locked::{EqualTasks, State};
use crate::client::model::Status;
use crate::client::schedule::PendingCallback;
use isojit_cache::Digest;

impl State {
    /// Has a held task wait for an equal one, if there is one, and says so.
    pub fn wait_for_equal(&mut self, key: &Digest, status: &Status) -> bool {
        let Some(equal) = self.equal_tasks.get_mut(key) else { return false };
        equal.others.push(status.id);
        self.share_priority(status);
        true
    }

    /// The task for which a held one waits must be no less urgent than that.
    pub fn share_priority(&mut self, status: &Status) {
        let caching =
            self.scheduler.held.get(&status.id).and_then(|it| it.payload.task.caching.as_ref());
        if let Some(EqualTasks { first, .. }) = caching.and_then(|it| self.equal_tasks.get(&it.key))
            && first.priority() < status.priority()
        {
            self.scheduler.set_priority(first, status.priority());
        }
    }

    /// Passes a held task on to the isolates. With a key, equal tasks wait for it.
    pub fn release(&mut self, id: u64, key: Option<Digest>) {
        let Some(task) = self.scheduler.held.remove(&id) else { return };
        if let Some(key) = key {
            self.equal_tasks
                .insert(key, EqualTasks { first: task.status.clone(), others: Vec::new() });
        }
        self.enqueue(task);
    }

    /// A task has ended, and its entry is in the cache if it is to have one.
    pub fn end_equal_tasks(&mut self, key: &Digest, status: &Status) {
        if self.equal_tasks.get(key).is_some_and(|equal| equal.first.id == status.id) {
            let others = self.equal_tasks.remove(key).expect("just seen").others;
            // After any other ending they would only fail one by one, or differ in their answers.
            let may_wait = status.is_cancelled();
            others
                .into_iter()
                .for_each(|id| self.pending.push(PendingCallback::Lookup { id, may_wait }));
        }
    }
}
