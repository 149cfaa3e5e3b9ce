//! How far inlining may grow a frame. A recursion pays for the growth at every level, and could
//! overflow a stack that it fitted before.

use crate::tiered::plan::instructions;
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use std::cell::OnceCell;

/// Bytes of growth for a function that still makes a call. Any call could lead back to it: through
/// the host, a pointer, or a function that is redefined later.
pub(super) const GROWTH_WITH_CALLS: u32 = 64;
/// Bytes of growth for one that makes none, and so is on a stack at most once.
pub(super) const GROWTH_OF_A_LEAF: u32 = 1024;

pub(super) struct FrameLimit<'a> {
    original: &'a Function,
    isa: &'a dyn TargetIsa,
    original_frame: OnceCell<u32>,
}

impl<'a> FrameLimit<'a> {
    pub fn new(original: &'a Function, isa: &'a dyn TargetIsa) -> Self {
        Self { original, isa, original_frame: OnceCell::new() }
    }

    /// Whether the original may be replaced with `grown`. Only the register allocator knows the
    /// spills, so this compiles both, unless their stack slots already decide.
    pub fn allows(&self, grown: &Function) -> bool {
        let calls = instructions(grown).any(|inst| grown.dfg.insts[inst].opcode().is_call());
        let growth = if calls { GROWTH_WITH_CALLS } else { GROWTH_OF_A_LEAF };
        let slots = self.original.fixed_stack_size();
        if grown.fixed_stack_size() > slots.saturating_add(growth) {
            return false;
        }
        let original =
            || *self.original_frame.get_or_init(|| self.frame(self.original).unwrap_or(slots));
        self.frame(grown).is_some_and(|frame| {
            let least_original = frame.saturating_sub(growth);
            least_original <= slots || least_original <= original()
        })
    }

    /// Its slots, spills, saved registers and outgoing arguments. `None` if it does not compile.
    fn frame(&self, function: &Function) -> Option<u32> {
        let mut context = Context::for_function(function.clone());
        let code = context.compile(self.isa, &mut ControlPlane::default()).ok()?;
        code.buffer.frame_layout().map(|frame| frame.frame_to_fp_offset)
    }
}
