//! What fails costs only itself.

use crate::*;
use isojit_cranelift::codegen::Context;
use isojit_cranelift::module::{DataDescription, FuncOrDataId, ModuleError};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub const TESTS: &[Test] = &[
    a_failure_names_its_dependants_and_can_be_mended,
    what_cannot_be_linked_fails_by_itself_and_without_a_panic,
    a_full_address_space_fails_what_does_not_fit,
    define_fills_the_context,
    what_cannot_count_starts_in_tier_2,
    // Last, since it cannot be undone.
    a_ban_on_executable_memory_is_an_error,
];

fn a_failure_names_its_dependants_and_can_be_mended(client: &Arc<Client>) {
    let mut jit = jit(client);
    let bad = submit(&mut jit, "bad", invalid());
    let (table, mut data) =
        (jit.declare_anonymous_data(false, false).unwrap(), DataDescription::new());
    data.define_zeroinit(8);
    let reference = jit.declare_func_in_data(bad, &mut data);
    data.write_function_addr(0, reference);
    jit.define_data(table, &data).unwrap();
    let by_table = function(
        "gv0 = symbol colocated u1:0\nsig0 = (i64) -> i64 system_v",
        "v1 = symbol_value.i64 gv0\nv2 = load.i64 v1\nv3 = call_indirect sig0, v2(v0)\nreturn v3",
    );
    let near = submit(&mut jit, "near", by_table);
    let (far, fine) = (submit(&mut jit, "far", calls(near)), submit(&mut jit, "fine", adds(1)));
    let failed = jit.finalize().unwrap_err();
    let message = failed.to_string();
    assert!(message.starts_with("cannot finalise bad: error: invalid IR"), "{message}");
    assert!(message.ends_with("(needed by near, far)"), "{message}");
    assert_eq!((failed.failures.len(), jit.dependants(bad)), (1, vec![near, far]));
    assert_eq!(entry(&jit, fine)(1), 2);

    let missing = declare(&mut jit, "missing");
    jit.submit_function(bad, &calls(missing)).unwrap();
    let failed = jit.finalize().unwrap_err().to_string();
    assert_eq!(
        failed,
        "cannot finalise missing: it is used, and has no code (needed by bad, near, far)"
    );
    jit.submit_function(missing, &adds(7)).unwrap();
    jit.finalize().unwrap();
    assert_eq!(entry(&jit, far)(1), 8);
    assert!(matches!(jit.submit_function(bad, &adds(1)), Err(ModuleError::DuplicateDefinition(_))));

    let again = submit(&mut jit, "again", invalid());
    #[expect(deprecated)]
    let failures = jit.finalize_definitions().unwrap();
    assert!(matches!(failures[..], [(id, ModuleError::Backend(_))] if id == again));
}

fn what_cannot_be_linked_fails_by_itself_and_without_a_panic(client: &Arc<Client>) {
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    let mut jit = jit(client);
    let signature = adds(0).signature.clone();
    let [nowhere, nul, labs] = ["nowhere", "a\0b", "labs"]
        .map(|name| jit.declare_function(name, Linkage::Import, &signature).unwrap());
    let (holder, mut data) =
        (jit.declare_data("holder", Linkage::Local, true, false).unwrap(), DataDescription::new());
    data.define_zeroinit(8);
    let reference = jit.declare_func_in_data(nowhere, &mut data);
    data.write_function_addr(0, reference);
    jit.define_data(holder, &data).unwrap();
    let address = |name| function(name, "v1 = func_addr.i64 fn0\nreturn v1");
    let symbol = |name| function(name, "v1 = symbol_value.i64 gv0\nreturn v1");
    let cases = [
        (calls(nowhere), "it refers to nowhere, which is not defined"),
        (calls(nul), "which is not defined"),
        (calls(FuncId::from_u32(999)), "which is not declared"),
        (address("fn0 = %Probestack()"), "__cranelift_probestack, which is not defined"),
        (symbol("gv0 = symbol colocated u1:0"), "it refers to holder, which could not be linked"),
        (symbol("gv0 = symbol u7:0"), "which is not declared"),
    ];
    let cases = cases.map(|(function, cause)| {
        let id = jit.declare_anonymous_function(&signature).unwrap();
        jit.submit_function(id, &function).map(|()| (FuncOrDataId::Func(id), cause)).unwrap()
    });
    // A near call reaches the host, however far away that is.
    let fine = submit(&mut jit, "fine", calls(labs));
    std::panic::set_hook(Box::new(|_| _ = PANICS.fetch_add(1, SeqCst)));
    let failed = jit.finalize();
    let thread_local = jit.declare_anonymous_data(true, true);
    drop(std::panic::take_hook());
    let failures = failed.unwrap_err().failures;
    assert_eq!((failures.len(), PANICS.load(SeqCst)), (cases.len() + 1, 0));
    for (failure, (id, cause)) in failures.iter().zip(cases) {
        assert!(failure.id == id && failure.to_string().ends_with(cause), "{failure}");
    }
    assert!(thread_local.is_err() && entry(&jit, fine)(-5i64 as u64) == 5);
}

fn a_full_address_space_fails_what_does_not_fit(client: &Arc<Client>) {
    let mut jit = jit_with(client, JitOptions::default().address_space(4 << 20));
    let [small, large] = [8, usize::MAX].map(|size| {
        let (id, mut data) =
            (jit.declare_anonymous_data(true, false).unwrap(), DataDescription::new());
        data.define_zeroinit(size);
        jit.define_data(id, &data).map(|()| id).unwrap()
    });
    let failed = jit.finalize().unwrap_err();
    assert_eq!(
        failed.to_string(),
        format!("cannot finalise {large}: the JIT's address space of 4194304 bytes is full")
    );
    assert_eq!(jit.get_finalized_data(small).1, 8);
    for bytes in [0, 1, 3 << 30] {
        let options = JitOptions::default().address_space(bytes);
        assert!(TieredJit::with_options(builder(), isa(), client.clone(), options).is_err());
    }
}

fn define_fills_the_context(client: &Arc<Client>) {
    for fails in [false, true] {
        let mut jit = jit_with(client, JitOptions::default().fail_in_define(fails));
        let (good, bad) = (declare(&mut jit, "good"), declare(&mut jit, "bad"));
        let mut context = Context::for_function(function("", "v1 = udiv v0, v0\nreturn v1"));
        context.set_disasm(true);
        jit.define_function(good, &mut context).unwrap();
        let code = context.compiled_code().unwrap().clone();
        assert!(code.vcode.is_some() && !code.buffer.traps().is_empty());
        jit.on_install(move |installed| assert!(*installed.code == code));
        context.func = invalid();
        assert_eq!(jit.define_function(bad, &mut context).is_err(), fails);
        assert!(context.compiled_code().is_none());
        assert_eq!((jit.finalize().is_ok(), entry(&jit, good)(9)), (fails, 1));
    }
}

fn what_cannot_count_starts_in_tier_2(client: &Arc<Client>) {
    let narrow_callee = function(
        "sig0 = ()",
        "brif v0, block1, block2\nblock1:\nreturn v0
        block2:\nv1 = ireduce.i32 v0\ncall_indirect sig0, v1()\nreturn v0",
    );
    // Cranelift cannot convert 128 bits, but its optimiser finds that it need not.
    let only_optimised = function(
        "",
        "v1 = uextend.i128 v0\nv2 = fcvt_from_uint.f64 v1\nv3 = bitcast.i64 v2
        v4 = iconst.i8 1\nv5 = select v4, v0, v3\nreturn v5",
    );
    let mut jit = jit(client);
    let ids = [("narrow", narrow_callee), ("wide", only_optimised)]
        .map(|(name, it)| submit(&mut jit, name, it));
    jit.finalize().unwrap();
    for id in ids {
        assert_eq!((jit.tier(id), entry(&jit, id)(6)), (Some(2), 6));
        jit.tier_up(id).unwrap().wait().unwrap();
    }
}

fn a_ban_on_executable_memory_is_an_error(client: &Arc<Client>) {
    let mut before = jit(client);
    let id = submit(&mut before, "f", adds(1));
    // SAFETY: it takes only numbers.
    if unsafe {
        libc::prctl(
            libc::PR_SET_MDWE,
            libc::PR_MDWE_REFUSE_EXEC_GAIN as libc::c_ulong,
            0u64,
            0u64,
            0u64,
        )
    } != 0
    {
        return println!("not tested: a ban on executable memory needs Linux 6.3");
    }
    let cause = "cannot make memory executable: Permission denied";
    assert!(
        before.finalize().unwrap_err().to_string().contains(cause) && before.tier(id).is_none()
    );
    let error = TieredJit::new(builder(), isa(), client.clone()).err().unwrap();
    assert!(error.to_string().contains(cause), "{error}");
}
