//! Whether a client can work with the isolate that has answered.

use crate::handshake::{FEATURE_CONFINED, FEATURE_LISTED_PATHS, FEATURE_RELAY, Hello, agree};
use crate::mib;
use isojit_dump::Escaped;
use serde::{Deserialize, Serialize};

/// What an isolate that serves has said of itself.
#[derive(Clone, Serialize, Deserialize)]
pub struct Introduction {
    /// The compiler's build.
    pub identity: String,
    /// Its `FEATURE_` bits.
    pub features: u64,
    /// What it lacks of the sandbox.
    pub shortfall: Option<String>,
    /// The memory that it held when it came up, which whoever started it has measured.
    pub held: Option<u64>,
}

impl Introduction {
    /// Reads an isolate's hello. The error is why its start fails.
    pub fn decode(packet: &[u8]) -> Result<Self, String> {
        let hello = Hello::decode(packet).map_err(|violation| violation.to_string())?;
        agree(&Hello::ours("", None), &hello)?;
        let shortfall = shortfall(&hello);
        let Hello { identity, features, refusal, .. } = hello;
        refusal.map_or(Ok(Self { identity, features, shortfall, held: None }), Err)
    }

    /// Whether all that the sandbox forbids is refused.
    pub fn is_confined(&self) -> bool {
        self.features & FEATURE_CONFINED != 0
    }

    /// Whether its compiler is on another machine, which also holds that to limits.
    pub fn is_relay(&self) -> bool {
        self.features & FEATURE_RELAY != 0
    }

    /// A warning, if even a fresh isolate is over this threshold for recycling.
    pub fn recycling_warning(&self, threshold: u64) -> Option<String> {
        let held = mib(self
            .held
            .filter(|&held| threshold != 0 && held > threshold && !self.is_relay())?);
        Some(format!(
            "a fresh isolate holds {held} MiB and is recycled above {} MiB, so each \
             will run only one task: raise the memory limit, or the threshold for recycling",
            mib(threshold)
        ))
    }

    /// The error is why a client cannot use it. If `identity` is not yet known, this isolate sets it.
    pub fn check(&self, identity: &mut Option<String>, needs_sandbox: bool) -> Result<(), String> {
        if let Some(shortfall) = self.shortfall.as_ref().filter(|_| needs_sandbox) {
            return Err(format!("the sandbox is required, and {shortfall}"));
        }
        let (own, expected) =
            (&self.identity, identity.get_or_insert_with(|| self.identity.clone()));
        if own != expected {
            return Err(format!("its identity is {own:?}, and the client expects {expected:?}"));
        }
        Ok(())
    }
}

fn shortfall(hello: &Hello) -> Option<String> {
    let why = if hello.remark.is_empty() {
        "its isojit is too old to know of the sandbox"
    } else {
        &hello.remark
    };
    let lacks = |feature| hello.features & feature == 0;
    if lacks(FEATURE_CONFINED) {
        Some(format!("the isolate is not confined: {}", Escaped(why)))
    } else {
        lacks(FEATURE_LISTED_PATHS)
            .then(|| format!("the isolate cannot read all listed paths: {}", Escaped(why)))
    }
}
