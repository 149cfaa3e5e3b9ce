//! One task on a worker: from the cache, or else from the first isolate that takes it. This blocks, so it has a
//! thread for as long as it takes.

use super::cache::Lookup;
use super::compiler::Compiler;
use super::ends::{declined, failed_start};
use super::forward::Forwarded;
use super::isolate::Stop;
use super::passing::Passing;
use super::task::{Ran, Task};
use isojit_process::Purpose;
use isojit_server::messages::End;
use std::sync::Arc;

/// Isolates in a row that may die or leave before they take the task.
const MOST_ISOLATES: usize = 8;

/// After an error, no compiler has had the task.
pub fn run(
    compiler: &mut Compiler,
    task: &Task,
    to: &Forwarded,
    stop: &Arc<Stop>,
) -> Result<Ran, End> {
    let cache = compiler.cache.clone();
    let get_ready = || compiler.await_isolate(Purpose::Work(None), stop);
    let place = match cache.map(|cache| cache.look_up(task, to, get_ready)).transpose()? {
        Some(Lookup::Hit(ran)) => return Ok(ran),
        Some(Lookup::Miss(place)) => Some(place),
        Some(Lookup::Skipped) | None => None,
    };
    // A retry needs a fresh isolate.
    if task.offer.attempt > 1 && compiler.connected.as_ref().is_some_and(|it| it.has_worked) {
        compiler.end_isolate();
    }
    for _ in 0..MOST_ISOLATES {
        if stop.is_cancelled() {
            return Err(declined("the task was cancelled"));
        }
        compiler.await_isolate(Purpose::Work(None), stop)?;
        if let Some(outcome) = Passing::offer(compiler, task, place, to, stop).follow() {
            return Ok(Ran { outcome, is_cached: false });
        }
    }
    let last = compiler.dismiss().expect("it has been offered the task");
    let cause = last.fate.cause_of_death("isolate").reason;
    Err(failed_start(format!("isolates keep dying before they take a task: {cause}")))
}
