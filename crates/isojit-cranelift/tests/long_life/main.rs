//! A `TieredJit` in a REPL or a server: it is redefined, freed, and carries on after failures.
//!
//! `ISOJIT_FULL_SIZE=1` gives the tests of growth their full sizes, which want a release build.

mod failures;
mod growth;
mod redefinition;

use isojit::{Client, Isolate, ProfileStore};
use isojit_cranelift::codegen::ir::Function;
use isojit_cranelift::codegen::isa::OwnedTargetIsa;
use isojit_cranelift::codegen::settings::{self, Flags};
use isojit_cranelift::jit::JITBuilder;
use isojit_cranelift::module::{FuncId, Linkage, Module, default_libcall_names};
use isojit_cranelift::{Cranelift, JitOptions, TieredJit, native};
use std::sync::Arc;

type Test = fn(&Arc<Client>);

fn main() {
    isojit::serve_if_isolate(Cranelift::from_setup);
    let store = ProfileStore::new(1 << 26).unwrap();
    let client =
        Arc::new(Client::builder(Isolate::current_exe()).profiles(&store).start().unwrap());
    let tests = [redefinition::TESTS, growth::TESTS, failures::TESTS].concat();
    tests.iter().for_each(|test| test(&client));
    println!("{} passed, 0 failed", tests.len());
}

fn isa() -> OwnedTargetIsa {
    native::builder().unwrap().finish(Flags::new(settings::builder())).unwrap()
}

fn builder() -> JITBuilder {
    JITBuilder::with_isa(isa(), default_libcall_names())
}

/// Nothing gets hot by itself.
fn jit_with(client: &Arc<Client>, options: JitOptions) -> TieredJit {
    let mut jit = TieredJit::with_options(builder(), isa(), client.clone(), options).unwrap();
    jit.tier_up_after(u64::MAX);
    jit
}

fn jit(client: &Arc<Client>) -> TieredJit {
    jit_with(client, JitOptions::default())
}

/// A function from `v0` to an `i64`.
fn function(preamble: &str, body: &str) -> Function {
    let text =
        format!("function u0:0(i64) -> i64 system_v {{\n{preamble}\nblock0(v0: i64):\n{body}\n}}");
    cranelift_reader::parse_functions(&text).unwrap().remove(0)
}

fn adds(number: u64) -> Function {
    function("", &format!("v1 = iconst.i64 {number}\nv2 = iadd v0, v1\nreturn v2"))
}

fn calls(callee: FuncId) -> Function {
    let callee = format!("fn0 = colocated u0:{}(i64) -> i64 system_v", callee.as_u32());
    function(&callee, "v1 = call fn0(v0)\nreturn v1")
}

fn invalid() -> Function {
    function("", "v1 = iconst.i32 1\nreturn v1")
}

fn declare(jit: &mut TieredJit, name: &str) -> FuncId {
    jit.declare_function(name, Linkage::Local, &adds(0).signature).unwrap()
}

fn submit(jit: &mut TieredJit, name: &str, function: Function) -> FuncId {
    let id = declare(jit, name);
    jit.submit_function(id, &function).unwrap();
    id
}

fn entry(jit: &TieredJit, id: FuncId) -> extern "C" fn(u64) -> u64 {
    // SAFETY: every function here has this signature.
    unsafe { std::mem::transmute(jit.get_finalized_function(id)) }
}

fn promote(jit: &TieredJit, id: FuncId) {
    entry(jit, id)(0);
    jit.tier_up(id).unwrap().wait().unwrap();
}
