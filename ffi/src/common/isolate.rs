//! Where compilers run. A client takes one, and a compiler in a thread gives one.

use isojit::Isolate;

/// Describes where compilers run. A process starts with the host's environment, with no standard
/// input, and with none of the host's descriptors. What cannot work is an error of `isojit_client_start`.
pub struct isojit_isolate(pub(crate) Option<Isolate>);
