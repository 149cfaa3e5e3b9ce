//! Watching an attempt, so as to keep what it comes to.

use super::store::Store;
use super::tasks::{Known, Miss};
use crate::client::dispatch::log;
use crate::client::model::{AcceptedTask, Code, LogLevel, Refusal};
use crate::client::state::{Shared, Witness};
use crate::{ResultData, Stage, lock};
use isojit_cache::{Digest, Draft, Inputs, Place, hash_answer};
use isojit_dump::Escaped;
use isojit_protocol::Violation;
use std::cell::RefCell;
use std::sync::{Arc, Mutex};

pub fn hash_of(answer: Result<&[u8], &Refusal>) -> Digest {
    hash_answer(answer.map_err(|refusal| (&*refusal.reason, refusal.permanent)))
}

pub struct Keeper {
    store: Arc<Store>,
    /// Its isolate's, to which even an attempt that is not kept adds.
    inputs: Arc<Mutex<Inputs>>,
    draft: RefCell<Draft>,
    /// A retry is not kept.
    is_first: bool,
}

impl Keeper {
    pub fn new(store: Arc<Store>, inputs: Arc<Mutex<Inputs>>, is_first: bool) -> Self {
        Self { store, inputs, draft: RefCell::default(), is_first }
    }
}

impl Witness for Keeper {
    fn query(&self, kind: u32, question: &[u8], answer: Result<&[u8], &Refusal>) {
        self.draft.borrow_mut().add_query(kind, question, hash_of(answer));
    }

    fn service(&self) {
        self.draft.borrow_mut().rule_out();
    }

    fn read(&self, message: &[u8]) -> Result<(), Violation> {
        lock(&self.inputs).hear(message, Some(&self.store.keys)).map(drop)
    }

    fn stage(&self, stage: Stage, nodes: Option<u64>) {
        self.draft.borrow_mut().add_stage(stage as u32, nodes);
    }

    fn code(&self, code: &Code, nodes: Option<u64>, data: Option<ResultData>) {
        self.draft.borrow_mut().succeed(code.0.clone(), nodes, data.map(|data| data.0));
    }

    fn permanent_bailout(&self, reason: &str) {
        self.draft.borrow_mut().bail_out_for_good(reason);
    }

    /// Compares the draft with what check mode expects, and hands it to the folder.
    fn end(&self, shared: &Shared, task: &AcceptedTask) {
        // A cancelled compiler may have been refused its answers.
        if !self.is_first || task.status().should_stop() {
            return;
        }
        let Store { keys, folder, tasks, differences, .. } = &*self.store;
        let take_miss = |Known { key, miss, .. }: &mut Known| Some((*key, miss.take()?));
        let miss = lock(tasks).known.get_mut(&task.info.id).and_then(take_miss);
        let Some((key, Miss { slot, expected })) = miss else { return };
        let draft = self.draft.take();
        let warnings: Vec<_> =
            task.status().change_summary(|it| it.warnings().map(Into::into).collect());
        if let Some(expected) = expected {
            let Some(difference) = draft.difference_from(&expected, &warnings) else { return };
            differences.add();
            let name = Escaped(task.name());
            let message = format!("compiling {name} again differs from the cache: {difference}");
            log(shared, LogLevel::Error, &message);
        }
        if lock(&task.info.loans).count() == 0 {
            draft.keep(warnings, &lock(&self.inputs), keys, folder, Place { key, slot });
        }
    }
}
