//! Running a bundle's recording.

use super::builder::isojit_builder;
use crate::common::arguments::{
    bytes, free, give, isojit_write_fn, object, object_mut, os_text, out, parts, print, spend,
};
use crate::common::status::{guard, isojit_status};
use isojit::{Replay, Replayed};
use std::ffi::{c_char, c_void};

/// The recording in a bundle. Any number of threads may use it at once, while none changes it.
pub struct isojit_replay(Replay);

/// An `ISOJIT_REPLAYED_` number.
pub type isojit_replayed = u32;
/// It failed as it did before.
pub const ISOJIT_REPLAYED_SAME_FAILURE: isojit_replayed = 1;
/// It compiled.
pub const ISOJIT_REPLAYED_SUCCESS: isojit_replayed = 2;
/// It failed in another way.
pub const ISOJIT_REPLAYED_OTHER_FAILURE: isojit_replayed = 3;
/// The compiler asked something that it had not asked before.
pub const ISOJIT_REPLAYED_UNRECORDED_QUERY: isojit_replayed = 4;

/// Reads a bundle's folder. A missing, cut or edited recording is `ISOJIT_ERROR_DAMAGED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_replay_open(
    bundle: *const c_char,
    length: usize,
    replay: *mut *mut isojit_replay,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe { give(replay, || Ok(isojit_replay(Replay::open(os_text(bundle, length)?)?))) })
}

/// Gives the identity of the compiler that failed, which lasts until the replay is freed. A replay may
/// use another compiler, such as a repaired one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_replay_identity(
    replay: *const isojit_replay,
    identity: *mut *const c_char,
    length: *mut usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (replay, identity, length) =
            unsafe { (object(replay, "replay")?, out(identity)?, out(length)?) };
        let (start, bytes) = parts(Some(replay.0.identity()));
        identity.write(start);
        length.write(bytes);
        Ok(())
    })
}

/// Gives what the compiler is to compile, which lasts until the replay is changed or freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_replay_request(
    replay: *const isojit_replay,
    request: *mut *const c_void,
    length: *mut usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (replay, request, length) =
            unsafe { (object(replay, "replay")?, out(request)?, out(length)?) };
        request.write(replay.0.request().as_ptr().cast());
        length.write(replay.0.request().len());
        Ok(())
    })
}

/// Replaces the request with a copy of this one, such as a smaller one. An error's reason then counts as the
/// same if the first words of its first line are, leaving out numbers and the names of values and functions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_replay_set_request(
    replay: *mut isojit_replay,
    request: *const c_void,
    length: usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract. The copy comes first, as the bytes may be the replay's own.
        let (request, replay) =
            unsafe { (bytes(request, length)?.to_vec(), object_mut(replay, "replay")?) };
        replay.0.set_request(request);
        Ok(())
    })
}

/// Has each run that fails leave a new bundle in `directory`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_replay_set_diagnostics(
    replay: *mut isojit_replay,
    directory: *const c_char,
    length: usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (replay, directory) =
            unsafe { (object_mut(replay, "replay")?, os_text(directory, length)?) };
        replay.0.set_diagnostics(directory);
        Ok(())
    })
}

/// Runs the recording on the client that `builder` describes, which spends the builder. The setup, the
/// limits and any injected fault are the recording's. `write`, which may be null, gets the outcome in words.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_replay_run(
    replay: *const isojit_replay,
    builder: *mut isojit_builder,
    outcome: *mut isojit_replayed,
    write: isojit_write_fn,
    data: *mut c_void,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let (replay, outcome) = (object(replay, "replay")?, out(outcome)?);
        let replayed = replay.0.run(spend(&mut object_mut(builder, "builder")?.0)?)?;
        outcome.write(match replayed {
            Replayed::SameFailure(_) => ISOJIT_REPLAYED_SAME_FAILURE,
            Replayed::Success { .. } => ISOJIT_REPLAYED_SUCCESS,
            Replayed::UnrecordedQuery { .. } => ISOJIT_REPLAYED_UNRECORDED_QUERY,
            _ => ISOJIT_REPLAYED_OTHER_FAILURE,
        });
        write.map_or(Ok(()), |_| print(write, data, &replayed.to_string()))
    })
}

/// Frees a replay.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_replay_free(replay: *mut isojit_replay) {
    // SAFETY: the caller's contract.
    unsafe { free(replay) }
}
