//! What a failure leaves behind.

mod bundle;
mod dumping;
mod policy;
mod recording;

pub(crate) use bundle::Bundle;
pub(crate) use dumping::{DumpOptions, Dumper};
pub use policy::FailureAction;
pub(crate) use policy::{FailureCounts, FailurePolicy, Response};
pub(crate) use recording::{Answer, Question, Recording, Transcript};
