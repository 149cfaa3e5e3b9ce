//! Tasks that run after others. Such a task is held until its inputs are there, and is then like any other.

use crate::client::cache::CacheStage;
use crate::client::model::{Code, Input, Outcome, Status, Task};
use crate::client::state::{Shared, State};
use crate::{Error, ErrorKind, Failure, has_room_for, lock};
use isojit_process::Verdict;
use isojit_protocol::inputs::{added_bytes, join};
use std::sync::{Arc, Mutex, Weak};

/// It is an error if a name and request of `size` bytes cannot cross.
pub(super) fn check_size(size: usize, what: &str, shared: &Shared) -> Result<(), Error> {
    let limit = shared.config.spec.message_limit;
    if size <= limit {
        return Ok(());
    }
    let message = format!("{what} of {size} bytes are over the message limit of {limit}");
    Err(Error::new(ErrorKind::TooLarge, message))
}

/// What a held task's request is made of. It has nothing of the host's, so any thread may drop it.
pub(super) struct Gathering {
    /// With only what a key covers.
    bare: Task,
    inputs: Vec<Input>,
    /// Set if the task may be in it.
    cache: Option<Arc<CacheStage>>,
}

struct Waiting {
    shared: Weak<Shared>,
    id: u64,
    /// With the number of steps to its release. It is `None` once an input has failed.
    gathering: Mutex<Option<(Gathering, usize)>>,
}

impl Gathering {
    /// Takes the request and the inputs out of a task.
    pub fn take_from(task: &mut Task, cache: Option<Arc<CacheStage>>) -> Self {
        let mut bare = Task::new(&task.name, std::mem::take(&mut task.request));
        bare.tier = task.tier;
        bare.cache_use = task.cache_use;
        bare.cache_salt = task.cache_salt.clone();
        Self { bare, inputs: std::mem::take(&mut task.inputs), cache }
    }

    /// The tasks whose code it needs.
    pub fn needs(&self) -> Vec<Arc<Status>> {
        self.inputs.iter().filter_map(Input::status).cloned().collect()
    }

    /// Releases the held task with this id once they have all succeeded, which may be now.
    pub fn await_inputs(self, shared: &Arc<Shared>, id: u64) {
        let needs = self.needs();
        let gathering = Mutex::new(Some((self, needs.len() + 1)));
        let waiting = Arc::new(Waiting { shared: Arc::downgrade(shared), id, gathering });
        for status in needs {
            let waiting = waiting.clone();
            status.on_resolved(move |outcome: Outcome| waiting.step(outcome.err()));
        }
        waiting.step(None);
    }

    fn join_inputs(&mut self, shared: &Shared) -> Result<(), Error> {
        let code_of = |input: &Input| input.status()?.outcome()?.ok();
        let codes: Vec<Option<Code>> = self.inputs.iter().map(code_of).collect();
        let mut inputs = Vec::<&[u8]>::new();
        for (input, code) in self.inputs.iter().zip(&codes) {
            inputs.push(match input {
                Input::Bytes(bytes) => bytes,
                Input::CodeOf { .. } => code.as_ref().expect("it has succeeded"),
            });
        }
        let Task { name, request, .. } = &mut self.bare;
        let added = added_bytes(&inputs);
        check_size(name.len() + request.len() + added, "a name, request and inputs", shared)?;
        if !has_room_for(request.len() + added) || request.try_reserve_exact(added).is_err() {
            return Err(Error::failed(Failure::of(Verdict::no_memory_for("a task's inputs"))));
        }
        join(request, &inputs);
        Ok(())
    }

    fn release(mut self, shared: &Shared, id: u64) -> Result<(), Error> {
        // A cancel or a shutdown may have taken it.
        if !shared.lock().scheduler.held.contains_key(&id) {
            return Ok(());
        }
        self.join_inputs(shared)?;
        let keyed = self.cache.map(|cache| (cache.key(&self.bare), cache));
        shared.change(|state| {
            let Some(queued) = state.scheduler.held.remove(&id) else { return };
            queued.status.set_needs(Vec::new());
            queued.payload.task.info.request.set_bytes(self.bare.request);
            match keyed {
                Some((key, cache)) => cache.hold(state, queued, key),
                None => state.enqueue(queued),
            }
        });
        Ok(())
    }
}

impl Waiting {
    fn step(&self, failure: Option<Error>) {
        let is_due = |(_, steps): &mut (Gathering, usize)| {
            *steps -= 1;
            *steps == 0 || failure.is_some()
        };
        let due = lock(&self.gathering).take_if(is_due);
        let (Some((gathering, _)), Some(shared)) = (due, self.shared.upgrade()) else { return };
        if let Some(error) = failure.or_else(|| gathering.release(&shared, self.id).err()) {
            shared.change(|state| state.scheduler.fail_held(self.id, error));
        }
    }
}

/// Makes what a task needs, directly or not, at least as urgent as that task.
pub(super) fn share_priority(shared: &Shared, state: &mut State, status: &Status) {
    let priority = status.priority();
    let mut left = status.needs();
    while let Some(needed) = left.pop() {
        if needed.priority() < priority && state.scheduler.set_priority(&needed, priority) {
            if let Some(stage) = shared.front_stage.get() {
                stage.follow_priority(state, &needed);
            }
            left.extend(needed.needs());
        }
    }
}
