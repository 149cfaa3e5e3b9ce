//! Turning an attempt into an entry.

use crate::{Digest, Folder, Hasher, Inputs, Kept, Keys, Outcome, Place, Query, Record};
use isojit_process::CodeBytes;
use isojit_protocol::{Figures, Refused, down, split};

/// An attempt that asks or reports more than this is not kept.
const RECORD_BYTES: usize = 16 << 20;

/// The hash that an entry keeps of an answer. A refusal has its reason, and says whether it is for good.
pub fn hash_answer(answer: Result<&[u8], (&str, bool)>) -> Digest {
    let (kind, bytes) = match answer {
        Ok(bytes) => (0, bytes),
        Err((reason, is_permanent)) => (1 + u8::from(is_permanent), reason.as_bytes()),
    };
    Hasher::default().add([kind]).add(bytes).finish()
}

/// The same for a message to an isolate. `None` if that is no reply to a query.
pub fn hash_reply(tag: u8, reply: &[u8]) -> Option<Digest> {
    if tag != down::REFUSAL {
        return (tag == down::ANSWER).then(|| hash_answer(Ok(reply)));
    }
    let (Refused { permanent }, reason) = split(reply).ok()?;
    Some(hash_answer(Err((&String::from_utf8_lossy(reason), permanent != 0))))
}

/// What an attempt has done so far.
#[derive(Default)]
pub struct Draft {
    queries: Vec<Query>,
    stages: Vec<(u32, Option<u64>)>,
    bytes: usize,
    is_ruled_out: bool,
    /// Set if it has ended in a way that is kept.
    ending: Option<(Outcome, CodeBytes)>,
}

impl Draft {
    /// It has used what no key covers.
    pub fn rule_out(&mut self) {
        self.is_ruled_out = true;
    }

    fn has_room_for(&mut self, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes + size_of::<Query>());
        self.is_ruled_out |= self.bytes > RECORD_BYTES;
        !self.is_ruled_out
    }

    /// `answer` is a hash.
    pub fn add_query(&mut self, kind: u32, question: &[u8], answer: Digest) {
        if self.has_room_for(question.len()) {
            self.queries.push(Query { kind, question: question.into(), answer });
        }
    }

    /// `stage` is its number.
    pub fn add_stage(&mut self, stage: u32, nodes: Option<u64>) {
        if self.has_room_for(0) {
            self.stages.push((stage, nodes));
        }
    }

    /// It has given code.
    pub fn succeed(&mut self, code: CodeBytes, nodes: Option<u64>, figures: Option<Figures>) {
        let figures = figures.map(Figures::to_list);
        self.ending =
            Some((Outcome::Code { nodes, figures, in_file: code.file().is_some() }, code));
    }

    /// It would decline again.
    pub fn bail_out_for_good(&mut self, reason: &str) {
        self.ending = Some((Outcome::PermanentBailout(reason.into()), Vec::new().into()));
    }

    /// How it differs from an earlier attempt at the same task, if it does.
    pub fn difference_from(&self, old: &Kept, warnings: &[String]) -> Option<String> {
        let Some((outcome, code)) = &self.ending else { return Some("it has failed".into()) };
        let Record { queries, stages, .. } = &old.record;
        if old.code[..] != code[..] {
            let same = old.code.iter().zip(&code[..]).take_while(|(old, new)| old == new).count();
            Some(format!(
                "the code has {} bytes and had {}, of which the first {same} are the same",
                code.len(),
                old.code.len()
            ))
        } else if *queries != self.queries {
            Some("the queries are not the same".into())
        } else if *stages != self.stages
            || old.record.warnings != warnings
            || old.record.outcome != *outcome
        {
            Some("the counts, warnings or reason are not the same".into())
        } else {
            None
        }
    }

    /// Has it written, if it has ended in a way that is kept and all that it depends on is covered.
    pub fn keep(
        self,
        warnings: Vec<String>,
        inputs: &Inputs,
        keys: &Keys,
        folder: &Folder,
        place: Place,
    ) {
        let Self { queries, stages, is_ruled_out: false, ending: Some((outcome, code)), .. } = self
        else {
            return;
        };
        if !keys.may_write() {
            return;
        }
        match inputs.for_entry(keys) {
            Ok(reads) => {
                let record = Record { queries, stages, warnings, outcome, reads };
                folder.add(place, Kept { record, code });
            }
            Err(why) => folder.note_uncovered(&why),
        }
    }
}
