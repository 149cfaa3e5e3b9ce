//! Entering the sandbox, and telling the client how that went.

use isojit_channel::linux::sandbox::{self, Confinement};
use isojit_protocol::handshake::{FEATURE_CONFINED, FEATURE_LISTED_PATHS, Hello};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The settings' paths, each of which a zero ends.
pub(super) fn decode_paths(bytes: &[u8]) -> Vec<PathBuf> {
    let paths = bytes.split(|&byte| byte == 0).filter(|path| !path.is_empty());
    paths.map(|path| OsStr::from_bytes(path).into()).collect()
}

/// Confines this process, and has `hello` say what took effect.
pub(super) fn confine(paths: &[PathBuf], hello: &mut Hello) {
    let Confinement { refuses, reads } = match sandbox::confine(paths) {
        Ok(confinement) => confinement,
        Err(error) => return hello.refusal = Some(format!("it cannot watch its host: {error}")),
    };
    for (feature, outcome) in [(FEATURE_LISTED_PATHS, reads), (FEATURE_CONFINED, refuses)] {
        match outcome {
            Ok(()) => hello.features |= feature,
            Err(why) => hello.remark = why,
        }
    }
}
