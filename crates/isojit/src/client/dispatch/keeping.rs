//! Turning an attempt into an entry of the cache.

use super::callbacks::{as_hosts_time, log, warn};
use crate::client::model::{AcceptedTask, Code, LogLevel, Refusal};
use crate::client::state::{IsolateHandle, Shared};
use crate::{ResultData, Stage, lock};
use isojit_cache::{Build, Digest, Hasher, Outcome, Place, Query, Read, Record, Unwritten};
use isojit_channel::linux::reads::Access;
use isojit_dump::Escaped;
use isojit_protocol::{Refused, Violation, down, split};

/// An attempt that asks or reports more than this is not kept.
const RECORD_BYTES: usize = 16 << 20;

/// What an attempt has done so far.
#[derive(Default)]
pub struct Draft {
    queries: Vec<Query>,
    stages: Vec<(u32, Option<u64>)>,
    bytes: usize,
    /// It has used what no key covers.
    is_ruled_out: bool,
    /// Set if it has ended in a way that is kept.
    ending: Option<(Outcome, Code)>,
}

pub fn hash_answer(answer: Result<&[u8], &Refusal>) -> Digest {
    let (kind, bytes) = match answer {
        Ok(bytes) => (0, bytes),
        Err(refusal) => (1 + u8::from(refusal.permanent), refusal.reason.as_bytes()),
    };
    Hasher::default().add([kind]).add(bytes).finish()
}

/// The hash that a cache entry keeps of an answer that the client has sent. `None` if that is no reply to a query.
pub fn hash_reply(tag: u8, reply: &[u8]) -> Option<Digest> {
    if tag != down::REFUSAL {
        return (tag == down::ANSWER).then(|| hash_answer(Ok(reply)));
    }
    let (Refused { permanent }, reason) = split(reply).ok()?;
    let reason = String::from_utf8_lossy(reason).into();
    Some(hash_answer(Err(&Refusal { reason, permanent: permanent != 0 })))
}

impl Draft {
    pub fn rule_out(&mut self) {
        self.is_ruled_out = true;
    }

    fn has_room_for(&mut self, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes + size_of::<Query>());
        self.is_ruled_out |= self.bytes > RECORD_BYTES;
        !self.is_ruled_out
    }

    pub fn add_query(&mut self, kind: u32, question: &[u8], answer: Result<&[u8], &Refusal>) {
        self.add_hashed_query(kind, question, hash_answer(answer));
    }

    pub fn add_hashed_query(&mut self, kind: u32, question: &[u8], answer: Digest) {
        if self.has_room_for(question.len()) {
            self.queries.push(Query { kind, question: question.into(), answer });
        }
    }

    pub fn add_stage(&mut self, stage: Stage, nodes: Option<u64>) {
        if self.has_room_for(0) {
            self.stages.push((stage as u32, nodes));
        }
    }

    pub fn succeed(&mut self, code: &Code, nodes: Option<u64>, data: Option<ResultData>) {
        let figures =
            data.map(|data| data.iter().map(|(figure, value)| (figure as u32, value)).collect());
        self.ending =
            Some((Outcome::Code { nodes, figures, in_file: code.file().is_some() }, code.clone()));
    }

    pub fn bail_out_for_good(&mut self, reason: &str) {
        self.ending = Some((Outcome::PermanentBailout(reason.into()), Code::from_vec(Vec::new())));
    }

    /// Compares it with what check mode expects, and hands it to the cache's writer.
    pub fn keep(self, shared: &Shared, task: &AcceptedTask, isolate: &IsolateHandle) {
        let Some((cache, caching)) = shared.cache.as_ref().zip(task.caching.as_ref()) else {
            return;
        };
        // A cancelled compiler may have been refused its answers.
        let Some(miss) = caching.miss.get().filter(|_| !task.status().should_stop()) else {
            return;
        };
        let Self { queries, stages, is_ruled_out, ending, .. } = self;
        let entry = ending.map(|(outcome, code)| {
            let warnings =
                task.status().change_summary(|it| it.warnings().map(Into::into).collect());
            Unwritten {
                record: Record { queries, stages, warnings, outcome, reads: Vec::new() },
                code,
            }
        });
        if let Some(expected) = &miss.expected {
            let Some(difference) = difference(expected, entry.as_ref()) else { return };
            cache.differences.add();
            let name = Escaped(task.name());
            log(
                shared,
                LogLevel::Error,
                &format!("compiling {name} again differs from the cache: {difference}"),
            );
        }
        let may_keep = !is_ruled_out && lock(&task.info.loans).count() == 0 && cache.may_write();
        let Some(mut entry) = entry else { return };
        if !may_keep {
            return;
        }
        match reads_of(isolate, shared, &cache.build) {
            Ok(reads) => entry.record.reads = reads,
            Err(why) => return warn(shared, cache.note_uncovered(&why)),
        }
        if let Err(error) = cache.writer.add(Place { key: caching.key, slot: miss.slot }, entry) {
            warn(shared, cache.note_error(error));
        }
    }
}

fn reads_of(isolate: &IsolateHandle, shared: &Shared, build: &Build) -> Result<Vec<Read>, String> {
    // A thread cannot be watched apart from its host, so the name of its build stands for all.
    let must_tell = shared.config.is_process && build.depends_on_reads();
    if must_tell && isolate.tells_reads.get() != Some(&true) {
        return Err("its isojit does not tell which files it reads".into());
    }
    let mut reads = lock(&isolate.reads).for_entry()?;
    // The compiler may have kept a file open, and have read what it says now.
    if !build.finds(&reads) {
        return Err("a file that the compiler has read has changed since".into());
    }
    if isolate.is_own_compiler() {
        reads.extend(build.record_command());
    }
    Ok(reads)
}

/// Takes a `READ` message.
pub fn hear_read(
    shared: &Shared,
    isolate: &IsolateHandle,
    mut message: &[u8],
) -> Result<(), Violation> {
    let access =
        Access::decode(&mut message).ok_or_else(|| Violation::new("a read is malformed"))?;
    let mut reads = lock(&isolate.reads);
    let Some(access) = reads.count(access) else { return Ok(()) };
    if let Some(cache) = &shared.cache {
        let is_own = isolate.is_own_compiler();
        as_hosts_time(Some(&isolate.info), || reads.add(&access, &cache.build, is_own));
    }
    if shared.config.forwards && access.is_in_job {
        reads.in_jobs.push(access);
    }
    Ok(())
}

fn difference(old: &Unwritten<Code>, new: Option<&Unwritten<Code>>) -> Option<String> {
    let Some(new) = new else { return Some("it has failed".into()) };
    if old.code[..] != new.code[..] {
        let same = old.code.iter().zip(&*new.code).take_while(|(old, new)| old == new).count();
        let (new, old) = (new.code.len(), old.code.len());
        Some(format!(
            "the code has {new} bytes and had {old}, of which the first {same} are the same"
        ))
    } else if old.record.queries != new.record.queries {
        Some("the queries are not the same".into())
    } else {
        let rest = |it: &Record| (it.stages.clone(), it.warnings.clone(), it.outcome.clone());
        (rest(&old.record) != rest(&new.record))
            .then(|| "the counts, warnings or reason are not the same".into())
    }
}

/// The body of the library's thread that writes entries.
pub fn run_cache_writer(shared: &Shared) {
    let Some(cache) = &shared.cache else { return };
    shared.lock().is_writing_cache = true;
    cache.writer.run(|error| shared.warn_later(cache.note_error(error)));
    shared.change(|state| state.is_writing_cache = false);
}
