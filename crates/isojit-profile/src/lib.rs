//! Profiles for [isojit](https://docs.rs/isojit), which re-exports what users need. The rest is
//! **not a public API**.
//!
//! The runtime counts in a [`Store`], which isolates map read-only. Everything in it is a
//! 64-bit word. Counting is a plain load and store, so an update may be lost but never tears.
//! `docs/profiles.md` has the layout.
#![forbid(unsafe_code)]

mod layout;
mod profile;
mod reader;
mod space;
mod store;
mod view;

pub use layout::{ProfileLayout, RecordKind, Site};
pub use profile::{Profile, ProfileId, Record};
pub use reader::{Snapshot, StoreReader};
pub use store::{DEFAULT_REASONS, Store, StoreError};
pub use view::{CodeKind, ProfileView, Rows};
