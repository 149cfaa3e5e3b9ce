//! What a long life costs the process.

use crate::*;
use isojit_cranelift::module::DataDescription;

pub const TESTS: &[Test] = &[
    finalising_adds_no_mappings,
    redefinitions_run_in_flat_memory,
    freed_jits_run_in_flat_memory,
    a_dropped_jit_keeps_only_what_it_uses,
];

fn size(small: u64, full: u64) -> u64 {
    if std::env::var_os("ISOJIT_FULL_SIZE").is_some() { full } else { small }
}

/// Mappings, and KiB of address space and of private memory.
fn usage() -> [u64; 3] {
    let read = |name| std::fs::read_to_string(format!("/proc/self/{name}")).unwrap();
    let status = read("status");
    let field =
        |name| status.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse();
    [read("maps").lines().count() as u64, field("VmSize:").unwrap(), field("RssAnon:").unwrap()]
}

/// What all but the first tenth of the steps add to `usage`.
fn growth(what: &str, steps: u64, mut step: impl FnMut(u64)) -> [u64; 3] {
    (0..steps / 10).for_each(&mut step);
    let before = usage();
    (steps / 10..steps).for_each(step);
    let after = usage();
    println!(
        "{steps} {what}: mappings, KiB of address space and of memory go from {before:?} to {after:?}"
    );
    [0, 1, 2].map(|index| after[index].saturating_sub(before[index]))
}

fn finalising_adds_no_mappings(client: &Arc<Client>) {
    let mut jit = jit(client);
    let [mappings, ..] = growth("definitions", size(1000, 40_000), |number| {
        let (data, mut cell) =
            (jit.declare_anonymous_data(number % 2 == 0, false).unwrap(), DataDescription::new());
        cell.define_zeroinit(8);
        jit.define_data(data, &cell).unwrap();
        let id = submit(&mut jit, &format!("f{number}"), adds(number));
        jit.finalize().unwrap();
        assert_eq!(entry(&jit, id)(1), number + 1);
    });
    assert!(mappings < 100);
    // SAFETY: no call is running.
    unsafe { jit.free_memory() };
}

fn redefinitions_run_in_flat_memory(client: &Arc<Client>) {
    // It has room for 256 bodies, unless they are freed.
    let mut jit = jit_with(client, JitOptions::default().address_space(256 * 4096));
    let leaf = submit(&mut jit, "leaf", adds(0));
    let top = submit(&mut jit, "top", calls(leaf));
    jit.finalize().unwrap();
    let [mappings, _, memory] = growth("redefinitions", size(1500, 1_000_000), |number| {
        if number % 10 == 0 {
            promote(&jit, top);
        }
        jit.redefine_function(leaf, &adds(number)).unwrap();
        jit.finalize().unwrap();
        // SAFETY: no call is running.
        unsafe { jit.free_replaced(jit.checkpoint()) };
        assert_eq!(entry(&jit, top)(1), number + 1);
    });
    assert!(mappings < 10 && memory < 1024);
}

fn freed_jits_run_in_flat_memory(client: &Arc<Client>) {
    let [mappings, space, memory] = growth("JITs", size(1000, 100_000), |number| {
        let mut jit = jit(client);
        let id = submit(&mut jit, "f", adds(number));
        jit.finalize().unwrap();
        assert_eq!(entry(&jit, id)(1), number + 1);
        // It is still compiling when its JIT goes.
        jit.tier_up(id).unwrap();
        // SAFETY: no call is running.
        unsafe { jit.free_memory() };
    });
    assert!(mappings < 10 && space < 1 << 18 && memory < 1024);
}

fn a_dropped_jit_keeps_only_what_it_uses(client: &Arc<Client>) {
    let mut functions = Vec::new();
    let [_, space, _] = growth("dropped JITs", 100, |number| {
        let mut jit = jit(client);
        jit.tier_up_after(1);
        let id = submit(&mut jit, "f", adds(number));
        jit.finalize().unwrap();
        functions.push(entry(&jit, id));
    });
    assert!(space < 1 << 18);
    assert!(functions.iter().zip(0..).all(|(function, number)| function(1) == number + 1));
}
