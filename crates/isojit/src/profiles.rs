//! The profile store, as a runtime has it.

use crate::{Error, ErrorKind, Profile, ProfileId, ProfileLayout, ProfileView};
use isojit_profile::{DEFAULT_REASONS, Store, StoreError};
use std::fmt;

/// Memory in which a runtime counts, and which isolates can read but not write. Clones share it, and
/// it may outlive clients. Only what is used takes memory.
#[derive(Clone)]
pub struct ProfileStore(pub(crate) Store);

impl ProfileStore {
    /// A store of `capacity` bytes, from 8 KiB to 32 GiB, with JVMCI's 16 reasons for deoptimisation.
    pub fn new(capacity: usize) -> Result<Self, Error> {
        Self::with_reasons(capacity, &DEFAULT_REASONS)
    }

    /// A store whose reasons for deoptimisation, numbered from 0, have these names. There may be up to
    /// 128, in 4,000 bytes. Each takes a word in every profile.
    pub fn with_reasons(capacity: usize, reasons: &[&str]) -> Result<Self, Error> {
        Store::new(capacity, reasons).map(Self).map_err(explain)
    }

    /// Sets when a profile with `i` invocations and `b` back edges is mature: if `i ≥ invocations`, if
    /// `i ≥ least_invocations` and `i + b ≥ both`, or if `b ≥ back_edges`. The defaults are 1000, 120, 3000 and 8000.
    pub fn set_maturity(
        &self,
        invocations: u64,
        least_invocations: u64,
        both: u64,
        back_edges: u64,
    ) {
        self.0.set_maturity([invocations, least_invocations, both, back_edges]);
    }

    /// A new profile, with every count 0. A full store, or a profile of over 128 MiB, is
    /// [`ErrorKind::TooLarge`].
    pub fn allocate(&self, layout: &ProfileLayout) -> Result<Profile, Error> {
        self.0.allocate(layout).map_err(explain)
    }

    /// A view of any live profile, as a compiler would get it.
    pub fn view(&self, id: ProfileId) -> Option<ProfileView> {
        self.0.view(id)
    }
}

fn explain(error: StoreError) -> Error {
    match error {
        StoreError::Invalid(message) => Error::new(ErrorKind::InvalidArgument, message),
        StoreError::TooLarge(message) => Error::new(ErrorKind::TooLarge, message),
        StoreError::Io(cause) => Error::io("make a profile store", cause),
    }
}

impl fmt::Debug for ProfileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ProfileStore")
    }
}
