//! Modules through a real, confined isolate, which is this executable again.

use isojit::{
    Client, Compilation, CompileError, Compiler, Event, FailureKind, Fault, Figure, Finished,
    Isolate, Job, Sandbox, Task,
};
use isojit_wasmtime::wasmtime::{Config, Engine, Instance, Store};
use isojit_wasmtime::{IsolatedEngine, Wasmtime};
use std::ffi::OsString;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const DOUBLE: &str = r#"(module (func (export "double") (param i32) (result i32) (i32.add (local.get 0) (local.get 0))))"#;

fn a_cached_module_loads_without_an_isolate_unless_the_engine_differs() {
    let (folder, wasm) = (tempfile::tempdir().unwrap(), wat::parse_str(DOUBLE).unwrap());
    let compile = |name: &str, engine| {
        let builder =
            Client::builder(Isolate::current_exe()).cache(isojit::Cache::new(folder.path()));
        let client = Arc::new(builder.start().unwrap());
        // SAFETY: the isolate is this program's Wasmtime.
        let module = unsafe { IsolatedEngine::new(engine, client.clone()) }.compile(name, &*wasm);
        (module.ok().map(|it| it.text().to_vec()), client.stats().isolates_started)
    };
    let (code, _) = compile("first", Engine::default());
    assert_eq!(compile("second", Engine::default()), (Some(code.unwrap()), 0));
    assert_eq!(compile("first", Engine::new(Config::new().consume_fuel(true)).unwrap()), (None, 1));
}

fn a_rejected_task_keeps_its_place_in_the_cache() {
    let (folder, wasm) = (tempfile::tempdir().unwrap(), wat::parse_str(DOUBLE).unwrap());
    let start = || {
        let builder =
            Client::builder(Isolate::current_exe()).cache(isojit::Cache::new(folder.path()));
        let client = Arc::new(builder.start().unwrap());
        // SAFETY: the isolate is this program's Wasmtime.
        (unsafe { IsolatedEngine::new(Engine::default(), client.clone()) }, client)
    };
    let task = || Task::new("double", &*wasm).cache(isojit::CacheUse::WithoutName);
    let (engine, client) = start();
    engine.submit(task()).unwrap().wait().unwrap();
    client.shutdown(isojit::Shutdown::Drain(Duration::from_secs(60))).unwrap();
    let Err(rejected) = engine.submit(task()) else { panic!("the client is shut down") };
    let again = start().0;
    let module = again.submit(rejected.into_task()).unwrap();
    module.wait().unwrap();
    assert!(module.ticket().summary().unwrap().is_cached());
}

fn a_module_is_compiled_for_the_cpu_that_its_request_names() {
    let client = Client::builder(isolate()).identity(IsolatedEngine::expected_identity());
    let client = client.sandbox(Sandbox::Required).start().unwrap();
    let wasm = wat::parse_str(DOUBLE.replace("i32.add (local.get 0)", "i32.popcnt")).unwrap();
    let compile = |flags: &str| {
        let text = format!("\x0disojit-target{}-unknown-linux-gnu{flags}", std::env::consts::ARCH);
        let request = [&wasm[..], &[0, text.len() as u8 | 0x80, 0], text.as_bytes()].concat();
        let code = client.submit(Task::new("t", request)).unwrap().wait()?;
        // SAFETY: the isolate is this program's Wasmtime.
        let module =
            unsafe { isojit_wasmtime::wasmtime::Module::deserialize(&Engine::default(), &*code) };
        Ok::<_, isojit::Error>(module.unwrap().text().to_vec())
    };
    if cfg!(target_arch = "x86_64") {
        let has_popcnt = |code: Vec<u8>| code.windows(2).any(|it| it == [0x0f, 0xb8]);
        assert!(
            !has_popcnt(compile("").unwrap())
                && has_popcnt(compile(" has_sse42 has_popcnt").unwrap())
        );
    }
    assert!(compile(" enable_pinned_reg").unwrap_err().to_string().contains("no feature of a CPU"));
    assert_eq!(IsolatedEngine::expected_identity().matches('.').count(), 2);
}

/// `.ci/cluster` makes this program its workers' compiler, and runs it again with a relay's command.
fn isolate() -> Isolate {
    let relay = std::env::var("ISOJIT_RELAY").ok();
    let command = |line: String| {
        line.split(' ')
            .skip(1)
            .fold(Isolate::command(line.split(' ').next().unwrap()), Isolate::arg)
    };
    relay.map_or_else(Isolate::current_exe, command)
}

/// Wasmtime, with a crash planted for one constant.
struct Planted(Wasmtime);

impl Compiler for Planted {
    fn identity(&self) -> &str {
        self.0.identity()
    }

    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        let has_it = job.request().windows(4).any(|code| code == [0x41, 0xed, 0xbd, 0x01]);
        assert!(!has_it, "i32.const 0x5eed");
        self.0.compile(job)
    }
}

/// `program` is `isojit`, which finds `wasm-tools` on the path.
fn a_bundle_shrinks(program: OsString) {
    let function =
        |n| format!("(func (param i32) (result i32) (i32.mul (local.get 0) (i32.const {n})))");
    let wasm =
        wat::parse_str(format!("(module {})", (0x5ee0..0x5f00).map(function).collect::<String>()));
    let folder = tempfile::tempdir().unwrap();
    let client = Client::builder(Isolate::current_exe()).diagnostics(folder.path()).start();
    // SAFETY: the isolate is this program's Wasmtime.
    unsafe { IsolatedEngine::new(Engine::default(), client.unwrap()) }
        .compile("m", wasm.unwrap())
        .unwrap_err();
    let run = |words: &[&str]| {
        let mut isojit = Command::new(&program);
        isojit.args(words).arg("--").arg(std::env::current_exe().unwrap());
        isojit.current_dir(&folder).output().unwrap()
    };
    let ran = run(&["shrink", "1-m", "-o", "small"]);
    assert!(ran.status.success(), "{ran:?}");
    let text = std::fs::read_to_string(folder.path().join("small/smallest.wat")).unwrap();
    assert!(text.contains("i32.const 24301") && text.lines().count() < 20, "{text}");
    assert_eq!(run(&["replay", "small"]).status.code(), Some(1));
}

fn main() {
    isojit::serve_if_isolate(|_| Ok(Planted(Wasmtime::new(Engine::default()))));
    std::env::var_os("ISOJIT")
        .map_or_else(|| println!("skipped: shrinking, without ISOJIT"), a_bundle_shrinks);
    a_cached_module_loads_without_an_isolate_unless_the_engine_differs();
    a_rejected_task_keeps_its_place_in_the_cache();
    a_module_is_compiled_for_the_cpu_that_its_request_names();
    let (wasm, figures) = (wat::parse_str(DOUBLE).unwrap(), Arc::new(Mutex::new(Vec::new())));
    let sink = figures.clone();
    let listener = move |_: &Compilation<'_>, event: &Event<'_>| {
        if let Event::Success { graph: None, result: Some(result), .. } = event {
            *sink.lock().unwrap() = result.data().iter().collect();
        }
    };
    let client = Arc::new(
        Client::builder(isolate())
            .sandbox(Sandbox::Required)
            .listener(listener)
            .crash_at("stuck", Fault::Hang, false)
            .start()
            .unwrap(),
    );
    // SAFETY: the isolate is this program's Wasmtime.
    let isolated = |engine| unsafe { IsolatedEngine::new(engine, client.clone()) };
    let engine = isolated(Engine::default());

    let stuck =
        engine.submit(Task::new("stuck", &*wasm).deadline(Duration::from_millis(100))).unwrap();
    assert_eq!(stuck.wait().unwrap_err().failure().unwrap().kind(), FailureKind::TimedOut);

    let invalid = engine
        .compile("invalid", wat::parse_str(DOUBLE.replace("i32.add", "f64.add")).unwrap())
        .unwrap_err();
    assert!(
        invalid.failure().unwrap().is_permanent() && invalid.to_string().contains("type mismatch"),
        "{invalid}"
    );

    let module = engine.compile("double", &*wasm).unwrap();
    let mut store = Store::new(engine.engine(), ());
    let double = Instance::new(&mut store, &module, &[])
        .unwrap()
        .get_typed_func::<i32, i32>(&mut store, "double")
        .unwrap();
    assert_eq!(double.call(&mut store, 21).unwrap(), 42);
    let marks = module.address_map().unwrap().count() as u64;
    assert_eq!(
        *figures.lock().unwrap(),
        [(Figure::TargetCodeSize, module.text().len() as u64), (Figure::MarksCount, marks)]
    );

    let mismatch = isolated(Engine::new(Config::new().consume_fuel(true)).unwrap())
        .compile("double", wasm)
        .unwrap_err()
        .to_string();
    assert!(mismatch.contains("settings must match") && mismatch.contains("fuel"), "{mismatch}");
    println!("5 passed, 0 failed");
}
