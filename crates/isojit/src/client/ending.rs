//! How an attempt ends, and what follows from that.

use super::compilation::Place;
use super::evidence::{Retry, note_trace, open_case};
use super::lane::Waiting;
use super::shared::Shared;
use super::work::Work;
use super::{Code, Compilation, Event, RemoteTrace};
use crate::diagnostics::Plan;
use crate::{Error, ExpansionTree, Failure, FailureKind, TreeStyle};
use std::sync::Arc;

pub(super) enum Ending {
    Code(Code),
    Failed(Failure),
    Retry(Box<Retry>),
}

/// Where an attempt ran, and what it inlined.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub shared: &'a Shared,
    pub place: &'a Place,
    pub expansion: Option<&'a ExpansionTree>,
}

/// Tells listeners of a failure that the compiler or its death caused.
pub(super) fn fail(
    scene: Scene<'_>,
    compilation: Compilation<'_>,
    retry: Option<&mut Retry>,
    failure: Failure,
    trace: Option<RemoteTrace<'_>>,
) -> Ending {
    let (config, status) = (compilation.config, compilation.work.status());
    let Plan { bundle, retry: will_retry, messages } =
        match retry.is_none() && !status.is_cancelled() {
            true => config.policy.plan(
                status.id,
                compilation.name(),
                &failure,
                !config.dumps.sinks.is_empty(),
            ),
            false => Plan::default(),
        };
    // A task that is to be retried stays open to a cancel. Otherwise a cancel that was accepted
    // decides the outcome, whatever the compiler went on to do.
    let (failure, trace) =
        match will_retry || status.settle() || failure.kind == FailureKind::Cancelled {
            true => (failure, trace),
            false => (Failure::cancelled(), None),
        };
    compilation.deliver(
        &Event::Failure { failure: &failure, will_retry, trace, expansion: scene.expansion },
        None,
    );
    config.warn(messages);
    if let Some(retry) = retry.filter(|_| failure.kind == FailureKind::Error) {
        note_trace(&mut retry.bundle, trace);
    }
    let Some(mut bundle) = bundle else { return Ending::Failed(failure) };
    open_case(&mut bundle, compilation, &scene.place.link, &failure, trace);
    if !will_retry {
        config.warn(bundle.finish("There is no retry, as it would hit the same limit."));
        return Ending::Failed(failure);
    }
    bundle.note("Retrying in a fresh isolate, with dumps on.");
    scene.shared.change(|state| {
        scene.place.link.retire();
        state.scheduler.withdraw_all(scene.place.lane);
    });
    scene.shared.supervisor.ring();
    Ending::Retry(Box::new(Retry { lane: scene.place.lane, first: failure, bundle }))
}

/// Frees the lane, and then resolves the task or queues its retry.
pub(super) fn conclude(
    scene: Scene<'_>,
    work: Arc<Work>,
    retried: Option<Box<Retry>>,
    ending: Ending,
) {
    let (shared, config) = (scene.shared, &scene.shared.config);
    if retried.is_none() {
        config.warn(config.policy.count_compilation());
    }
    let outcome = match ending {
        Ending::Code(code) => Ok(code),
        Ending::Failed(failure) => Err(failure),
        Ending::Retry(retry) => {
            return shared.change(|state| {
                if state.forcing {
                    work.status().cancel();
                }
                state.scheduler.end(scene.place.lane);
                state.scheduler.enqueue(Waiting { work, retry: Some(retry) });
                state.scheduler.refill(config);
            });
        }
    };
    let outcome = match retried {
        None => outcome,
        Some(mut retry) => {
            if let Some(tree) = scene.expansion.filter(|tree| !tree.expansions().is_empty()) {
                retry.bundle.write(
                    "expansion.txt",
                    tree.print(&work.name, TreeStyle::default().sources(true)).as_bytes(),
                );
            }
            scene.place.link.drain_output(shared);
            if let Some(output) = scene.place.link.output_tail().filter(|output| !output.is_empty())
            {
                retry.bundle.note(&format!("The isolate printed:\n{output}"));
            }
            retry.close(shared, outcome)
        }
    };
    shared.change(|state| {
        state.scheduler.end(scene.place.lane);
        state.scheduler.refill(config);
        state.unresolved -= 1;
    });
    work.conclude(outcome.map_err(Error::failed), config);
}

impl Retry {
    /// Finishes the bundle. If the retry failed, the task's outcome is the first cause.
    pub fn close(self, shared: &Shared, outcome: Result<Code, Failure>) -> Result<Code, Failure> {
        let ending = outcome.as_ref().map_or_else(
            |failure| format!("The retry failed: {failure}"),
            |_| "The retry succeeded.".into(),
        );
        shared.config.warn(self.bundle.finish(&ending));
        outcome.map_err(
            |failure| if failure.kind == FailureKind::Cancelled { failure } else { self.first },
        )
    }
}
