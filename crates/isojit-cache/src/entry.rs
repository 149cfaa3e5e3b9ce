//! One entry's bytes. `docs/formats.md` has the format: any change to these types needs a new version,
//! and the old ones must still be read.

use crate::Digest;
use isojit_channel::can_touch;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, IoSlice, Read as _, Write};

const MAGIC: &[u8; 12] = b"isojit entry";
const VERSION: u32 = 2;
/// The magic, the version, the record's length, the code's length, and the two hashes.
const HEADER_BYTES: usize = 96;

/// What a compilation did, apart from its code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// In the order in which they were asked.
    pub queries: Vec<Query>,
    /// Each finished stage's number, and its graph's node count.
    pub stages: Vec<(u32, Option<u64>)>,
    /// What the compiler warned of.
    pub warnings: Vec<String>,
    /// How it ended.
    pub outcome: Outcome,
    /// What the compiler's isolate had read by then. Version 1 ends before this.
    pub reads: Vec<Read>,
}

/// Something outside the key, and the hash of how the compiler found it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Read {
    pub subject: Subject,
    pub digest: Digest,
}

/// What a compiler can read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Subject {
    /// What is at an absolute path, if anything.
    File(Vec<u8>),
    /// The names in a folder.
    Listing(Vec<u8>),
    /// The path of its working directory.
    Directory,
    /// The paths of its own files, and its command as it is written.
    Location,
    /// Its arguments and variables, where the key lacks them.
    Command,
    /// The files in its key, of which a job has read one. They may change while a client runs.
    FilesInKey,
}

/// A query, and the hash of what the runtime said to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Query {
    pub kind: u32,
    pub question: Vec<u8>,
    pub answer: Digest,
}

/// The endings that are kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// A success.
    Code {
        /// The final graph's node count.
        nodes: Option<u64>,
        /// The number and value of each figure of the result.
        figures: Option<Vec<(u32, u64)>>,
        /// The compiler returned a file.
        in_file: bool,
    },
    /// With its reason.
    PermanentBailout(String),
}

/// An entry whose record is verified, and whose code is yet to be read.
pub struct Entry<R> {
    /// What the compilation did.
    pub record: Record,
    /// The length of the code. The file has that many bytes left.
    pub code_length: u64,
    code_hash: Digest,
    rest: R,
}

fn damaged(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

fn reserve(bytes: &mut Vec<u8>, length: u64) -> io::Result<()> {
    if !can_touch(length as usize) {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    Ok(bytes.try_reserve_exact(length as usize)?)
}

/// The key is not stored but is hashed, so an entry under another's name fails the check.
fn checksum(key: &Digest, header: &[u8], record: &[u8]) -> Digest {
    blake3::Hasher::new_keyed(key).update(header).update(record).finalize().into()
}

impl Record {
    /// Writes a whole entry, and gives its checksum and its length.
    pub fn write(
        &self,
        key: &Digest,
        code: &[u8],
        mut out: impl Write,
    ) -> io::Result<(Digest, u64)> {
        let record = postcard::to_stdvec(self).map_err(io::Error::other)?;
        let [record_length, code_length] =
            [record.len(), code.len()].map(|it| (it as u64).to_le_bytes());
        let code_hash = blake3::hash(code);
        let header = [
            &MAGIC[..],
            &VERSION.to_le_bytes(),
            &record_length,
            &code_length,
            code_hash.as_bytes(),
        ]
        .concat();
        let sum = checksum(key, &header, &record);
        let mut parts = &mut [&header[..], &sum, &record, code].map(IoSlice::new)[..];
        while parts.iter().any(|part| !part.is_empty()) {
            let written = out.write_vectored(parts)?;
            IoSlice::advance_slices(&mut parts, written);
        }
        Ok((sum, (HEADER_BYTES + record.len() + code.len()) as u64))
    }
}

impl<R: BufRead> Entry<R> {
    /// Reads the start of a file of `length` bytes.
    pub fn read(key: &Digest, mut file: R, length: u64) -> io::Result<Self> {
        let body =
            length.checked_sub(HEADER_BYTES as u64).ok_or_else(|| damaged("it is cut short"))?;
        let mut header = [0; HEADER_BYTES];
        file.read_exact(&mut header)?;
        fn field<const N: usize>(header: &[u8], start: usize) -> [u8; N] {
            *header[start..].first_chunk().expect("inside the header")
        }
        if !header.starts_with(MAGIC) {
            return Err(damaged("it is not an entry"));
        }
        let version = u32::from_le_bytes(field(&header, 12));
        if !(1..=VERSION).contains(&version) {
            let message =
                format!("it has format version {version}, and this isojit reads up to {VERSION}");
            return Err(io::Error::new(io::ErrorKind::Unsupported, message));
        }
        let [record_length, code_length] =
            [16, 24].map(|start| u64::from_le_bytes(field(&header, start)));
        if record_length.checked_add(code_length) != Some(body) {
            return Err(damaged("its length is wrong"));
        }
        let mut record = Vec::new();
        reserve(&mut record, record_length)?;
        file.by_ref().take(record_length).read_to_end(&mut record)?;
        if checksum(key, &header[..64], &record) != field(&header, 64) {
            return Err(damaged("its checksum is wrong"));
        }
        if version == 1 {
            // An empty list of reads.
            record.push(0);
        }
        let record = postcard::from_bytes(&record).map_err(|error| damaged(error.to_string()))?;
        Ok(Self { record, code_length, code_hash: field(&header, 32), rest: file })
    }

    /// Reads the code, if there is memory for it.
    pub fn read_code(&mut self) -> io::Result<Vec<u8>> {
        let mut code = Vec::new();
        reserve(&mut code, self.code_length)?;
        self.copy_code(&mut code).map(|()| code)
    }

    /// Copies the code. After an error, what `out` has got must not be used.
    pub fn copy_code(&mut self, mut out: impl Write) -> io::Result<()> {
        let (mut hasher, mut rest) =
            (blake3::Hasher::new(), self.rest.by_ref().take(self.code_length));
        while let chunk @ [_, ..] = rest.fill_buf()? {
            hasher.update(chunk);
            out.write_all(chunk)?;
            let length = chunk.len();
            rest.consume(length);
        }
        match rest.limit() == 0 && hasher.finalize() == self.code_hash {
            true => Ok(()),
            false => Err(damaged("its code's checksum is wrong")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Digest = [7; 32];

    fn sample() -> Record {
        Record {
            queries: vec![Query { kind: 300, question: b"why".into(), answer: [9; 32] }],
            stages: vec![(1, Some(14)), (2, None)],
            warnings: vec!["unused".into()],
            outcome: Outcome::Code { nodes: Some(12), figures: Some(vec![(0, 4)]), in_file: false },
            reads: [
                Subject::Location,
                Subject::Directory,
                Subject::File(b"/a".into()),
                Subject::Listing(b"/".into()),
            ]
            .map(|subject| Read { subject, digest: [3; 32] })
            .into(),
        }
    }

    fn read(key: &Digest, bytes: &[u8]) -> io::Result<(Record, Vec<u8>)> {
        let (mut entry, mut code) = (Entry::read(key, bytes, bytes.len() as u64)?, Vec::new());
        entry.copy_code(&mut code).map(|()| (entry.record, code))
    }

    #[test]
    fn a_stored_entry_of_version_1_reads() {
        let record = Record { reads: Vec::new(), ..sample() };
        let stored = include_bytes!("../tests/version-1.entry");
        assert_eq!(read(&KEY, stored).unwrap(), (record, b"code".into()));
    }

    #[test]
    fn a_stored_entry_of_version_2_reads_and_is_what_is_written() {
        let mut bytes = Vec::new();
        sample().write(&KEY, b"code", &mut bytes).unwrap();
        assert_eq!(bytes, include_bytes!("../tests/version-2.entry"));
        assert_eq!(read(&KEY, &bytes).unwrap(), (sample(), b"code".into()));
    }

    #[test]
    fn every_cut_every_flipped_bit_and_another_key_are_refused() {
        let mut bytes = Vec::new();
        sample().write(&KEY, b"code", &mut bytes).unwrap();
        assert!((0..bytes.len()).all(|length| read(&KEY, &bytes[..length]).is_err()));
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(read(&KEY, &flipped).is_err(), "bit {bit}");
        }
        assert!(read(&[8; 32], &bytes).is_err());
        assert!(read(&KEY, &[&bytes[..], b"x"].concat()).is_err());
    }
}
