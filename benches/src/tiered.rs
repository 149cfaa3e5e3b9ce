//! What tier 2 gains over plain Cranelift, and what reading a profile saves over asking.

use crate::probe::{self, Drill, Order};
use crate::rounds::{Report, Rounds, median};
use crate::{Outcome, machine};
use isojit::{ProfileLayout, ProfileStore, RecordKind};
use isojit_cranelift::TieredJit;
use isojit_cranelift::codegen::Context;
use isojit_cranelift::codegen::ir::Function;
use isojit_cranelift::jit::{JITBuilder, JITModule};
use isojit_cranelift::module::{FuncId, Linkage, Module, default_libcall_names};
use std::hint::black_box;
use std::time::Instant;

const ROUNDS: usize = 21;
const BRANCHES: u32 = 1000;
/// A name, its CLIF, an argument to warm up with, and one to measure with.
const PROGRAMS: [(&str, &str, u64, u64); 4] = [
    ("interpreter", include_str!("../programs/interpreter.clif"), 100, 1_000_000),
    ("sort", include_str!("../programs/sort.clif"), 64, 4096),
    ("recursion", include_str!("../programs/recursion.clif"), 15, 33),
    ("no_calls", include_str!("../programs/no_calls.clif"), 100, 100_000),
];

fn define(module: &mut impl Module, functions: &[Function]) -> Outcome<()> {
    for function in functions {
        module.declare_function(&function.name.to_string(), Linkage::Local, &function.signature)?;
    }
    for (function, id) in functions.iter().zip(0..) {
        module
            .define_function(FuncId::from_u32(id), &mut Context::for_function(function.clone()))?;
    }
    Ok(())
}

/// The result, and the milliseconds.
fn call(main: *const u8, argument: u64) -> (u64, f64) {
    // SAFETY: the first function of each program has this signature.
    let main: extern "C" fn(u64) -> u64 = unsafe { std::mem::transmute(main) };
    let start = Instant::now();
    (main(argument), start.elapsed().as_secs_f64() * 1e3)
}

pub fn measure() -> Outcome<Report> {
    let (isa, store, main) =
        (crate::corpus::isa()?, ProfileStore::new(1 << 24)?, FuncId::from_u32(0));
    let client = std::sync::Arc::new(
        crate::limited(isojit::Isolate::current_exe()).profiles(&store).start()?,
    );
    let builder = || JITBuilder::with_isa(isa.clone(), default_libcall_names());
    let mut rounds = Rounds::default();
    for (name, text, small, large) in PROGRAMS {
        let functions = cranelift_reader::parse_functions(text)?;
        let (mut plain, mut tiered) =
            (JITModule::new(builder()), TieredJit::new(builder(), isa.clone(), client.clone())?);
        define(&mut plain, &functions)?;
        define(&mut tiered, &functions)?;
        plain.finalize_definitions()?;
        tiered.finalize()?;
        let (plain, tiers) =
            (plain.get_finalized_function(main), tiered.get_finalized_function(main));
        // The JIT decides by itself what is hot. Without on-stack replacement, that takes many short calls.
        (0..2000).for_each(|_| _ = call(tiers, small));
        tiered.tier_ups().iter().try_for_each(|ticket| ticket.wait().map(drop))?;
        let (expected, mut mains) = (call(plain, large).0, [("plain", plain), ("tier2", tiers)]);
        for _ in 0..ROUNDS {
            rounds.shuffle(&mut mains);
            for (tier, main) in mains {
                let (result, time) = call(main, large);
                assert_eq!(result, expected, "{name} gives another result in {tier}");
                rounds.add(&format!("{name}_{tier}_ms"), time);
            }
        }
    }
    profile_reads(&store, &mut rounds)?;
    let mut report = rounds.report();
    let speedups = PROGRAMS.map(|(name, ..)| {
        let [key, over, under] =
            ["speedup", "plain_ms", "tier2_ms"].map(|what| format!("{name}_{what}"));
        report.ratio(&key, &rounds, &over, &under)
    });
    report.figure(
        "tier2_speedup",
        speedups.iter().product::<f64>().powf(1.0 / speedups.len() as f64),
    );
    report.figure("tier2_worst", speedups.into_iter().fold(f64::MAX, f64::min));
    report.ratio("query_over_profile_read", &rounds, "query_ns", "profile_read_ns");
    Ok(report)
}

fn profile_reads(store: &ProfileStore, rounds: &mut Rounds) -> Outcome<()> {
    let mut layout = ProfileLayout::new(BRANCHES);
    (0..BRANCHES).for_each(|position| _ = layout.record(position, RecordKind::Branch));
    let profile = store.allocate(&layout)?;
    (0..BRANCHES)
        .filter_map(|position| profile.record(position))
        .for_each(|record| record.count_branch(true));
    let mut view = store.view(profile.id()).ok_or("the profile is gone")?;
    view.force_mature();
    let [here, there] = machine::two_cpus()?;
    machine::pin(here);
    let client = crate::limited(isojit::Isolate::current_exe()).setup(probe::SETUP).start()?;
    for _ in 0..ROUNDS {
        let times = Order { drill: Drill::Queries, count: 20_000, cpu: Some(there) }
            .run(&client, |task| task.compilable(probe::Echo))?;
        rounds.add("query_ns", median(times.into_iter().map(|time| time as f64).collect()));
        let start = Instant::now();
        (0..1000 * BRANCHES)
            .for_each(|turn| _ = black_box(view.branch_probability(black_box(turn % BRANCHES))));
        rounds
            .add("profile_read_ns", start.elapsed().as_nanos() as f64 / f64::from(1000 * BRANCHES));
    }
    Ok(())
}
