//! What isojit's cross-process tests share: a compiler that does as it is told, the checker of the
//! event grammar, and a client that is held to it.

mod against_ir;
pub mod cluster;
pub mod dead_disk;
pub mod decode;
pub mod forbidden;
mod grammar;
mod history;
mod misdeeds;
pub mod one_task;
mod released;
mod rig;
mod sample;
mod scribble;
mod script;

pub use against_ir::{check_dumps, files_in, open_dump};
pub use grammar::Grammar;
pub use history::{History, describe};
pub use misdeeds::commit;
pub use released::{has_released_flags, released_names};
pub use rig::{Gate, PATIENCE, Rig, eventually, failure, is_gone, text};
pub use script::{ODD_STRINGS, Scripted};
