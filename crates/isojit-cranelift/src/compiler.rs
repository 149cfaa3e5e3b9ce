//! The isolate's side: Cranelift's passes, one by one.

use crate::dump;
use crate::figures::{Ir, Machine};
use crate::request::{Header, build_isa};
use crate::tiered::isolate::{instrument, optimise};
use crate::tiered::plan::{self, Plan};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CodegenError, CodegenResult, Context, incremental_cache, print_errors};
use isojit::{CompileError, Compiler, Expansion, Finished, Job, ProfileId, Stage};

/// Targets whose ISA is kept built.
const CACHED_TARGETS: usize = 8;

/// Cranelift as an isojit [`Compiler`].
///
/// Its front-end stage reads and verifies the IR; its back-end stage optimises it and emits code.
/// The code is the same, byte for byte, as `Context::compile` gives.
pub struct Cranelift {
    context: Context,
    registers: regalloc2::Ctx,
    targets: Vec<(Vec<u8>, OwnedTargetIsa)>,
    identity: String,
}

impl Cranelift {
    /// Makes the compiler. It needs no setup, since each request names its target; the signature
    /// is the one that [`isojit::serve_if_isolate`] and [`isojit::Isolate::thread`] take.
    pub fn from_setup(_setup: &[u8]) -> Result<Self, CompileError> {
        let (context, registers) = (Context::new(), regalloc2::Ctx::default());
        Ok(Self { context, registers, targets: Vec::new(), identity: Self::expected_identity() })
    }

    /// The identity of this build, for [`isojit::ClientBuilder::identity`]. Cranelift's IR crosses
    /// only between equal versions, so a client whose isolate is another program should set it.
    pub fn expected_identity() -> String {
        format!("isojit-cranelift 1, Cranelift {}", cranelift_codegen::VERSION)
    }

    fn isa(&mut self, target: &[u8]) -> Result<OwnedTargetIsa, CompileError> {
        if let Some((_, isa)) = self.targets.iter().find(|(known, _)| known == target) {
            return Ok(isa.clone());
        }
        let isa = build_isa(target)?;
        self.targets.truncate(CACHED_TARGETS - 1);
        self.targets.insert(0, (target.to_vec(), isa.clone()));
        Ok(isa)
    }
}

impl Compiler for Cranelift {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        let outcome = self.compile_request(job);
        // Freed now, while the client is busy with the result, and not in the next task's time.
        self.context.clear();
        self.context.func = Function::new();
        outcome
    }
}

impl Cranelift {
    fn compile_request(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        job.phase("decode")?;
        let unreadable = |error| {
            CompileError::new(format!(
                "the request is not IR of Cranelift {}: {error}",
                cranelift_codegen::VERSION
            ))
        };
        let (header, function): (Header<'_>, _) =
            postcard::from_bytes(job.request()).map_err(unreadable)?;
        let isa = &*self.isa(header.target)?;
        job.attach("input.clif", || format!("{}\n{function}", header_of(isa)));
        job.open_scope(job.name(), None);
        self.context.func = function;
        let name = job.name();
        let root = job.expand(|| Expansion::new(name));
        let mut passes = Passes { context: &mut self.context, job };
        passes.run("verify", |context| context.verify_if(isa))?;
        if let Some(plan) = &header.plan {
            passes.follow(plan, root, isa)?;
        }
        passes.job.tier_finished(Stage::Frontend, Some(&Ir::new(&passes.context.func)))?;
        passes.optimise(isa)?;

        job.phase("codegen")?;
        let Context { func, domtree, .. } = &self.context;
        let stencil = isa
            .compile_function(
                func,
                domtree,
                &mut self.registers,
                header.disassemble,
                &mut ControlPlane::default(),
            )
            .map_err(|error| explain(error, &self.context))?;
        let graph = Ir::new(func);
        job.tier_finished(Stage::Backend, Some(&graph))?;
        let (stencil, code) = incremental_cache::serialize_compiled(stencil);
        let code = match header.plan {
            Some(_) => [postcard::to_stdvec(&func.params)?, code?].concat(),
            None => code?,
        };
        job.succeed(&code, Some(&graph), Some(&Machine(stencil.apply_params(&func.params))))
    }
}

struct Passes<'a, 'j> {
    context: &'a mut Context,
    job: &'a mut Job<'j>,
}

impl Passes<'_, '_> {
    fn run(
        &mut self,
        name: &str,
        pass: impl FnOnce(&mut Context) -> CodegenResult<()>,
    ) -> Result<(), CompileError> {
        self.job.phase(name)?;
        pass(self.context).map_err(|error| explain(error, self.context))?;
        self.job.dump(format_args!("after {name}"), |graph| dump::build(&self.context.func, graph));
        Ok(())
    }

    fn follow(&mut self, plan: &Plan, root: u32, isa: &dyn TargetIsa) -> Result<(), CompileError> {
        let (function, name) = (
            &mut self.context.func,
            if matches!(plan, Plan::Count(_)) { "instrument" } else { "inline" },
        );
        self.job.phase(name)?;
        match plan {
            Plan::Count(counting) => {
                let size = plan::instructions(function).count() as u64;
                self.job.note_ir_size(
                    ProfileId::from_bits(counting.profile),
                    plan::IR_KIND,
                    size,
                )?;
                instrument(function, counting, isa.default_call_conv());
            }
            Plan::Optimise(profile) => optimise(function, *profile, root, isa, self.job)?,
        }
        self.run(name, |context| context.verify_if(isa))
    }

    /// The passes of `Context::optimize`, in its order.
    fn optimise(&mut self, isa: &dyn TargetIsa) -> Result<(), CompileError> {
        if isa.flags().enable_nan_canonicalization() {
            self.run("canonicalize_nans", |context| context.canonicalize_nans(isa))?;
        }
        self.run("eliminate_unreachable_code", |context| {
            context.flowgraph();
            context.eliminate_unreachable_code(isa)
        })?;
        self.run("remove_constant_phis", |context| {
            context.remove_constant_phis(isa)?;
            context.func.dfg.resolve_all_aliases();
            Ok(())
        })?;
        if isa.flags().opt_level() != OptLevel::None {
            self.run("egraph", |context| context.egraph_pass(isa, &mut ControlPlane::default()))?;
        }
        Ok(())
    }
}

/// The lines of a CLIF file that give it these settings.
pub(crate) fn header_of(isa: &dyn TargetIsa) -> String {
    let pair = |flag: cranelift_codegen::settings::Value| {
        format!(" {}={}", flag.name, flag.value_string())
    };
    let (shared, specific): (String, String) =
        (isa.flags().iter().map(pair).collect(), isa.isa_flags().into_iter().map(pair).collect());
    format!("set{shared}\ntarget {}{specific}\n", isa.triple())
}

fn explain(error: CodegenError, context: &Context) -> CompileError {
    match error {
        CodegenError::Unsupported(_)
        | CodegenError::ImplLimitExceeded
        | CodegenError::CodeTooLarge => CompileError::permanent_bailout(error.to_string()),
        CodegenError::Verifier(errors) => {
            let first = errors.0.first().map(ToString::to_string).unwrap_or_default();
            let function = context.func.clone();
            CompileError::new(format!("invalid IR: {first}")).with_trace(move |out| {
                out.push(&print_errors::pretty_verifier_error(&function, None, errors));
                Ok(())
            })
        }
        error => error.into(),
    }
}
