//! Copying a profile out of a store, while the runtime counts on and may free it.

use crate::layout::{header, store};
use crate::{ProfileId, ProfileView};
use isojit_channel::linux::shared_words::SharedWords;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, Ordering, fence};

/// A profile's words, and then whether it was mature.
pub struct Snapshot(pub(crate) Vec<u64>);

impl Snapshot {
    /// Its bytes, as recordings store them.
    pub fn encode(&self) -> Vec<u8> {
        self.0.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// A view of encoded bytes, if they are a whole profile.
    pub fn decode(bytes: &[u8]) -> Option<ProfileView> {
        ProfileView::new(Self::of_bytes(bytes), None)
    }

    /// The same for what [`StoreReader::with_reasons`] has made.
    pub fn decode_with_reasons(bytes: &[u8]) -> Option<ProfileView> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (names, copy) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        ProfileView::new(Self::of_bytes(copy), Some(lines_of(names)))
    }

    fn of_bytes(bytes: &[u8]) -> Self {
        Self(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }
}

/// A store, as an isolate has it.
pub struct StoreReader {
    memory: SharedWords,
    reasons: Arc<[String]>,
}

impl StoreReader {
    /// Maps it read-only.
    pub fn open(fd: OwnedFd) -> io::Result<Self> {
        let memory = SharedWords::open(fd)?;
        Ok(Self { reasons: reasons_in(&memory), memory })
    }

    /// A live profile's bytes.
    pub fn encode(&self, id: ProfileId) -> Option<Vec<u8>> {
        copy(&self.memory, id).as_ref().map(Snapshot::encode)
    }

    /// Adds the names of the store's reasons to such bytes, for a compiler that has no store.
    pub fn with_reasons(&self, copy: &[u8]) -> Vec<u8> {
        let names: String = self.reasons.iter().flat_map(|name| [name, "\n"]).collect();
        [&(names.len() as u64).to_le_bytes(), names.as_bytes(), copy].concat()
    }

    /// A view of a live profile. `observe` sees the copy first.
    pub fn view(&self, id: ProfileId, observe: impl FnOnce(&Snapshot)) -> Option<ProfileView> {
        ProfileView::new(copy(&self.memory, id).inspect(observe)?, Some(self.reasons.clone()))
    }
}

pub(crate) fn reasons_in(memory: &[AtomicU64]) -> Arc<[String]> {
    // Relaxed: they never change.
    let bytes =
        memory[store::NAMES..store::WORDS].iter().flat_map(|word| word.load(Relaxed).to_ne_bytes());
    let names: Vec<u8> = bytes.take(memory[store::NAMES_LENGTH].load(Relaxed) as usize).collect();
    lines_of(&names)
}

fn lines_of(names: &[u8]) -> Arc<[String]> {
    String::from_utf8_lossy(names).split_terminator('\n').map(str::to_owned).collect()
}

pub(crate) fn is_sealed(memory: &[AtomicU64], id: ProfileId) -> bool {
    // Relaxed: the memory may be read-only, so `copy` orders this with fences.
    id.offset() >= store::WORDS
        && memory
            .get(id.offset() + header::SEAL)
            .is_some_and(|seal| seal.load(Relaxed) == id.seal())
}

pub(crate) fn copy(memory: &[AtomicU64], id: ProfileId) -> Option<Snapshot> {
    is_sealed(memory, id).then_some(())?;
    // Pairs with the Release of the seal in `Store::allocate`. The loads are Relaxed between
    // the two fences.
    fence(Ordering::Acquire);
    let length = memory.get(id.offset() + header::SIZES)?.load(Relaxed) as u32 as usize;
    let shared = memory
        .get(id.offset()..id.offset() + length)
        .filter(|_| (header::WORDS..1 << 24).contains(&length))?;
    let mut words: Vec<u64> = shared.iter().map(|word| word.load(Relaxed)).chain([0]).collect();
    // Pairs with the fence in `Store::allocate`: if the memory was reused, the seal is gone.
    fence(Ordering::Acquire);
    is_sealed(memory, id).then_some(())?;
    let [enough, least, both, looped] =
        std::array::from_fn(|index| memory[store::MATURITY + index].load(Relaxed));
    let (calls, turns) = (words[header::INVOCATIONS], words[header::BACK_EDGES]);
    words[length] = (calls >= enough
        || calls >= least && calls.saturating_add(turns) >= both
        || turns >= looped)
        .into();
    Some(Snapshot(words))
}
