//! How a JIT is set up.

/// The options of [`TieredJit::with_options`](super::TieredJit::with_options). The defaults are
/// those of [`TieredJit::new`](super::TieredJit::new).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct JitOptions {
    pub(super) address_space: Option<usize>,
    pub(super) single_tier: bool,
    pub(super) fail_in_define: bool,
}

impl JitOptions {
    /// The address space to reserve for code and data, up to 2 GiB. Only what is used takes memory.
    /// The default is 1 GiB or, if the process has a limit, at most a sixteenth of what is left of it.
    pub fn address_space(mut self, bytes: usize) -> Self {
        self.address_space = Some(bytes);
        self
    }

    /// Compiles each function once, with the ISA's own `opt_level`. It needs no profile store.
    pub fn single_tier(mut self, single: bool) -> Self {
        self.single_tier = single;
        self
    }

    /// Has `define_function` return a failed compilation as its error, as other modules do.
    /// By default it returns `Ok`, leaves `ctx.compiled_code()` empty, and
    /// [`finalize`](super::TieredJit::finalize) reports the failure.
    pub fn fail_in_define(mut self, fail: bool) -> Self {
        self.fail_in_define = fail;
        self
    }
}
