//! What listeners learn of Cranelift's IR and code.

use cranelift_codegen::ir::{Function, Inst, Opcode, Value};
use cranelift_codegen::{CompiledCode, FinalizedMachExceptionHandler};
use isojit::{CodeInfo, CompileError, Figure, Graph, NameForm, ResultData, Supply};
use std::cell::OnceCell;
use std::sync::OnceLock;

/// A node of a function's graph.
#[derive(Clone, Copy)]
pub(crate) enum Node {
    Parameter(Value),
    Instruction(Inst),
}

/// Each block's parameters and then its instructions, in layout order.
pub(crate) fn nodes(function: &Function) -> impl Iterator<Item = Node> + '_ {
    function.layout.blocks().flat_map(|block| {
        let parameters = function.dfg.block_params(block).iter().copied().map(Node::Parameter);
        parameters.chain(function.layout.block_insts(block).map(Node::Instruction))
    })
}

/// Cranelift gives it only through `Display`, which would take most of the time of listing node types.
fn name_of(opcode: Opcode) -> &'static str {
    static NAMES: [OnceLock<String>; 256] = [const { OnceLock::new() }; 256];
    const _: () = assert!(size_of::<Opcode>() == 1);
    NAMES[opcode as usize].get_or_init(|| opcode.to_string())
}

impl Node {
    /// Such as `iadd`.
    fn simple_name(self, function: &Function) -> &'static str {
        match self {
            Self::Parameter(_) => "param",
            Self::Instruction(inst) => name_of(function.dfg.insts[inst].opcode()),
        }
    }

    /// Such as `clif.iadd.i64`.
    fn qualified_name(self, function: &Function) -> String {
        let name = self.simple_name(function);
        let ty = match self {
            Self::Parameter(value) => function.dfg.value_type(value),
            Self::Instruction(inst) => function.dfg.ctrl_typevar(inst),
        };
        if ty.is_invalid() { format!("clif.{name}") } else { format!("clif.{name}.{ty}") }
    }
}

pub(crate) struct Ir<'a> {
    function: &'a Function,
    count: OnceCell<usize>,
}

impl<'a> Ir<'a> {
    pub fn new(function: &'a Function) -> Self {
        Self { function, count: OnceCell::new() }
    }
}

impl Graph for Ir<'_> {
    fn node_count(&self) -> usize {
        *self.count.get_or_init(|| nodes(self.function).count())
    }

    fn node_types(&self, form: NameForm, out: &mut Supply<'_>) -> Result<(), CompileError> {
        nodes(self.function).for_each(|node| match form {
            NameForm::Qualified => out.push(&node.qualified_name(self.function)),
            _ => out.push(node.simple_name(self.function)),
        });
        Ok(())
    }
}

pub(crate) struct Machine(pub CompiledCode);

impl CodeInfo for Machine {
    fn data(&self) -> ResultData {
        let buffer = &self.0.buffer;
        let handlers = buffer.call_sites().flat_map(|site| site.exception_handlers);
        let handlers = handlers
            .filter(|handler| !matches!(handler, FinalizedMachExceptionHandler::Context(_)));
        let data = ResultData::new()
            .with(Figure::TargetCodeSize, buffer.total_size().into())
            .with(Figure::ExceptionHandlersCount, handlers.count() as u64)
            .with(
                Figure::InfopointsCount,
                (buffer.traps().len() + buffer.call_sites().count()) as u64,
            )
            .with(Figure::MarksCount, buffer.get_srclocs_sorted().len() as u64)
            .with(Figure::DataPatchesCount, buffer.relocs().len() as u64);
        buffer.frame_layout().map_or(data, |frame| {
            data.with(Figure::TotalFrameSize, frame.frame_to_fp_offset.into())
        })
    }

    fn infopoints(&self, out: &mut Supply<'_>) -> Result<(), CompileError> {
        let traps = self.0.buffer.traps().iter().map(|trap| (trap.offset, Some(trap.code)));
        // A call is known by its return address, which may also be where the next trap is.
        let calls = self.0.buffer.call_sites().map(|site| (site.ret_addr.saturating_sub(1), None));
        let mut infopoints: Vec<_> = calls.chain(traps).collect();
        infopoints.sort_by_key(|&(offset, _)| offset);
        // Most of a function's traps have one code.
        let (mut last, mut reason) = (None, String::new());
        for (_, trap) in infopoints {
            let Some(code) = trap else {
                out.push("call");
                continue;
            };
            if last.replace(code) != trap {
                reason = format!("trap {code}");
            }
            out.push(&reason);
        }
        Ok(())
    }
}
