//! A tiered JIT. `host` runs in the client and `isolate` in the compiler. Both use `plan`, which is
//! what they send each other, and `freedom`, which says what may be done to a function.

mod freedom;
#[allow(unsafe_code, reason = "it writes code and swaps it in")]
pub(crate) mod host;
pub(crate) mod isolate;
pub(crate) mod plan;
