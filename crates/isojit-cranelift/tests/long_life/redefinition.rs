//! Giving a function another body.

use crate::*;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub const TESTS: &[Test] = &[
    callers_that_inlined_the_old_body_are_recompiled,
    a_caller_that_went_past_the_stub_follows_its_callee,
    a_thread_never_sees_an_older_body_while_code_is_freed,
    an_undefined_function_falls_back_and_can_be_defined_again,
];

fn callers_that_inlined_the_old_body_are_recompiled(client: &Arc<Client>) {
    let mut jit = jit(client);
    let calls_left = Arc::new(Mutex::new(0));
    let sink = calls_left.clone();
    jit.on_install(move |it| *sink.lock().unwrap() = it.code.buffer.call_sites().count());
    let leaf = submit(&mut jit, "leaf", adds(1));
    let middle = submit(&mut jit, "middle", calls(leaf));
    let (top, other) = (submit(&mut jit, "top", calls(middle)), submit(&mut jit, "other", adds(5)));
    jit.finalize().unwrap();
    let address = jit.get_finalized_function(leaf);
    [other, top].into_iter().for_each(|id| promote(&jit, id));
    assert_eq!(*calls_left.lock().unwrap(), 0);

    jit.redefine_function(leaf, &adds(2)).unwrap();
    assert_eq!(entry(&jit, top)(10), 11);
    jit.finalize().unwrap();
    assert_eq!((jit.tier(top), jit.tier(other), jit.tier_ups().len()), (Some(1), Some(2), 1));
    assert_eq!((entry(&jit, top)(10), jit.get_finalized_function(leaf)), (12, address));
    jit.tier_ups().iter().for_each(|ticket| _ = ticket.wait().unwrap());
    assert_eq!((jit.tier(top), entry(&jit, top)(10)), (Some(2), 12));

    jit.redefine_function(leaf, &invalid()).unwrap();
    assert!(jit.finalize().unwrap_err().dependants.is_empty());
    assert_eq!((jit.tier(top), entry(&jit, top)(10), entry(&jit, leaf)(1)), (Some(2), 12, 3));
}

fn a_caller_that_went_past_the_stub_follows_its_callee(client: &Arc<Client>) {
    let mut jit = jit(client);
    let leaf = submit(&mut jit, "leaf", adds(1));
    let middle = submit(&mut jit, "middle", calls(leaf));
    let top = submit(&mut jit, "top", calls(middle));
    jit.finalize().unwrap();
    promote(&jit, middle);
    // It has never run, so it inlines nothing.
    jit.tier_up(top).unwrap().wait().unwrap();
    jit.redefine_function(leaf, &adds(2)).unwrap();
    jit.finalize().unwrap();
    // SAFETY: no call is running.
    unsafe { jit.free_replaced(jit.checkpoint()) };
    assert_eq!(entry(&jit, top)(10), 12);
}

fn a_thread_never_sees_an_older_body_while_code_is_freed(client: &Arc<Client>) {
    const BODIES: u64 = 150;
    let mut jit = jit(client);
    jit.tier_up_after(3);
    let freed = Arc::new(AtomicU64::new(0));
    let sink = freed.clone();
    jit.on_free(move |_| _ = sink.fetch_add(1, SeqCst));
    let leaf = submit(&mut jit, "leaf", adds(0));
    let top = submit(&mut jit, "top", calls(leaf));
    jit.finalize().unwrap();
    let (call, finalised, ended) = (entry(&jit, top), AtomicU64::new(0), AtomicU64::new(0));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while let least @ ..=BODIES = finalised.load(SeqCst) {
                let got = call(0);
                assert!((least..=BODIES).contains(&got), "body {got} after {least}");
                ended.fetch_add(1, SeqCst);
            }
        });
        for body in 1..=BODIES {
            jit.redefine_function(leaf, &adds(body)).unwrap();
            jit.finalize().unwrap();
            finalised.store(body, SeqCst);
            let (checkpoint, before) = (jit.checkpoint(), ended.load(SeqCst));
            while ended.load(SeqCst) == before || body % 3 == 0 && jit.tier(top) != Some(2) {
                std::thread::yield_now();
            }
            // SAFETY: the one call that may have been running at the checkpoint has ended.
            unsafe { jit.free_replaced(checkpoint) };
        }
        finalised.store(u64::MAX, SeqCst);
    });
    assert!(freed.load(SeqCst) > BODIES);
}

fn an_undefined_function_falls_back_and_can_be_defined_again(client: &Arc<Client>) {
    extern "C" fn interpret(value: u64) -> u64 {
        value + 100
    }
    let mut jit = jit(client);
    let leaf = submit(&mut jit, "leaf", adds(1));
    let top = submit(&mut jit, "top", calls(leaf));
    // SAFETY: it has the signature.
    unsafe { jit.set_fallback(leaf, interpret as *const u8).unwrap() };
    jit.finalize().unwrap();
    promote(&jit, top);
    assert_eq!(entry(&jit, top)(1), 2);
    jit.undefine_function(leaf).unwrap();
    assert_eq!((entry(&jit, top)(1), jit.tier(leaf)), (101, None));
    jit.submit_function(leaf, &adds(3)).unwrap();
    jit.finalize().unwrap();
    assert_eq!(entry(&jit, top)(1), 4);
}
