//! A store's free space, in private memory.

use std::collections::{BTreeMap, BTreeSet};

/// Offsets and lengths are in words.
pub(crate) struct Space {
    capacity: usize,
    /// Nothing from here on was ever used.
    pub frontier: usize,
    by_offset: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
}

impl Space {
    pub fn new(start: usize, capacity: usize) -> Self {
        Self { capacity, frontier: start, by_offset: BTreeMap::new(), by_length: BTreeSet::new() }
    }

    /// The best fit among the gaps, or else fresh space, which may continue the last gap.
    pub fn take(&mut self, length: usize) -> Option<usize> {
        let fitting =
            self.by_length.range((length, 0)..).next().map(|&(gap, offset)| (offset, gap));
        let last = self.by_offset.last_key_value().map(|(&offset, &gap)| (offset, gap));
        let (offset, gap) = fitting
            .or(last.filter(|(offset, gap)| offset + gap == self.frontier))
            .unwrap_or((self.frontier, 0));
        if offset + length > self.capacity {
            return None;
        }
        self.remove(offset, gap);
        self.frontier = self.frontier.max(offset + length);
        if gap > length {
            self.give_back(offset + length, gap - length);
        }
        Some(offset)
    }

    pub fn give_back(&mut self, mut offset: usize, mut length: usize) {
        if let Some(&after) = self.by_offset.get(&(offset + length)) {
            self.remove(offset + length, after);
            length += after;
        }
        if let Some((&before, &gap)) = self
            .by_offset
            .range(..offset)
            .next_back()
            .filter(|(before, gap)| *before + *gap == offset)
        {
            self.remove(before, gap);
            (offset, length) = (before, gap + length);
        }
        self.by_offset.insert(offset, length);
        self.by_length.insert((length, offset));
    }

    fn remove(&mut self, offset: usize, length: usize) {
        self.by_offset.remove(&offset);
        self.by_length.remove(&(length, offset));
    }
}
