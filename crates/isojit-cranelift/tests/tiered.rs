//! `TieredJit` against a real process isolate, which is this executable again.

use isojit::{Client, ClientBuilder, Fault, Isolate, ProfileStore};
use isojit_cranelift::codegen::{Context, settings};
use isojit_cranelift::jit::JITBuilder;
use isojit_cranelift::module::{
    DataDescription, FuncId, Linkage, Module, ModuleError, default_libcall_names,
};
use isojit_cranelift::{Cranelift, TieredJit, native};
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

fn main() {
    isojit::serve_if_isolate(Cranelift::from_setup);
    (0..25).for_each(a_random_program_gives_the_same_in_both_tiers);
    code_is_swapped_while_threads_call_it();
    a_crash_in_tier_2_leaves_tier_1_running();
    an_inlined_callee_keeps_its_data();
    a_callees_read_only_load_is_repeated();
    a_queue_that_others_have_filled_loses_no_function();
    println!("6 passed, 0 failed");
}

fn client() -> ClientBuilder {
    Client::builder(Isolate::current_exe()).profiles(&ProfileStore::new(1 << 20).unwrap())
}

/// Function `n` is `u0:n`, and takes and returns an `i64`. Data `u1:n` is 8 writable bytes of `n + 1`.
fn compile(text: &str, client: impl Into<Arc<Client>>, threshold: u64) -> (TieredJit, Vec<FuncId>) {
    let isa = native::builder().unwrap().finish(settings::Flags::new(settings::builder())).unwrap();
    let mut jit =
        TieredJit::new(JITBuilder::with_isa(isa.clone(), default_libcall_names()), isa, client)
            .unwrap();
    jit.tier_up_after(threshold);
    for byte in 1..3 {
        let (id, mut data) =
            (jit.declare_anonymous_data(true, false).unwrap(), DataDescription::new());
        data.define([byte; 8].into());
        jit.define_data(id, &data).unwrap();
        assert!(matches!(jit.define_data(id, &data), Err(ModuleError::DuplicateDefinition(_))));
    }
    let functions = cranelift_reader::parse_functions(text).unwrap();
    let declare = |function: &isojit_cranelift::codegen::ir::Function| {
        jit.declare_function(&function.name.to_string(), Linkage::Local, &function.signature)
            .unwrap()
    };
    let ids: Vec<_> = functions.iter().map(declare).collect();
    ids.iter().zip(functions).for_each(|(&id, function)| {
        jit.define_function(id, &mut Context::for_function(function)).unwrap()
    });
    jit.finalize().unwrap();
    (jit, ids)
}

fn entry(jit: &TieredJit, id: FuncId) -> extern "C" fn(u64) -> u64 {
    // SAFETY: every function here has this signature.
    unsafe { std::mem::transmute(jit.get_finalized_function(id)) }
}

/// Each function loops, and in the loop switches between arithmetic, a direct call and an indirect
/// call with two targets. It calls only earlier functions, so it ends.
fn random_program(random: &mut fastrand::Rng) -> String {
    let mut text =
        "function u0:0(i64) -> i64 system_v {\nblock0(v0: i64):\nv1 = imul v0, v0\nreturn v1\n}\n"
            .to_owned();
    for n in 1..6 {
        let [a, b, c] = [(); 3].map(|()| random.u32(..n));
        let [x, y] =
            [(); 2].map(|()| random.choice(["iadd", "isub", "imul", "bxor", "rotl"]).unwrap());
        let (turns, salt, rarely) =
            (random.u32(1..4), random.u32(..), (1u32 << random.u32(..8)) - 1);
        write!(text, "function u0:{n}(i64) -> i64 system_v {{
            sig0 = (i64) -> i64 system_v
            fn0 = colocated u0:{a} sig0\n fn1 = colocated u0:{b} sig0\n fn2 = colocated u0:{c} sig0
        block0(v0: i64):
            v1 = iconst.i64 {turns}\n v2 = iconst.i64 {salt}\n v3 = iconst.i64 1\n v4 = iconst.i64 {rarely}\n v5 = iconst.i32 3
            jump block1(v1, v0)
        block1(v10: i64, v11: i64):
            v12 = {x} v11, v2\n v13 = ireduce.i32 v12\n v14 = band v13, v5
            br_table v14, block4, [block2, block3]
        block2:
            v20 = {y} v12, v10\n jump block5(v20)
        block3:
            v30 = call fn0(v12)\n jump block5(v30)
        block4:
            v40 = func_addr.i64 fn1\n v41 = func_addr.i64 fn2\n v42 = ushr v12, v5\n v43 = band v42, v4\n v44 = select v43, v40, v41
            v45 = call_indirect sig0, v44(v42)\n jump block5(v45)
        block5(v50: i64):
            v51 = iadd v50, v11\n v52 = isub v10, v3
            brif v52, block1(v52, v51), block6
        block6:
            return v51
        }}\n").unwrap();
    }
    text
}

fn a_random_program_gives_the_same_in_both_tiers(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (jit, ids) = compile(&random_program(&mut random), client().start().unwrap(), u64::MAX);
    let inputs: Vec<_> =
        (0..600).map(|_| (ids[random.usize(..ids.len())], random.u64(..))).collect();
    let results = || inputs.iter().map(|&(id, input)| entry(&jit, id)(input)).collect::<Vec<_>>();
    let first = results();
    assert!(ids.iter().all(|&id| jit.tier(id) == Some(1)));
    for &id in &ids {
        jit.tier_up(id).unwrap().wait().unwrap();
        assert!(jit.tier(id) == Some(2) && results() == first, "seed {seed}, {id}");
    }
}

fn code_is_swapped_while_threads_call_it() {
    let text = random_program(&mut fastrand::Rng::with_seed(99));
    let (jit, ids) = compile(&text, client().start().unwrap(), 50);
    let (function, done) = (entry(&jit, ids[5]), AtomicBool::new(false));
    let expected: Vec<_> = (0..8).map(|input| function(input)).collect();
    std::thread::scope(|scope| {
        let call = || {
            while !done.load(Ordering::SeqCst) {
                assert!((0..8).map(|input| function(input)).eq(expected.iter().copied()));
            }
        };
        scope.spawn(call);
        scope.spawn(call);
        while jit.tier(ids[5]) != Some(2) {
            std::thread::yield_now();
        }
        done.store(true, Ordering::SeqCst);
    });
    assert_eq!(entry(&jit, ids[5]) as usize, function as usize);
}

fn a_crash_in_tier_2_leaves_tier_1_running() {
    // Tier 1 gets past the fault by the one retry that the limit allows.
    let bundles = tempfile::tempdir().unwrap();
    let client =
        client().crash_at("u0:0", Fault::Segv, true).diagnostics(bundles.path()).problem_limit(1);
    let (jit, ids) =
        compile(&random_program(&mut fastrand::Rng::with_seed(0)), client.start().unwrap(), 1);
    assert_eq!(entry(&jit, ids[0])(3), 9);
    assert!(jit.tier_ups()[0].wait().unwrap_err().to_string().contains("SIGSEGV"));
    assert!((0..100).all(|input| entry(&jit, ids[0])(input) == input * input));
    assert_eq!((jit.tier(ids[0]), jit.tier_ups().len()), (Some(1), 1));
}

/// The last function's result for 5, which must be the same in both tiers.
fn in_both_tiers(text: &str) -> u64 {
    let (jit, ids) = compile(text, client().start().unwrap(), u64::MAX);
    let id = *ids.last().unwrap();
    let first = entry(&jit, id)(5);
    jit.tier_up(id).unwrap().wait().unwrap();
    assert_eq!(entry(&jit, id)(5), first);
    first
}

fn an_inlined_callee_keeps_its_data() {
    let text = "function u0:0(i64) -> i64 system_v {
            gv0 = symbol colocated u1:1
        block0(v0: i64):
            v1 = symbol_value.i64 gv0\n v2 = load.i64 v1\n return v2
        }
        function u0:1(i64) -> i64 system_v {
            gv0 = symbol colocated u1:0\n fn0 = colocated u0:0(i64) -> i64 system_v
        block0(v0: i64):
            v1 = symbol_value.i64 gv0\n v2 = load.i64 v1\n v3 = call fn0(v0)\n v4 = iadd v2, v3\n return v4
        }";
    assert_eq!(in_both_tiers(text), 0x0303_0303_0303_0303);
}

fn a_callees_read_only_load_is_repeated() {
    let text = "function u0:0(i64) -> i64 system_v {
        block0(v0: i64):
            v1 = load.i64 notrap readonly can_move v0\n return v1
        }
        function u0:1(i64) -> i64 system_v {
            gv0 = symbol colocated u1:0\n fn0 = colocated u0:0(i64) -> i64 system_v
        block0(v0: i64):
            v1 = symbol_value.i64 gv0\n store v0, v1\n v2 = call fn0(v1)
            v3 = iadd v2, v2\n store v3, v1\n v4 = call fn0(v1)\n return v4
        }";
    assert_eq!(in_both_tiers(text), 10);
}

fn a_queue_that_others_have_filled_loses_no_function() {
    let client = Arc::new(client().queue_capacity(1).manual_dispatch(true).start().unwrap());
    client.submit(isojit::Task::new("another's", "")).unwrap();
    let (jit, ids) = compile(&random_program(&mut fastrand::Rng::with_seed(0)), client, u64::MAX);
    assert_eq!(entry(&jit, ids[0])(3), 9);
}
