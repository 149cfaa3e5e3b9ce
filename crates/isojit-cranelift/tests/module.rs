//! `IsolatedModule` against a real process isolate, which is this executable again.

use isojit::{
    Client, Compilation, CompileError, Compiler, ErrorKind, Event, FailureKind, Fault, Figure,
    Finished, Isolate, Job, NameForm,
};
use isojit_cranelift::codegen::ir::Function;
use isojit_cranelift::codegen::{Context, settings};
use isojit_cranelift::jit::{JITBuilder, JITModule};
use isojit_cranelift::module::{
    FuncId, FuncOrDataId, Linkage, Module, ModuleError, default_libcall_names,
};
use isojit_cranelift::object::{ObjectBuilder, ObjectModule};
use isojit_cranelift::{
    Cranelift, FailedDefinitions, IsolatedModule, Target, compiled_code, native,
};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const DIVIDE: &str = "function u0:0(i64, i64) -> i64 system_v {
    block0(v0: i64, v1: i64):
        v2 = udiv v0, v1
        return v2
    }";
const INVALID: &str = "function u0:0(i64) -> i32 system_v {
    block0(v0: i64):
        return v0
    }";

fn main() {
    isojit::serve_if_isolate(Cranelift::from_setup);
    one_by_one_gives_the_code_and_the_figures_of_plain_cranelift();
    a_batch_outgrows_the_queue_and_reports_each_outcome();
    damaged_relocations_are_an_error();
    tickets_give_cancel_priority_and_a_deadline();
    a_missing_symbol_is_an_error_and_loses_nothing();
    an_object_can_be_unwound_through();
    a_second_module_gets_its_code_from_the_cache();
    handlers_that_the_jit_would_not_find_are_refused();
    a_submitted_function_is_not_taken_from_the_process();
    half_linked_code_is_never_reported_as_finalised();
    a_pipelined_module_reports_every_failure_when_it_is_finalised();
    println!("11 passed, 0 failed");
}

fn a_pipelined_module_reports_every_failure_when_it_is_finalised() {
    let client = Client::builder(Isolate::current_exe()).isolates(2).queue_capacity(3);
    let mut module = IsolatedModule::new(jit(), client.start().unwrap()).pipelined();
    let (signature, mut context) = (parse(DIVIDE).signature.clone(), Context::new());
    let mut define = |module: &mut IsolatedModule<JITModule>, id, text| {
        context.func = parse(text);
        module.define_function(id, &mut context).unwrap();
        assert!(context.compiled_code().is_none());
    };
    let mut ids = Vec::new();
    for index in 0..20 {
        let name = format!("f{index}");
        ids.push(module.declare_function(&name, Linkage::Local, &signature).unwrap());
        define(&mut module, ids[index], if index == 7 { INVALID } else { DIVIDE });
    }
    define(&mut module, ids[3], DIVIDE);

    let Err(ModuleError::Backend(error)) = module.finalize_definitions() else {
        panic!("invalid IR was finalised")
    };
    let [invalid, twice] = &error.downcast_ref::<FailedDefinitions>().unwrap().failures[..] else {
        panic!("{error}")
    };
    assert_eq!((invalid.id, twice.id), (FuncOrDataId::Func(ids[7]), FuncOrDataId::Func(ids[3])));
    assert!(error.to_string().contains("f7: ") && invalid.to_string().contains("invalid IR"));
    assert!(matches!(twice.error, ModuleError::DuplicateDefinition(_)));

    define(&mut module, ids[7], DIVIDE);
    module.finalize_definitions().unwrap();
    assert!(ids.iter().all(|&id| divide(&module, id) == 42));
}

fn a_second_module_gets_its_code_from_the_cache() {
    let folder = tempfile::tempdir().unwrap();
    for started in [1, 0] {
        let builder = Client::builder(Isolate::current_exe())
            .cache(isojit::Cache::new(folder.path().join("cache")));
        let client = Arc::new(builder.start().unwrap());
        let (mut module, mut context) =
            (IsolatedModule::new(jit(), client.clone()), Context::for_function(parse(DIVIDE)));
        let id = module
            .declare_function(&format!("f{started}"), Linkage::Local, &context.func.signature)
            .unwrap();
        module.define_function(id, &mut context).unwrap();
        module.finalize_definitions().unwrap();
        // SAFETY: that is the function's signature.
        let divide: extern "C" fn(u64, u64) -> u64 =
            unsafe { std::mem::transmute(module.get_finalized_function(id)) };
        assert_eq!((divide(84, 2), client.stats().isolates_started), (42, started));
    }
}

fn jit() -> JITModule {
    JITModule::new(
        JITBuilder::with_flags(&[("opt_level", "speed")], default_libcall_names()).unwrap(),
    )
}

fn parse(text: &str) -> Function {
    cranelift_reader::parse_functions(text).unwrap().remove(0)
}

fn divide(module: &JITModule, id: FuncId) -> u64 {
    // SAFETY: the function is `DIVIDE`, which has this signature.
    let divide: extern "C" fn(u64, u64) -> u64 =
        unsafe { std::mem::transmute(module.get_finalized_function(id)) };
    divide(84, 2)
}

fn one_by_one_gives_the_code_and_the_figures_of_plain_cranelift() {
    let heard = Arc::new(Mutex::new(None));
    let sink = heard.clone();
    let listener = move |_: &Compilation<'_>, event: &Event<'_>| {
        if let Event::Success { graph: Some(graph), result: Some(result), .. } = event {
            let types = graph.node_types(NameForm::Qualified).unwrap().to_vec();
            *sink.lock().unwrap() = Some((
                graph.node_count(),
                types,
                result.data(),
                result.infopoints().unwrap().to_vec(),
            ));
        }
    };
    let client = Client::builder(Isolate::current_exe())
        .identity(Cranelift::expected_identity())
        .listener(listener);
    let mut module = IsolatedModule::new(jit(), client.start().unwrap());
    let mut context = Context::for_function(parse(DIVIDE));
    context.set_disasm(true);
    let id = module.declare_function("divide", Linkage::Local, &context.func.signature).unwrap();
    module.define_function(id, &mut context).unwrap();
    module.finalize_definitions().unwrap();
    assert_eq!(divide(&module, id), 42);
    assert_eq!(context.func.to_string(), parse(DIVIDE).to_string());

    let mut plain = Context::for_function(parse(DIVIDE));
    plain.set_disasm(true);
    let expected = plain.compile(module.isa(), &mut Default::default()).unwrap();
    assert_eq!(context.compiled_code(), Some(expected));
    let (count, types, data, infopoints) = heard.lock().unwrap().take().unwrap();
    assert_eq!(types, ["clif.param.i64", "clif.param.i64", "clif.udiv.i64", "clif.return"]);
    assert_eq!(count, 4);
    assert_eq!(data.get(Figure::TargetCodeSize), Some(expected.code_buffer().len() as u64));
    assert_eq!(data.get(Figure::InfopointsCount), Some(1));
    assert_eq!(infopoints, ["trap int_divz"]);
}

fn a_batch_outgrows_the_queue_and_reports_each_outcome() {
    let client =
        Client::builder(Isolate::current_exe()).isolates(2).queue_capacity(3).start().unwrap();
    let mut module = IsolatedModule::new(jit(), client);
    for index in 0..40 {
        let function = parse(if index == 7 { INVALID } else { DIVIDE });
        let id = module.declare_anonymous_function(&function.signature).unwrap();
        module.submit_function(id, &function).unwrap();
    }
    let mut outcomes = module.wait();
    module.finalize_definitions().unwrap();
    let (_, Err(ModuleError::Backend(error))) = outcomes.remove(7) else {
        panic!("invalid IR compiled")
    };
    let failure = error.downcast_ref::<isojit::Error>().unwrap().failure().unwrap();
    assert_eq!(failure.kind(), FailureKind::Error);
    assert!(failure.reason().starts_with("invalid IR"), "{failure}");
    assert_eq!(outcomes.len(), 39);
    assert!(outcomes.iter().all(|(id, outcome)| outcome.is_ok() && divide(&module, *id) == 42));
}

/// Gives its setup as the code of any task.
struct Constant(Vec<u8>);

impl Compiler for Constant {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        job.succeed(&self.0, None, None)
    }
}

fn damaged_relocations_are_an_error() {
    let caller =
        parse("function u0:0() system_v {\nfn0 = u0:0() system_v\nblock0:\ncall fn0()\nreturn\n}");
    let client = Client::builder(Isolate::current_exe()).start().unwrap();
    let task = Target::new(jit().isa()).task("caller", &caller);
    let code = client.submit(task).unwrap().wait().unwrap().to_vec();
    // Whichever byte it is that moves the relocation to the code's last.
    let last = compiled_code(&caller, &code).unwrap().code_buffer().len() as u8 - 1;
    let changed = (0..code.len()).map(|at| [&code[..at], &[last], &code[at + 1..]].concat());
    let is_moved = |bytes: &Vec<u8>| {
        let compiled = compiled_code(&caller, bytes);
        compiled.is_ok_and(|it| it.buffer.relocs().iter().any(|its| its.offset == u32::from(last)))
    };
    let moved = changed.into_iter().find(is_moved).unwrap();
    for (function, code, cause) in
        [(caller, moved, "outside it"), (parse(DIVIDE), code, "to no name")]
    {
        let isolate = Isolate::thread(|setup| Ok(Constant(setup.into())));
        let mut module =
            IsolatedModule::new(jit(), Client::builder(isolate).setup(code).start().unwrap());
        let id = module.declare_anonymous_function(&function.signature).unwrap();
        let error = module.define_function(id, &mut Context::for_function(function)).unwrap_err();
        assert!(error.to_string().ends_with(cause), "{error}");
    }
}

fn cause(outcome: &Result<impl Sized, ModuleError>) -> &isojit::Error {
    let Err(ModuleError::Backend(error)) = outcome else { panic!("no error of isojit's") };
    error.downcast_ref().unwrap()
}

fn tickets_give_cancel_priority_and_a_deadline() {
    let started = Arc::new(Mutex::new(Vec::new()));
    let sink = started.clone();
    let listener = move |compilation: &Compilation<'_>, event: &Event<'_>| {
        if let Event::Started { .. } = event {
            sink.lock().unwrap().push(compilation.name().to_owned());
        }
    };
    let client = Client::builder(Isolate::current_exe()).crash_at("hangs", Fault::Hang, false);
    let mut module = IsolatedModule::new(jit(), client.listener(listener).start().unwrap());
    let function = parse(DIVIDE);
    let [hangs, low, high, unwanted] = ["hangs", "low", "high", "unwanted"]
        .map(|name| module.declare_function(name, Linkage::Local, &function.signature).unwrap());
    for (id, priority) in [(hangs, 9), (low, 1), (high, 2), (unwanted, 3)] {
        module.set_priority(priority);
        module.submit_function(id, &function).unwrap();
    }
    while started.lock().unwrap().is_empty() {
        std::thread::yield_now();
    }
    assert!(module.ticket(unwanted).unwrap().cancel() && module.ticket(hangs).unwrap().cancel());
    let outcomes = module.wait();
    assert_eq!(*started.lock().unwrap(), ["hangs", "high", "low"]);
    assert_eq!([0, 3].map(|index| cause(&outcomes[index].1).kind()), [ErrorKind::Cancelled; 2]);

    module.set_deadline(Duration::from_millis(50));
    let outcome = module.define_function(hangs, &mut Context::for_function(function.clone()));
    assert_eq!(cause(&outcome).failure().unwrap().kind(), FailureKind::TimedOut);
    module.set_deadline(None);
    module.on_submit(|_, ticket| assert!(ticket.cancel()));
    let outcome = module.define_function(hangs, &mut Context::for_function(function));
    assert_eq!(cause(&outcome).kind(), ErrorKind::Cancelled);
}

fn a_missing_symbol_is_an_error_and_loses_nothing() {
    let mut module =
        IsolatedModule::new(jit(), Client::builder(Isolate::current_exe()).start().unwrap());
    let caller = parse(
        "function u0:1(i64, i64) -> i64 system_v {\nfn0 = u0:0(i64, i64) -> i64 system_v
        block0(v0: i64, v1: i64):\nv2 = call fn0(v0, v1)\nreturn v2\n}",
    );
    let [late, id] = ["late", "caller"]
        .map(|name| module.declare_function(name, Linkage::Local, &caller.signature).unwrap());
    module.define_function(id, &mut Context::for_function(caller)).unwrap();
    assert!(
        cause(&module.finalize_definitions()).to_string().ends_with("can't resolve symbol late")
    );
    module.define_function(late, &mut Context::for_function(parse(DIVIDE))).unwrap();
    module.finalize_definitions().unwrap();
    assert_eq!(divide(&module, id), 42);
}

fn isolated(jit: JITModule) -> IsolatedModule<JITModule> {
    IsolatedModule::new(jit, Client::builder(Isolate::current_exe()).start().unwrap())
}

fn handlers_that_the_jit_would_not_find_are_refused() {
    let catches = parse(
        "function u0:0(i64) -> i64 tail {\nsig0 = () tail
        block0(v0: i64):\ntry_call_indirect v0(), sig0, block1, [ default: block2(exn0) ]
        block1:\nreturn v0\nblock2(v1: i64):\nreturn v1\n}",
    );
    let context = || Context::for_function(catches.clone());
    let mut plain = jit();
    let id = plain.declare_function("catches", Linkage::Local, &catches.signature).unwrap();
    plain.define_function(id, &mut context()).unwrap();
    plain.finalize_definitions().unwrap();
    assert!(
        plain.lookup_wasmtime_exception_data(plain.get_finalized_function(id).addr()).is_some()
    );

    let mut module = isolated(jit());
    let id = module.declare_function("catches", Linkage::Local, &catches.signature).unwrap();
    let refused = module.define_function(id, &mut context());
    assert!(cause(&refused).to_string().contains("catches has exception handlers"));
    module.submit_function(id, &catches).unwrap();
    assert!(cause(&module.wait()[0].1).to_string().contains("catches has exception handlers"));

    module.allow_exception_handlers();
    let mut context = context();
    module.define_function(id, &mut context).unwrap();
    let site = context.compiled_code().unwrap().buffer.call_sites().next().unwrap();
    assert_eq!(site.exception_handlers.len(), 1);
}

fn a_submitted_function_is_not_taken_from_the_process() {
    let mut module = isolated(jit());
    let caller = parse(
        "function u0:1(i64, i64) -> i64 system_v {\nfn0 = u0:0(i64, i64) -> i64 system_v
        block0(v0: i64, v1: i64):\nv2 = call fn0(v0, v1)\nreturn v2\n}",
    );
    // The C library has one too.
    let callee = module.declare_function("ldiv", Linkage::Local, &caller.signature).unwrap();
    let id = module.declare_anonymous_function(&caller.signature).unwrap();
    module.submit_function(callee, &parse(DIVIDE)).unwrap();
    module.define_function(id, &mut Context::for_function(caller)).unwrap();
    assert!(cause(&module.finalize_definitions()).to_string().contains("ldiv is submitted"));
    assert!(module.wait()[0].1.is_ok());
    module.finalize_definitions().unwrap();
    assert_eq!(divide(&module, id), 42);
}

fn half_linked_code_is_never_reported_as_finalised() {
    let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
    builder.symbol("far", std::ptr::without_provenance(1 << 62));
    let mut module = isolated(JITModule::new(builder));
    let takes_address = parse(
        "function u0:1() -> i64 system_v {\nfn0 = colocated u0:0() -> i64 system_v
        block0:\nv0 = func_addr.i64 fn0\nreturn v0\n}",
    );
    module.declare_function("far", Linkage::Import, &takes_address.signature).unwrap();
    let id = module.declare_anonymous_function(&takes_address.signature).unwrap();
    module.define_function(id, &mut Context::for_function(takes_address)).unwrap();
    let first = cause(&module.finalize_definitions()).to_string();
    assert_eq!(cause(&module.finalize_definitions()).to_string(), first);
}

fn an_object_can_be_unwound_through() {
    const MAIN: &str = "#include <execinfo.h>
        int through(int (*)(void));
        static int depth(void) { void *frames[32]; return backtrace(frames, 32); }
        int main(void) { return through(depth) != depth() + 1; }";
    let isa = native::builder().unwrap().finish(settings::Flags::new(settings::builder())).unwrap();
    let object =
        ObjectModule::new(ObjectBuilder::new(isa, "through", default_libcall_names()).unwrap());
    let mut module =
        IsolatedModule::new(object, Client::builder(Isolate::current_exe()).start().unwrap());
    let through = parse(
        "function u0:0(i64) -> i32 system_v {\nsig0 = () -> i32 system_v
        block0(v0: i64):\nv1 = call_indirect sig0, v0()\nreturn v1\n}",
    );
    let id = module.declare_function("through", Linkage::Export, &through.signature).unwrap();
    module.define_function(id, &mut Context::for_function(through)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let bytes = module.finish_with_unwind_info().unwrap().emit().unwrap();
    std::fs::write(folder.path().join("through.o"), bytes).unwrap();
    std::fs::write(folder.path().join("main.c"), MAIN).unwrap();
    assert!(
        Command::new("cc")
            .args(["main.c", "through.o"])
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    assert!(Command::new(folder.path().join("a.out")).status().unwrap().success());
}
