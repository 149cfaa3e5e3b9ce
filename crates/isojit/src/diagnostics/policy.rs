//! What to do about a failure that nobody expected.

use super::Bundle;
use crate::{Failure, FailureKind};
use isojit_dump::Escaped;
use isojit_protocol::named_enum;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

named_enum! {
    /// What a client does about a failure that is not a bailout.
    FailureAction {
        /// Nothing.
        Silent = 1, "silent";
        /// It logs one message.
        Print = 2, "print";
        /// It writes a bundle and, unless a limit was hit, tries once more with every dump on. While
        /// dumps are already on, it only logs.
        Diagnose = 3, "diagnose";
    }
}

pub(crate) struct FailurePolicy {
    pub action: FailureAction,
    pub directory: PathBuf,
    pub problem_limit: u64,
    pub bundle_limit: u64,
}

/// What a client has seen so far, by which its policy steps down.
#[derive(Default)]
pub(crate) struct FailureCounts {
    compilations: AtomicU64,
    problems: AtomicU64,
    called_systemic: AtomicBool,
}

impl Default for FailurePolicy {
    fn default() -> Self {
        Self {
            action: FailureAction::Print,
            directory: "isojit-diagnostics".into(),
            problem_limit: 8,
            bundle_limit: 256 << 20,
        }
    }
}

/// What to do about one failure.
#[derive(Default)]
pub(crate) struct Response {
    pub bundle: Option<Bundle>,
    pub retry: bool,
    pub messages: Vec<String>,
}

impl FailurePolicy {
    /// Counts a first attempt that has ended. It gives a warning, once, if too many have failed.
    pub fn count_compilation(&self, counts: &FailureCounts) -> Option<String> {
        // Relaxed, in all of this function: statistics.
        let compilations = counts.compilations.fetch_add(1, Ordering::Relaxed) + 1;
        let problems = counts.problems.load(Ordering::Relaxed);
        let systemic = compilations > 25
            && problems * 100 > compilations
            && self.action != FailureAction::Silent;
        (systemic && !counts.called_systemic.swap(true, Ordering::Relaxed)).then(|| {
            format!(
                "{problems} of {compilations} compilations have failed: the failure is systemic"
            )
        })
    }

    /// The action that is left after `problems`: each lasts for the limit.
    fn action_after(&self, problems: u64) -> FailureAction {
        let steps = problems.checked_div(self.problem_limit).unwrap_or(2).min(2) as u32;
        FailureAction::from_number((self.action as u32).saturating_sub(steps))
            .unwrap_or(FailureAction::Silent)
    }

    pub fn respond(
        &self,
        counts: &FailureCounts,
        id: u64,
        name: &str,
        failure: &Failure,
        user_dumps: bool,
    ) -> Response {
        let mut response = Response::default();
        if failure.kind.is_bailout() {
            return response;
        }
        // Relaxed: only the count matters.
        let earlier = counts.problems.fetch_add(1, Ordering::Relaxed);
        let action = self.action_after(earlier);
        if earlier > 0 && action != self.action_after(earlier - 1) {
            response.messages.push(format!(
                "after {earlier} problems, the failure action steps down to {action}"
            ));
        }
        let what = format!(
            "{} (id {id}) failed: {}",
            Escaped(&name[..name.floor_char_boundary(200)]),
            Escaped(&failure.to_string())
        );
        response.messages.push(match action {
            FailureAction::Silent => return response,
            FailureAction::Print if self.action == FailureAction::Print => {
                format!("{what}; to capture dumps, set the failure action to diagnose")
            }
            FailureAction::Print => what,
            FailureAction::Diagnose if user_dumps => {
                format!("{what}; it is not retried, as dumps are already on")
            }
            FailureAction::Diagnose => {
                match Bundle::create(&self.directory, id, name, self.bundle_limit) {
                    Err(error) => {
                        format!("{what}; no bundle can be made in {:?}: {error}", self.directory)
                    }
                    Ok(bundle) => {
                        // A retry would hit the same limit.
                        response.retry = !matches!(
                            failure.kind,
                            FailureKind::TimedOut | FailureKind::OutOfMemory
                        );
                        format!("{what}; see {:?}", response.bundle.insert(bundle).path)
                    }
                }
            }
        });
        response
    }
}
