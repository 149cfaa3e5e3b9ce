//! The store, as the runtime has it.

use crate::layout::{Parts, header, store};
use crate::space::Space;
use crate::{Profile, ProfileId, ProfileLayout, ProfileView, reader};
use isojit_channel::linux::shared_words::OwnedWords;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, Ordering, fence};
use std::sync::{Arc, Mutex};

/// Offsets in ids are 32 bits of words.
const LARGEST: usize = 32 << 30;
const MOST_REASONS: usize = 128;
/// JVMCI's names.
pub const DEFAULT_REASONS: [&str; 16] = [
    "None",
    "NullCheckException",
    "BoundsCheckException",
    "ClassCastException",
    "ArrayStoreException",
    "UnreachedCode",
    "TypeCheckedInliningViolated",
    "OptimizedTypeCheckViolated",
    "NotCompiledExceptionHandler",
    "Unresolved",
    "JavaSubroutineMismatch",
    "ArithmeticException",
    "RuntimeConstraint",
    "LoopLimitCheck",
    "Aliasing",
    "TransferToInterpreter",
];

/// Why a store or a profile could not be made.
#[derive(Debug)]
pub enum StoreError {
    /// An argument cannot be used.
    Invalid(String),
    /// There is no room.
    TooLarge(&'static str),
    /// The kernel refused.
    Io(io::Error),
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// What `isojit::ProfileStore` wraps, and documents.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

pub(crate) struct Inner {
    pub memory: OwnedWords,
    /// Locked only while forks are held off, so that a child finds it free.
    space: Mutex<Space>,
    pub reasons: Arc<[String]>,
}

impl Store {
    /// A store of `capacity` bytes, whose reasons for deoptimisation have these names.
    pub fn new(capacity: usize, reasons: &[&str]) -> Result<Self, StoreError> {
        let names: String = reasons.iter().map(|name| name.replace('\n', " ") + "\n").collect();
        if !(8 << 10..=LARGEST).contains(&capacity)
            || reasons.len() > MOST_REASONS
            || names.len() > 4000
        {
            let message =
                "a profile store has from 8 KiB to 32 GiB, and up to 128 reasons in 4,000 bytes";
            return Err(StoreError::Invalid(message.into()));
        }
        let memory = OwnedWords::new(capacity / 8, store::WORDS)?;
        // Relaxed: nobody else has the store yet.
        memory[store::NAMES_LENGTH].store(names.len() as u64, Ordering::Relaxed);
        for (word, bytes) in memory[store::NAMES..].iter().zip(names.as_bytes().chunks(8)) {
            let padded = std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
            word.store(u64::from_ne_bytes(padded), Ordering::Relaxed);
        }
        let space = Space::new(store::WORDS, memory.len()).into();
        let store = Self(Arc::new(Inner { reasons: reader::reasons_in(&memory), memory, space }));
        store.set_maturity([1000, 120, 3000, 8000]);
        Ok(store)
    }

    /// Sets the thresholds of maturity, in the order of the store's header.
    pub fn set_maturity(&self, thresholds: [u64; 4]) {
        for (word, value) in self.0.memory[store::MATURITY..].iter().zip(thresholds) {
            // Relaxed: each is a threshold by itself.
            word.store(value, Ordering::Relaxed);
        }
    }

    /// A new profile, with every count 0.
    pub fn allocate(&self, layout: &ProfileLayout) -> Result<Profile, StoreError> {
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        let (length, shape) = layout.build(self.0.reasons.len())?;
        let offset = self.0.with_space(|space| space.take(length));
        let offset = offset.ok_or(StoreError::TooLarge("the profile store is full"))?;
        // Relaxed: only uniqueness matters.
        let id = ProfileId::from_bits(
            u64::from(SERIAL.fetch_add(1, Ordering::Relaxed)) << 32 | offset as u64,
        );
        let words = &self.0.memory[offset..offset + length];
        // Pairs with the second fence in `reader::copy`: a reader of the freed profile that sees any
        // of these stores also sees its seal gone.
        fence(Ordering::Release);
        // Relaxed: the seal publishes them.
        words.iter().for_each(|word| word.store(0, Ordering::Relaxed));
        shape.iter().for_each(|&(index, value)| words[index].store(value, Ordering::Relaxed));
        // Release pairs with the first fence in `reader::copy`.
        words[header::SEAL].store(id.seal(), Ordering::Release);
        Ok(Profile { store: self.0.clone(), id, length, parts: Parts::decode(shape[0].1) })
    }

    /// A view of any live profile, as a compiler would get it.
    pub fn view(&self, id: ProfileId) -> Option<ProfileView> {
        ProfileView::new(reader::copy(&self.0.memory, id)?, Some(self.0.reasons.clone()))
    }

    /// Whether `id` names a profile that is not freed.
    pub fn is_live(&self, id: ProfileId) -> bool {
        reader::is_sealed(&self.0.memory, id)
    }
}

impl AsFd for Store {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.memory.as_fd()
    }
}

impl Inner {
    pub fn with_space<T>(&self, change: impl FnOnce(&mut Space) -> T) -> T {
        self.memory.without_forks(|used| {
            let space = &mut *isojit_channel::lock(&self.space);
            let result = change(space);
            *used = space.frontier;
            result
        })
    }
}
