//! Whether the client can work with the isolate that has answered.

use crate::Sandbox;
use crate::client::model::Config;
use isojit_dump::Escaped;
use isojit_protocol::handshake::{FEATURE_CONFINED, FEATURE_LISTED_PATHS, Hello, agree};

pub struct Accepted {
    pub identity: String,
    pub is_confined: bool,
    /// What it lacks of a sandbox that is only best effort.
    pub shortfall: Option<String>,
}

/// The error is why its start fails. If `identity` is not yet known, this isolate sets it.
pub fn check_hello(
    packet: &[u8],
    identity: &mut Option<String>,
    config: &Config,
) -> Result<Accepted, String> {
    let mut hello = Hello::decode(packet).map_err(|violation| violation.to_string())?;
    agree(&Hello::ours("", None), &hello)?;
    if let Some(reason) = hello.refusal.take() {
        return Err(reason);
    }
    let shortfall = shortfall(&hello).filter(|_| config.sandbox != Sandbox::Off);
    if let Some(shortfall) = shortfall.as_ref().filter(|_| config.sandbox == Sandbox::Required) {
        return Err(format!("the sandbox is required, and {shortfall}"));
    }
    let expected = identity.get_or_insert_with(|| hello.identity.clone());
    if *expected != hello.identity {
        return Err(format!(
            "its identity is {:?}, and the client expects {expected:?}",
            hello.identity
        ));
    }
    Ok(Accepted {
        is_confined: hello.features & FEATURE_CONFINED != 0,
        identity: hello.identity,
        shortfall,
    })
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
