//! An entry of the cache is refused, or reads as what can be written again. Most get the right lengths and
//! checksums, to reach the decoder.
#![no_main]

use isojit_cache::{Entry, Record};

const KEY: [u8; 32] = [1; 32];

fn read(file: &[u8]) -> Option<(Record, Vec<u8>)> {
    let (mut entry, mut code) = (Entry::read(&KEY, file, file.len() as u64).ok()?, Vec::new());
    entry.copy_code(&mut code).ok().map(|()| (entry.record, code))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = match bytes {
        [] | [0xff, ..] => bytes.get(1..).unwrap_or_default().to_vec(),
        [code_length, body @ ..] => {
            let (record, code) =
                body.split_at(body.len().saturating_sub(usize::from(*code_length % 8)));
            let [record_length, code_length] =
                [record, code].map(|it| (it.len() as u64).to_le_bytes());
            let header = [
                &b"isojit entry\x01\0\0\0"[..],
                &record_length,
                &code_length,
                blake3::hash(code).as_bytes(),
            ]
            .concat();
            let checksum = blake3::keyed_hash(&KEY, &[&header, record].concat());
            [&header[..], checksum.as_bytes(), body].concat()
        }
    };
    if let Some((record, code)) = read(&file) {
        let mut again = Vec::new();
        record.write(&KEY, &code, &mut again).unwrap();
        assert_eq!(read(&again), Some((record, code)));
    }
});
