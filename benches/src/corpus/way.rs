//! The ways of compiling that are compared, and the time that one takes.

use super::Contender;
use crate::{Outcome, machine};
use isojit_cranelift::codegen::ir::{Function, UserExternalName};
use isojit_cranelift::codegen::isa::{OwnedTargetIsa, TargetIsa};
use isojit_cranelift::codegen::{CodegenResult, CompiledCode, Context};
use isojit_cranelift::jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use isojit_cranelift::module::{FuncId, Module, default_libcall_names};
use isojit_cranelift::{IsolatedModule, Target};
use std::hint::black_box;
use std::sync::Mutex;
use std::time::{Duration, Instant};

pub enum Way {
    /// `Context::compile`, on a thread for each context.
    InProcess(&'static str, Vec<Context>),
    /// `submit` and `wait`.
    Tasks(Contender),
    /// `define_function` of a `JITModule`, which with a contender is wrapped in an `IsolatedModule`.
    Module(&'static str, Box<Context>, Option<Contender>),
    /// The same, and then `finalize_definitions`. The `IsolatedModule` is pipelined.
    FrontEnd(&'static str, Box<Context>, Option<Contender>),
}

impl Way {
    pub fn in_process(name: &'static str, threads: usize) -> Self {
        Self::InProcess(name, (0..threads).map(|_| Context::new()).collect())
    }

    pub fn isolated_module(contender: Contender) -> Self {
        Self::Module(contender.name, Context::new().into(), Some(contender))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::InProcess(name, _) | Self::Module(name, ..) | Self::FrontEnd(name, ..) => name,
            Self::Tasks(contender) => contender.name,
        }
    }

    pub fn contender(&self) -> Option<&Contender> {
        match self {
            Self::InProcess(..) => None,
            Self::Tasks(contender) => Some(contender),
            Self::Module(.., contender) | Self::FrontEnd(.., contender) => contender.as_ref(),
        }
    }

    /// A part of it does not link.
    pub fn needs_whole_corpus(&self) -> bool {
        matches!(self, Self::FrontEnd(..))
    }

    /// Wall and CPU time, in milliseconds.
    pub fn time(&mut self, isa: &OwnedTargetIsa, functions: &[Function]) -> Outcome<[f64; 2]> {
        // Cranelift changes what it compiles. Making and freeing the copies is in nobody's time.
        let mut copies = functions.to_vec();
        match self {
            Self::InProcess(_, contexts) => {
                timed(None, || compile_on_threads(contexts, &**isa, &mut copies))
            }
            Self::Tasks(contender) => {
                let target = Target::new(&**isa);
                timed(Some(contender), || {
                    contender.compile(&target, &copies, |code| _ = black_box(code))
                })
            }
            Self::Module(_, context, None) => {
                let builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
                with_module(builder, functions, |mut module| {
                    (timed(None, || define(&mut module, context, &mut copies)), module)
                })
            }
            Self::Module(_, context, Some(contender)) => {
                let builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
                with_module(builder, functions, |module| {
                    let mut module = IsolatedModule::new(module, contender.client.clone());
                    let work = || define(&mut module, context, &mut copies);
                    (timed(Some(contender), work), module.into_inner())
                })
            }
            Self::FrontEnd(_, context, None) => {
                with_module(prepare_link(isa, &mut copies)?, functions, |mut module| {
                    let work = || {
                        define(&mut module, context, &mut copies)?;
                        Ok(module.finalize_definitions()?)
                    };
                    (timed(None, work), module)
                })
            }
            Self::FrontEnd(_, context, Some(contender)) => {
                with_module(prepare_link(isa, &mut copies)?, functions, |module| {
                    let mut module =
                        IsolatedModule::new(module, contender.client.clone()).pipelined();
                    let work = || {
                        define(&mut module, context, &mut copies)?;
                        Ok(module.finalize_definitions()?)
                    };
                    (timed(Some(contender), work), module.into_inner())
                })
            }
        }
    }
}

/// The code is never run, so calls of Wasmtime's own functions can go to the first one of the corpus.
fn prepare_link(isa: &OwnedTargetIsa, functions: &mut [Function]) -> Outcome<JITBuilder> {
    for Function { params, .. } in functions {
        let foreign = params.user_named_funcs().iter().filter(|(_, name)| name.namespace != 0);
        for reference in foreign.map(|(reference, _)| reference).collect::<Vec<_>>() {
            params.reset_user_func_name(reference, UserExternalName::new(0, 0));
        }
    }
    let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
    // The functions' calls reach only so far.
    builder.memory_provider(Box::new(ArenaMemoryProvider::new_with_size(1 << 30)?));
    Ok(builder)
}

/// Gives `work` a module in which `functions` are declared, and frees that afterwards.
fn with_module<T>(
    builder: JITBuilder,
    functions: &[Function],
    work: impl FnOnce(JITModule) -> (Outcome<T>, JITModule),
) -> Outcome<T> {
    let mut module = JITModule::new(builder);
    for function in functions {
        module.declare_anonymous_function(&function.signature)?;
    }
    let (result, module) = work(module);
    // SAFETY: no address was taken from it.
    unsafe { module.free_memory() };
    result
}

fn timed(contender: Option<&Contender>, work: impl FnOnce() -> Outcome<()>) -> Outcome<[f64; 2]> {
    let cpu_time =
        || contender.map_or_else(|| machine::cpu_time(std::process::id()), Contender::cpu_time);
    let (cpu, wall) = (cpu_time(), Instant::now());
    work()?;
    Ok([wall.elapsed(), cpu_time() - cpu].map(|time: Duration| time.as_secs_f64() * 1e3))
}

/// Runs `work` on a cleared context that has `function` for that long.
fn with_function<T>(
    context: &mut Context,
    function: &mut Function,
    work: impl FnOnce(&mut Context) -> T,
) -> T {
    context.clear();
    std::mem::swap(&mut context.func, function);
    let result = work(context);
    std::mem::swap(&mut context.func, function);
    result
}

pub fn compile_here<T>(
    context: &mut Context,
    isa: &dyn TargetIsa,
    function: &mut Function,
    take: impl FnOnce(&CompiledCode) -> T,
) -> CodegenResult<T> {
    with_function(context, function, |context| {
        context.compile(isa, &mut Default::default()).map(take).map_err(|error| error.inner)
    })
}

/// Each thread takes the next function as it comes free, as isolates do. This thread is one of them.
fn compile_on_threads(
    contexts: &mut [Context],
    isa: &dyn TargetIsa,
    functions: &mut [Function],
) -> Outcome<()> {
    let left = Mutex::new(functions.iter_mut());
    let work = |context: &mut Context| {
        std::iter::from_fn(|| left.lock().expect("never poisoned").next())
            .try_for_each(|function| compile_here(context, isa, function, |it| _ = black_box(it)))
    };
    let (own, others) = contexts.split_first_mut().expect("there is a thread");
    std::thread::scope(|scope| {
        let others: Vec<_> = others.iter_mut().map(|it| scope.spawn(|| work(it))).collect();
        work(own)?;
        others.into_iter().try_for_each(|thread| Ok(thread.join().expect("it has panicked")?))
    })
}

fn define(
    module: &mut impl Module,
    context: &mut Context,
    functions: &mut [Function],
) -> Outcome<()> {
    functions.iter_mut().zip(0..).try_for_each(|(function, id)| {
        with_function(context, function, |context| {
            Ok(module.define_function(FuncId::from_u32(id), context)?)
        })
    })
}
