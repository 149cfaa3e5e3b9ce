//! Counting. Every access is Relaxed: a count orders nothing, and a lost update is fine.

use crate::layout::{Parts, RecordKind, Shape, Site, header, record, split_entry};
use crate::store::Inner;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Names a profile, for the runtime to put in requests and answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProfileId(u64);

impl ProfileId {
    /// Takes any number. A wrong one is an error when it is read.
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The id as a number, which is never 0.
    pub fn to_bits(self) -> u64 {
        self.0
    }

    pub(crate) fn offset(self) -> usize {
        self.0 as u32 as usize
    }

    /// Rows may hold profile ids, so a header must hold something else.
    pub(crate) fn seal(self) -> u64 {
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 0x5bd1_e995_0000_0000
    }
}

/// One method's profile. Dropping it frees it, so no code may count in it after that.
pub struct Profile {
    pub(crate) store: Arc<Inner>,
    pub(crate) id: ProfileId,
    pub(crate) length: usize,
    pub(crate) parts: Parts,
}

#[inline]
fn bump(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed).saturating_add(1), Relaxed);
}

impl Profile {
    #[inline]
    fn words(&self) -> &[AtomicU64] {
        &self.store.memory[self.id.offset()..][..self.length]
    }

    /// Its id.
    pub fn id(&self) -> ProfileId {
        self.id
    }

    /// The invocations and the back edges, for generated code to count in. They never move.
    #[inline]
    pub fn counters(&self) -> &[AtomicU64] {
        &self.words()[header::INVOCATIONS..=header::BACK_EDGES]
    }

    /// Counts a call of the method.
    #[inline]
    pub fn count_invocation(&self) {
        bump(&self.words()[header::INVOCATIONS]);
    }

    /// Counts a turn of a loop.
    #[inline]
    pub fn count_back_edge(&self) {
        bump(&self.words()[header::BACK_EDGES]);
    }

    /// The record at a site. Finding it is a binary search, so an interpreter should keep it.
    pub fn record(&self, site: impl Into<Site>) -> Option<Record<'_>> {
        let index = &self.words()[self.parts.index.clone()];
        let found = index
            .binary_search_by_key(&site.into(), |entry| split_entry(entry.load(Relaxed)).0)
            .ok()?;
        Some(self.record_of(&index[found]))
    }

    fn record_of(&self, entry: &AtomicU64) -> Record<'_> {
        let words = &self.words()[split_entry(entry.load(Relaxed)).1..];
        let shape = Shape::decode(words[record::SHAPE].load(Relaxed));
        Record { words: &words[..shape.words()], shape }
    }

    /// Notes an exception at a position: in its record of slot 0, or else in the extra area.
    pub fn see_exception(&self, position: u32) {
        if let Some(record) = self.record(position) {
            return record.see_exception();
        }
        let mark = u64::from(position) + 1;
        let mut extra = self.words()[self.parts.extra.clone()].iter();
        if let Some(entry) = extra.find(|entry| [0, mark].contains(&entry.load(Relaxed))) {
            entry.store(mark, Relaxed);
        }
    }

    /// Counts a deoptimisation of normal or of on-stack-replacement code. It is false if the store
    /// has no such reason.
    pub fn count_deoptimisation(&self, reason: u32, on_stack_replacement: bool) -> bool {
        let Some(word) = self.words()[self.parts.deoptimisations.clone()].get(reason as usize)
        else {
            return false;
        };
        let (counts, shift) = (word.load(Relaxed), if on_stack_replacement { 32 } else { 0 });
        if (counts >> shift) as u32 != u32::MAX {
            word.store(counts + (1 << shift), Relaxed);
        }
        true
    }

    /// Empties the rows of a type that the runtime is freeing.
    pub fn clear_type(&self, id: u64) {
        self.clear(id, Shape::types);
    }

    /// Empties the rows of a method that the runtime is freeing.
    pub fn clear_method(&self, id: u64) {
        self.clear(id, Shape::methods);
    }

    fn clear(&self, id: u64, table: fn(Shape) -> Option<std::ops::Range<usize>>) {
        for record in
            self.words()[self.parts.index.clone()].iter().map(|entry| self.record_of(entry))
        {
            let rows = table(record.shape)
                .into_iter()
                .flat_map(|range| record.counters()[range][1..].chunks(2));
            rows.filter(|row| row[0].load(Relaxed) == id)
                .flatten()
                .for_each(|word| word.store(0, Relaxed));
        }
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        // The allocator's lock and fence order it before any reuse.
        self.words()[header::SEAL].store(0, Relaxed);
        self.store.with_space(|space| space.give_back(self.id.offset(), self.length));
    }
}

/// The counters of one site. A call that does not suit the record's kind does nothing.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    words: &'a [AtomicU64],
    shape: Shape,
}

impl<'a> Record<'a> {
    /// The counters, for generated code to count in. They never move.
    #[inline]
    pub fn counters(&self) -> &'a [AtomicU64] {
        &self.words[record::WORDS..]
    }

    /// Counts an execution of a counter or a jump, or a call of which nothing more is known.
    #[inline]
    pub fn count(&self) {
        if matches!(self.shape.kind, RecordKind::Counter | RecordKind::Jump | RecordKind::Call) {
            bump(&self.counters()[0]);
        }
    }

    /// Counts a branch.
    #[inline]
    pub fn count_branch(&self, taken: bool) {
        if self.shape.kind == RecordKind::Branch {
            bump(&self.counters()[usize::from(!taken)]);
        }
    }

    /// Counts a switch's case. Any number past the last is the default.
    #[inline]
    pub fn count_case(&self, case: u32) {
        if let RecordKind::Switch(cases) = self.shape.kind {
            bump(&self.counters()[case.min(cases) as usize]);
        }
    }

    /// Counts a type at a check, or a call's receiver. The id is any number but 0.
    #[inline]
    pub fn count_type(&self, id: u64) {
        self.count_row(self.shape.types(), id);
    }

    /// Counts a call's target. The id is any number but 0.
    #[inline]
    pub fn count_method(&self, id: u64) {
        self.count_row(self.shape.methods(), id);
    }

    #[inline]
    fn count_row(&self, table: Option<std::ops::Range<usize>>, id: u64) {
        let Some((overflow, rows)) =
            table.filter(|_| id != 0).and_then(|range| self.counters()[range].split_first())
        else {
            return;
        };
        let holding = |id| rows.chunks(2).find(|row| row[0].load(Relaxed) == id);
        match (holding(id), || holding(0)) {
            (Some(own), _) => bump(&own[1]),
            (None, free) => match free() {
                Some(free) => {
                    free.iter().zip([id, 1]).for_each(|(word, value)| word.store(value, Relaxed))
                }
                None => bump(overflow),
            },
        }
    }

    /// Notes a null.
    #[inline]
    pub fn see_null(&self) {
        self.words[record::NULL_SEEN].store(1, Relaxed);
    }

    /// Notes an exception.
    #[inline]
    pub fn see_exception(&self) {
        self.words[record::EXCEPTION_SEEN].store(1, Relaxed);
    }
}
