//! A real corpus through isolates, against plain Cranelift.

mod contender;
mod way;

pub use contender::{Contender, Hears};

use crate::rounds::{Report, Rounds};
use crate::{Outcome, machine};
use isojit_cranelift::codegen::Context;
use isojit_cranelift::codegen::ir::Function;
use isojit_cranelift::codegen::isa::{OwnedTargetIsa, TargetIsa};
use isojit_cranelift::codegen::settings::{self, Configurable};
use isojit_cranelift::{Target, native};
use std::collections::BTreeMap;
use std::path::Path;
use way::{Way, compile_here};

/// Contenders take turns after this many functions.
pub const CHUNK: usize = 200;
/// A round is the whole corpus.
const ROUNDS: usize = 7;

/// A key, and the ways whose wall times it compares. The key with `_cpu` before `_over_` compares CPU times.
const RATIOS: [(&str, &str, &str); 18] = [
    ("pipelined_module_over_in_process", "pipelined", "front_end_in_process"),
    ("pipelined_on_one_over_in_process", "pipelined_on_one", "front_end_in_process"),
    ("module_over_in_process", "module", "module_in_process"),
    ("module_details_over_in_process", "module_details", "module_in_process"),
    ("module_spinning_over_in_process", "module_spinning", "module_in_process"),
    ("one_at_a_time_over_in_process", "one_at_a_time", "in_process"),
    ("wall_over_in_process", "wall", "in_process"),
    ("all_details_over_in_process", "all_details", "in_process"),
    ("eager_details_over_in_process", "eager_details", "in_process"),
    ("manual_over_in_process", "manual", "in_process"),
    ("two_isolates_over_two_threads", "two_isolates", "two_threads"),
    ("two_isolates_over_in_process", "two_isolates", "in_process"),
    ("diagnose_over_plain", "diagnose", "wall"),
    ("sandboxed_over_plain", "sandboxed", "wall"),
    ("summaries_over_plain", "summaries", "wall"),
    ("diagnose_over_in_process", "diagnose", "in_process"),
    ("sandboxed_over_in_process", "sandboxed", "in_process"),
    ("summaries_over_in_process", "summaries", "in_process"),
];

/// The verifier is off on both sides: that is Cranelift at its fastest, and the boundary at its dearest.
pub fn isa() -> Outcome<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for (name, value) in
        [("opt_level", "speed"), ("enable_verifier", "false"), ("preserve_frame_pointers", "true")]
    {
        flags.set(name, value)?;
    }
    Ok(native::builder()?.finish(settings::Flags::new(flags))?)
}

pub fn read(path: &Path) -> Outcome<Vec<Function>> {
    let text =
        std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let functions = cranelift_reader::parse_functions(&text)
        .map_err(|error| format!("{}:{error}", path.display()))?;
    if functions.is_empty() {
        return Err(format!("{} has no functions", path.display()).into());
    }
    Ok(functions)
}

/// Checks that an isolate gives the same code as plain Cranelift, with dumps off and on.
pub fn check(path: &Path) -> Outcome<Report> {
    let (functions, isa, folder) = (read(path)?, isa()?, tempfile::tempdir()?);
    let plain = Contender::new("an isolate", Hears::Counts, CHUNK, |client| client)?;
    let dumping = Contender::new("an isolate with dumps on", Hears::Counts, CHUNK, |client| {
        client.dump(folder.path(), isojit::DumpFormat::Bgv)
    })?;
    compare_code(&*isa, &functions, &[&plain, &dumping])?;
    let mut report = Report::default();
    report.count("identical_functions", functions.len());
    Ok(report)
}

fn compare_code(
    isa: &dyn TargetIsa,
    functions: &[Function],
    contenders: &[&Contender],
) -> Outcome<()> {
    let mut context = Context::new();
    let compile = |it: &Function| compile_here(&mut context, isa, &mut it.clone(), Clone::clone);
    let here = functions.iter().map(compile).collect::<Result<Vec<_>, _>>()?;
    for contender in contenders {
        let mut there = Vec::new();
        contender.compile(&Target::new(isa), functions, |code| there.push(code))?;
        if let Some(index) = here.iter().zip(&there).position(|(here, there)| here != there) {
            let (function, place) = (&functions[index].name, contender.name);
            return Err(format!("{function} compiles differently in {place}").into());
        }
    }
    Ok(())
}

fn ways(bundles: &Path) -> Outcome<Vec<Way>> {
    let module = |name, hears, spin: Option<_>| {
        let options = |client| spin.into_iter().fold(client, isojit::ClientBuilder::spin);
        Contender::new(name, hears, 1, options).map(Way::isolated_module)
    };
    let queued = |name, options: &dyn Fn(isojit::ClientBuilder) -> _| {
        Contender::new(name, Hears::Counts, CHUNK, options).map(Way::Tasks)
    };
    let pipelined = |name, isolates| {
        let contender = Contender::new(name, Hears::Nothing, 1, |client| client.isolates(isolates));
        contender.map(|it| Way::FrontEnd(name, Context::new().into(), Some(it)))
    };
    Ok(vec![
        Way::FrontEnd("front_end_in_process", Context::new().into(), None),
        pipelined("pipelined", std::thread::available_parallelism()?.get())?,
        pipelined("pipelined_on_one", 1)?,
        Way::in_process("in_process", 1),
        Way::in_process("two_threads", 2),
        Way::Module("module_in_process", Context::new().into(), None),
        module("module", Hears::Nothing, None)?,
        module("module_details", Hears::Details, None)?,
        module("module_spinning", Hears::Nothing, Some(crate::LONG_SPIN))?,
        Way::Tasks(Contender::new("one_at_a_time", Hears::Counts, 1, |client| client)?),
        Way::Tasks(Contender::new("all_details", Hears::Details, CHUNK, |client| client)?),
        Way::Tasks(Contender::new("eager_details", Hears::EagerDetails, CHUNK, |client| client)?),
        queued("wall", &|client| client)?,
        queued("two_isolates", &|client| client.isolates(2))?,
        queued("manual", &|client| client.manual_dispatch(true))?,
        queued("diagnose", &|client| client.diagnostics(bundles))?,
        queued("summaries", &|client| client.detailed_summaries(true))?,
        queued("sandboxed", &|client| client.sandbox(isojit::Sandbox::Required))?,
    ])
}

pub fn measure(path: &Path, only: &[String]) -> Outcome<Report> {
    let (functions, isa, bundles) = (read(path)?, isa()?, tempfile::tempdir()?);
    let (mut ways, mut rounds) = (ways(bundles.path())?, Rounds::default());
    let contenders: Vec<_> = ways.iter().filter_map(Way::contender).collect();
    compare_code(&*isa, &functions, &contenders[..1])?;
    let has = |name: &str| only.is_empty() || only.iter().any(|it| it == name);
    if let Some(unknown) = only.iter().find(|&it| ways.iter().all(|way| way.name() != it)) {
        return Err(format!("no way is called {unknown}").into());
    }
    ways.retain(|way| has(way.name()));
    let mut contenders = ways.iter().filter_map(Way::contender);
    contenders.try_for_each(|it| it.warm_up(&Target::new(&*isa), &functions))?;
    let mut turns = 0..;
    for _ in 0..ROUNDS {
        let mut sums = BTreeMap::<_, [f64; 2]>::new();
        let parts = functions.chunks(CHUNK).chain([&functions[..]]);
        for ((part, index), turn) in parts.zip(0..).zip(&mut turns) {
            let is_last = index == functions.len().div_ceil(CHUNK);
            rounds.shuffle(&mut ways);
            for way in ways.iter_mut().filter(|way| way.needs_whole_corpus() == is_last) {
                // A virtual machine's CPUs can differ in speed for seconds, and an isolate tends to get
                // the one that this thread is not on.
                machine::move_to(turn)?;
                let ([wall, cpu], sum) =
                    (way.time(&isa, part)?, sums.entry(way.name()).or_default());
                *sum = [sum[0] + wall, sum[1] + cpu];
            }
        }
        for (name, [wall, cpu]) in sums {
            rounds.add(&format!("{name}_ms"), wall);
            rounds.add(&format!("{name}_cpu_ms"), cpu);
        }
    }
    let mut report = rounds.report();
    report.count("identical_functions", functions.len());
    for (key, over, under) in RATIOS.into_iter().filter(|it| has(it.1) && has(it.2)) {
        report.ratio(key, &rounds, &format!("{over}_ms"), &format!("{under}_ms"));
        let key = key.replace("_over_", "_cpu_over_").replace("wall_cpu", "cpu");
        report.ratio(&key, &rounds, &format!("{over}_cpu_ms"), &format!("{under}_cpu_ms"));
    }
    if has("wall") {
        report.figure("cpu_ms", rounds.median("wall_cpu_ms"));
    }
    Ok(report)
}
