//! What a cluster costs against an isolate of one's own, and how it scales. All is on loopback, behind HAProxy.

#[allow(dead_code, reason = "the tests use the rest")]
pub mod servers;

use crate::corpus::{self, CHUNK, Contender, Hears};
use crate::recovery::nanoseconds;
use crate::rounds::{Report, Rounds};
use crate::{Outcome, machine};
use isojit::{Client, ClientBuilder, CompileError, Compiler, Finished, Isolate, Job, Task};
use isojit_cranelift::Target;
use isojit_cranelift::codegen::ir::Function;
use servers::{Server, isojitd_beside};
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

pub const SLEEPER: &[u8] = b"sleeper";
const LARGE: Duration = Duration::from_millis(50);
const CHUNKS: usize = 30;
const ROUNDS: usize = 9;
const WORKERS: usize = 32;
/// So many that the last one to finish, for which all others wait, adds little.
const TASKS_A_WORKER: usize = 40;

/// Sleeps for as many milliseconds as its request has bytes.
pub struct Sleeper;

impl Compiler for Sleeper {
    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        std::thread::sleep(Duration::from_millis(job.request().len() as u64));
        job.succeed(&[], None, None)
    }
}

/// Workers with one isolate each, as they are by default otherwise.
struct Cluster {
    proxy: Server,
    workers: Vec<Server>,
}

impl Cluster {
    fn start(count: usize) -> Outcome<Self> {
        let own = std::env::current_exe()?;
        let start = |_| {
            let mut worker = Command::new(isojitd_beside(&own));
            Server::worker(
                worker.args(["worker", "--listen=127.0.0.1:0", "--isolates=1", "--"]).arg(&own),
            )
        };
        let workers: Vec<_> = (0..count).map(start).collect();
        Ok(Self { proxy: Server::proxy_for(&workers, 1), workers })
    }

    fn client(&self) -> Outcome<ClientBuilder> {
        let isojitd = Isolate::command(isojitd_beside(std::env::current_exe()?));
        Ok(crate::limited(isojitd.arg("relay").arg(self.proxy.url())))
    }
}

fn time(contender: &Contender, target: &Target, functions: &[Function]) -> Outcome<f64> {
    Ok(nanoseconds(|| contender.compile(target, functions, |code| _ = black_box(code)))? as f64
        / 1e6)
}

/// The three functions whose times are nearest to [`LARGE`]. A corpus has few that take so long.
fn large_ones(own: &Contender, target: &Target, functions: &[Function]) -> Outcome<Vec<Function>> {
    let distance = |function: &Function| {
        let time = time(own, target, std::slice::from_ref(function))?;
        Ok(((time / LARGE.as_secs_f64() / 1e3).ln().abs(), function.clone()))
    };
    let mut all = functions.iter().map(distance).collect::<Outcome<Vec<_>>>()?;
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(all.into_iter().take(3).map(|(_, function)| function).collect())
}

fn against_own(functions: &[Function], rounds: &mut Rounds) -> Outcome<()> {
    let (target, cluster) = (Target::new(&*corpus::isa()?), Cluster::start(1)?);
    let mut queued = [
        Contender::new("local_corpus_ms", Hears::Counts, CHUNK, |client| client)?,
        Contender::of("remote_corpus_ms", Hears::Counts, CHUNK, cluster.client()?)?,
        Contender::new("local_details_ms", Hears::Details, CHUNK, |client| client)?,
        Contender::of("remote_details_ms", Hears::Details, CHUNK, cluster.client()?)?,
        Contender::new("local_eager_ms", Hears::EagerDetails, CHUNK, |client| client)?,
        Contender::of("remote_eager_ms", Hears::EagerDetails, CHUNK, cluster.client()?)?,
    ];
    let [mut own, mut remote] = [Vec::new(), Vec::new()];
    queued[0].compile(&target, functions, |code| own.push(code))?;
    queued[1].compile(&target, functions, |code| remote.push(code))?;
    if own != remote {
        return Err("the code differs through a cluster".into());
    }
    for chunk in functions.chunks(CHUNK).cycle().take(CHUNKS) {
        rounds.shuffle(&mut queued);
        for contender in &queued {
            rounds.add(contender.name, time(contender, &target, chunk)?);
        }
    }
    let mut single = [
        Contender::new("local_large_ms", Hears::Counts, 1, |client| client)?,
        Contender::of("remote_large_ms", Hears::Counts, 1, cluster.client()?)?,
    ];
    for function in large_ones(&single[0], &target, functions)?.iter().cycle().take(8 * ROUNDS) {
        rounds.shuffle(&mut single);
        for contender in &single {
            // So each task pays for a stream.
            std::thread::sleep(Duration::from_millis(10));
            rounds.add(contender.name, time(contender, &target, std::slice::from_ref(function))?);
        }
    }
    Ok(())
}

fn run_queued(client: &Client, count: usize, milliseconds: usize) -> Outcome<()> {
    let submit = |_| client.submit(Task::new("t", vec![0; milliseconds]));
    let tickets = (0..count).map(submit).collect::<Result<Vec<_>, _>>()?;
    Ok(tickets.iter().try_for_each(|ticket| ticket.wait().map(drop))?)
}

fn scaling(rounds: &mut Rounds) -> Outcome<()> {
    let start = |name, count| {
        let cluster = Cluster::start(count)?;
        Outcome::Ok((
            name,
            count,
            cluster.client()?.setup(SLEEPER).isolates(count).start()?,
            cluster,
        ))
    };
    let mut contenders = [start("one_worker_ms", 1)?, start("many_workers_ms", WORKERS)?];
    for round in 0..=ROUNDS {
        rounds.shuffle(&mut contenders);
        for (name, count, client, _) in &contenders {
            let time = nanoseconds(|| {
                run_queued(client, count * TASKS_A_WORKER, LARGE.as_millis() as usize)
            })?;
            // The first round starts the isolates.
            if round > 0 {
                rounds.add(name, time as f64 / 1e6);
            }
        }
    }
    Ok(())
}

/// What sizing a fleet needs: each part's CPU time for an empty task, and its memory for an idle host.
fn costs(report: &mut Report) -> Outcome<()> {
    const TASKS: usize = 500;
    const HOSTS: usize = 200;
    let (cluster, (pids, relays)) = (Cluster::start(1)?, std::sync::mpsc::channel());
    let client = cluster.client()?.setup(SLEEPER).start()?;
    let tells = move |it: &isojit::Compilation<'_>, _: &isojit::Event<'_>| _ = pids.send(it.pid());
    client.submit(Task::new("t", "").listener(tells))?.wait()?;
    let relay = relays.try_iter().flatten().next().ok_or("no task has started")?;
    let parts = [
        ("relay", relay),
        ("proxy", cluster.proxy.child.id()),
        ("worker", cluster.workers[0].child.id()),
    ];
    for (kind, pause) in [("queued", Duration::ZERO), ("lone", Duration::from_millis(5))] {
        let (before, mut waited) = (parts.map(|(_, pid)| machine::cpu_time(pid)), 0);
        for _ in 0..TASKS {
            std::thread::sleep(pause);
            waited += nanoseconds(|| run_queued(&client, 1, 0))?;
        }
        report.figure(&format!("{kind}_task_us"), waited as f64 / 1e3 / TASKS as f64);
        for ((name, pid), before) in parts.into_iter().zip(before) {
            let used = machine::cpu_time(pid) - before;
            report.figure(
                &format!("{kind}_task_{name}_cpu_us"),
                used.as_secs_f64() * 1e6 / TASKS as f64,
            );
        }
    }
    let memory = |(_, pid): (_, u32)| machine::size_of_process(pid, "RssAnon");
    let before = memory(parts[1])?;
    let _hosts = cluster.client()?.setup(SLEEPER).isolates(HOSTS).start()?;
    report.count("idle_host_proxy_bytes", memory(parts[1])?.saturating_sub(before) / HOSTS);
    report.count("relay_bytes", memory(parts[0])?);
    report.count("worker_bytes", memory(parts[2])?);
    Ok(())
}

pub fn measure(path: &Path) -> Outcome<Report> {
    let mut rounds = Rounds::default();
    against_own(&corpus::read(path)?, &mut rounds)?;
    scaling(&mut rounds)?;
    let mut report = rounds.report();
    for (name, over, under) in [
        ("remote_over_local_large", "remote_large_ms", "local_large_ms"),
        ("remote_over_local_corpus", "remote_corpus_ms", "local_corpus_ms"),
        ("remote_over_local_details", "remote_details_ms", "local_details_ms"),
        ("remote_over_local_eager", "remote_eager_ms", "local_eager_ms"),
        ("scaling_efficiency", "one_worker_ms", "many_workers_ms"),
    ] {
        report.ratio(name, &rounds, over, under);
    }
    costs(&mut report).map(|()| report)
}
