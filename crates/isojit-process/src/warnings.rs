//! What is worth a warning about an isolate that has come up.

use crate::spec::IsolateSpec;
use isojit_protocol::introduction::Introduction;
use isojit_protocol::{Sandbox, mib};

/// Keeps a run of isolates from each earning the same warnings.
#[derive(Default)]
pub struct StartWarnings {
    has_seen_one: bool,
    /// What the latest isolate lacked of the sandbox. A warning is due whenever that changes.
    shortfall: Option<String>,
}

impl StartWarnings {
    /// Those that are due for the next isolate.
    pub fn about(&mut self, introduction: &Introduction, spec: &IsolateSpec) -> Vec<String> {
        let mut warnings = Vec::new();
        let is_first = !std::mem::replace(&mut self.has_seen_one, true);
        if let (Some(held), Some(threshold)) = (introduction.held, spec.recycles_above())
            && is_first
            && held > threshold
            && !introduction.is_relay()
        {
            warnings.push(format!(
                "a fresh isolate holds {} MiB and is recycled above {} MiB, so each \
                 will run only one task: raise the memory limit, or the threshold for recycling",
                mib(held),
                mib(threshold)
            ));
        }
        let shortfall = introduction.shortfall();
        if spec.sandbox != Sandbox::Off && shortfall != self.shortfall {
            warnings.extend(shortfall.clone());
            self.shortfall = shortfall;
        }
        warnings
    }
}
