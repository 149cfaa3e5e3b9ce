//! A real corpus through isolates, against plain Cranelift on one thread.

use crate::rounds::{Report, Rounds};
use crate::{Outcome, machine};
use isojit::{Client, ClientBuilder, Compilation, Event, Interest, Listener, NameForm};
use isojit_cranelift::codegen::ir::Function;
use isojit_cranelift::codegen::isa::{OwnedTargetIsa, TargetIsa};
use isojit_cranelift::codegen::settings::{self, Configurable};
use isojit_cranelift::codegen::{CompiledCode, Context};
use isojit_cranelift::{Target, compiled_code, native};
use std::collections::BTreeSet;
use std::hint::black_box;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub const CHUNK: usize = 200;
/// A round is a chunk. Passes over the corpus go on until there are this many, or the time is up.
const ROUNDS: usize = 60;
const LEAST_ROUNDS: usize = 9;
const TIME: Duration = Duration::from_secs(40);

/// Hears every event, and notes the isolates' process ids.
struct Hearer {
    details: bool,
    pids: Mutex<BTreeSet<u32>>,
}

impl Listener for Hearer {
    fn interest(&self) -> Interest {
        if self.details { Interest::default() } else { Interest::default().counts_only() }
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        let (graph, result) = match *event {
            Event::Started { .. } => {
                return self.pids.lock().expect("never poisoned").extend(compilation.pid());
            }
            Event::TierFinished { graph, .. } => (graph, None),
            Event::Success { graph, result, .. } => (graph, result),
            _ => return,
        };
        black_box((graph.map(|graph| graph.node_count()), result.map(|result| result.data())));
        if self.details {
            black_box((
                graph.map(|graph| graph.node_types(NameForm::Simple)),
                result.map(|result| result.infopoints()),
            ));
        }
    }
}

/// One way to compile through isojit.
pub struct Contender {
    pub name: &'static str,
    client: Client,
    hearer: Arc<Hearer>,
    /// Functions submitted before the first is waited for.
    batch: usize,
}

impl Contender {
    pub fn new(
        name: &'static str,
        details: bool,
        batch: usize,
        options: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Outcome<Self> {
        Self::of(name, details, batch, options(crate::limited(isojit::Isolate::current_exe())))
    }

    pub fn of(
        name: &'static str,
        details: bool,
        batch: usize,
        builder: ClientBuilder,
    ) -> Outcome<Self> {
        let hearer = Arc::new(Hearer { details, pids: Mutex::default() });
        let client = builder.listener(hearer.clone()).start()?;
        Ok(Self { name, client, hearer, batch })
    }

    /// From IR in this process to `CompiledCode` in this process.
    pub fn compile(
        &self,
        target: &Target,
        functions: &[Function],
        mut take: impl FnMut(CompiledCode),
    ) -> Outcome<()> {
        for batch in functions.chunks(self.batch) {
            let submit = |function: &Function| {
                self.client.submit(target.task(function.name.to_string(), function))
            };
            let tickets = batch.iter().map(submit).collect::<Result<Vec<_>, _>>()?;
            for (ticket, function) in tickets.into_iter().zip(batch) {
                take(compiled_code(function, &ticket.wait()?)?);
            }
        }
        Ok(())
    }

    fn cpu_time(&self) -> Duration {
        let pids = self.hearer.pids.lock().expect("never poisoned");
        pids.iter().copied().chain([std::process::id()]).map(machine::cpu_time).sum()
    }
}

/// Cranelift changes what it compiles, so the caller makes copies, outside the time.
fn compile_here(
    context: &mut Context,
    isa: &dyn TargetIsa,
    copies: &mut [Function],
    mut take: impl FnMut(&CompiledCode),
) -> Outcome<()> {
    for copy in copies {
        context.clear();
        std::mem::swap(&mut context.func, copy);
        take(context.compile(isa, &mut Default::default()).map_err(|error| error.inner)?);
    }
    Ok(())
}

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

/// Wall and CPU time, in milliseconds.
fn timed(cpu_time: impl Fn() -> Duration, work: impl FnOnce() -> Outcome<()>) -> Outcome<[f64; 2]> {
    let (cpu, wall) = (cpu_time(), Instant::now());
    work()?;
    Ok([wall.elapsed(), cpu_time() - cpu].map(|time| time.as_secs_f64() * 1e3))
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

pub fn measure(path: &Path, only_check: bool) -> Outcome<Report> {
    let (start, functions) = (Instant::now(), read(path)?);
    let (isa, mut context) = (isa()?, Context::new());
    let target = Target::new(&*isa);
    let contenders = [
        Contender::new("wall", false, CHUNK, |client| client)?,
        Contender::new("two_isolates", false, CHUNK, |client| client.isolates(2))?,
        Contender::new("manual", false, CHUNK, |client| client.manual_dispatch(true))?,
        Contender::new("diagnose", false, CHUNK, |client| {
            client.diagnostics(std::env::temp_dir().join("isojit-bench"))
        })?,
        Contender::new("one_at_a_time", false, 1, |client| client)?,
        Contender::new("all_details", true, CHUNK, |client| client)?,
        Contender::new("summaries", false, CHUNK, |client| client.detailed_summaries(true))?,
        Contender::new("sandboxed", false, CHUNK, |client| {
            client.sandbox(isojit::Sandbox::Required)
        })?,
    ];

    let (mut here, mut there) = (Vec::new(), Vec::new());
    compile_here(&mut context, &*isa, &mut functions.clone(), |code| here.push(code.clone()))?;
    contenders[0].compile(&target, &functions, |code| there.push(code))?;
    if let Some(index) = here.iter().zip(&there).position(|(here, there)| here != there) {
        return Err(format!("{} compiles differently in an isolate", functions[index].name).into());
    }
    if only_check {
        let folder = tempfile::tempdir()?;
        let dumping = Contender::new("dumping", false, CHUNK, |client| {
            client.dump(folder.path(), isojit::DumpFormat::Bgv)
        })?;
        let mut dumped = Vec::new();
        dumping.compile(&target, &functions, |code| dumped.push(code))?;
        if dumped != here {
            return Err("the code differs with dumps on".into());
        }
    }
    let mut rounds = Rounds::default();
    let chunks = functions.chunks(CHUNK).cycle().take(if only_check { 0 } else { ROUNDS });
    let chunks_a_pass = functions.len().div_ceil(CHUNK);
    for (round, chunk) in chunks.enumerate() {
        if round >= LEAST_ROUNDS && round % chunks_a_pass == 0 && start.elapsed() > TIME {
            break;
        }
        // Each starts in turn, so that none always finds the caches as the same other left them.
        for turn in (0..=contenders.len()).map(|turn| (turn + round) % (contenders.len() + 1)) {
            let Some(contender) = contenders.get(turn) else {
                let mut copies = chunk.to_vec();
                let compile =
                    || compile_here(&mut context, &*isa, &mut copies, |code| _ = black_box(code));
                let [wall, cpu] = timed(|| machine::cpu_time(std::process::id()), compile)?;
                rounds.add("in_process_ms", wall);
                rounds.add("in_process_cpu_ms", cpu);
                continue;
            };
            let [wall, cpu] = timed(
                || contender.cpu_time(),
                || contender.compile(&target, chunk, |code| _ = black_box(code)),
            )?;
            rounds.add(&format!("{}_ms", contender.name), wall);
            if turn == 0 {
                rounds.add("cpu_ms", cpu);
            }
        }
    }
    let mut report = rounds.report();
    report.count("identical_functions", there.len() as u64);
    if !only_check {
        for Contender { name, .. } in &contenders {
            report.figure(
                &format!("{name}_over_in_process"),
                rounds.ratio(&format!("{name}_ms"), "in_process_ms"),
            );
        }
        report.figure("diagnose_over_plain", rounds.ratio("diagnose_ms", "wall_ms"));
        report.figure("sandboxed_over_plain", rounds.ratio("sandboxed_ms", "wall_ms"));
        report.figure("summaries_over_plain", rounds.ratio("summaries_ms", "wall_ms"));
        report.figure("cpu_over_in_process", rounds.ratio("cpu_ms", "in_process_cpu_ms"));
    }
    Ok(report)
}
