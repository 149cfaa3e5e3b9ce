//! The words that both sides use.

use super::status::same_numbers;
use isojit::{CompilerHandle, FailureKind, NameForm, Stage};

/// The handle of a graph, a result or a trace that the compiler lent for one event.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_compiler_handle {
    pub bits: u64,
}

impl From<CompilerHandle> for isojit_compiler_handle {
    fn from(handle: CompilerHandle) -> Self {
        Self { bits: handle.to_bits() }
    }
}

/// An `ISOJIT_NAME_FORM_` number: how node types are spelled.
pub type isojit_name_form = u32;
/// Short, such as "iadd".
pub const ISOJIT_NAME_FORM_SIMPLE: isojit_name_form = 1;
/// In full, such as "clif.iadd.i64".
pub const ISOJIT_NAME_FORM_QUALIFIED: isojit_name_form = 2;
same_numbers!(NameForm: ISOJIT_NAME_FORM_SIMPLE = Simple, ISOJIT_NAME_FORM_QUALIFIED = Qualified);

/// An `ISOJIT_STAGE_` number.
pub type isojit_stage = u32;
/// Parsing and high-level optimisation.
pub const ISOJIT_STAGE_FRONTEND: isojit_stage = 1;
/// Lowering and code generation.
pub const ISOJIT_STAGE_BACKEND: isojit_stage = 2;
same_numbers!(Stage: ISOJIT_STAGE_FRONTEND = Frontend, ISOJIT_STAGE_BACKEND = Backend);

/// An `ISOJIT_FAILURE_` number.
pub type isojit_failure_kind = u32;
/// The compiler or the runtime declined, for now or for good.
pub const ISOJIT_FAILURE_BAILOUT: isojit_failure_kind = 1;
/// The task was cancelled while it ran. This is a temporary bailout.
pub const ISOJIT_FAILURE_CANCELLED: isojit_failure_kind = 2;
/// The compiler reported an error or panicked.
pub const ISOJIT_FAILURE_ERROR: isojit_failure_kind = 3;
/// The isolate died.
pub const ISOJIT_FAILURE_CRASHED: isojit_failure_kind = 4;
/// The isolate was killed at the task's deadline.
pub const ISOJIT_FAILURE_TIMED_OUT: isojit_failure_kind = 5;
/// The isolate was killed at the task's memory limit.
pub const ISOJIT_FAILURE_OUT_OF_MEMORY: isojit_failure_kind = 6;
/// The isolate was killed for sending nonsense.
pub const ISOJIT_FAILURE_PROTOCOL: isojit_failure_kind = 7;
same_numbers!(FailureKind:
    ISOJIT_FAILURE_BAILOUT = Bailout, ISOJIT_FAILURE_CANCELLED = Cancelled,
    ISOJIT_FAILURE_ERROR = Error, ISOJIT_FAILURE_CRASHED = Crashed,
    ISOJIT_FAILURE_TIMED_OUT = TimedOut, ISOJIT_FAILURE_OUT_OF_MEMORY = OutOfMemory,
    ISOJIT_FAILURE_PROTOCOL = Protocol,
);
