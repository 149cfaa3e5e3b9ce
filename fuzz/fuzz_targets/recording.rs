//! A recording is refused as damaged, or replays. Most get the right checksum, to reach the decoder.
#![no_main]

use isojit::{
    Client, CompileError, Compiler, ErrorKind, Finished, Isolate, Job, ProfileId, Replay,
};
use std::sync::LazyLock;

/// Asks what its request tells it to.
struct Inquisitive;

impl Compiler for Inquisitive {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        for &byte in job.request().iter().take(4) {
            let id = ProfileId::from_bits(0);
            match byte % 4 {
                0 => _ = job.query(0, &[])?,
                1 => _ = job.profile(id)?.to_string(),
                2 => _ = job.ir_size(id, 0)?,
                _ => return Err(CompileError::new("")),
            }
        }
        job.succeed(job.request(), None, None)
    }
}

static BUNDLE: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = match bytes {
        [0xff, raw @ ..] => raw.to_vec(),
        body => {
            let unsummed = [b"isojit recording\x01\0\0\0", body].concat();
            [&unsummed[..], &crc32fast::hash(&unsummed).to_le_bytes()].concat()
        }
    };
    std::fs::write(BUNDLE.path().join("recording.bin"), file).unwrap();
    match Replay::open(BUNDLE.path()) {
        Ok(replay) => _ = replay.run(Client::builder(Isolate::thread(|_| Ok(Inquisitive)))),
        Err(error) => assert_eq!(error.kind(), ErrorKind::Damaged),
    }
});
