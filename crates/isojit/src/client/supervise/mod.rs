//! Keeping a client supplied with isolates, and holding them to limits. `isojit-process` has what each of
//! them goes through, and `source/` where they come from.

mod stock;
mod supervisor;
mod supplier;
mod survey;

pub(super) use stock::{Held, Role, Stock};
pub(super) use supervisor::Supervisor;
pub(super) use supplier::Supplier;
