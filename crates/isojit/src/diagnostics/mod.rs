//! What a failure leaves behind, and running it again.

mod bundle;
mod dumping;
mod policy;
mod recording;
mod replay;

pub(crate) use bundle::Bundle;
pub(crate) use dumping::{DumpOptions, Dumper};
pub use policy::FailureAction;
pub(crate) use policy::{Plan, Policy};
pub(crate) use recording::{Recording, Transcript};
pub use replay::{Replay, Replayed};
