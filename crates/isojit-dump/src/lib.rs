//! Graph dumps for [isojit](https://docs.rs/isojit), which re-exports what users need. The rest is
//! **not a public API**.
//!
//! An isolate sends [`Item`]s. The client follows them with [`Scopes`], and gives each graph to
//! its [`Sink`]s, which encode it.
#![forbid(unsafe_code)]

mod bgv;
mod expansion;
mod graph;
mod salver;
mod scopes;
mod sink;
mod text;
mod value;

pub use expansion::{Expansion, ExpansionTree, TreeStyle, grow};
pub use graph::{Category, ClassId, DumpGraph, DumpNode, NodeClass};
pub use scopes::{Item, Placed, ScopeMethod, Scopes};
pub use sink::{Destination, DumpFormat, Sink};
pub use text::{Escaped, file_name_from, printable};
pub use value::Property;
