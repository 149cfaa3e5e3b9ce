//! What borrowing costs against owning, and what a pool's hosts cost it.

use crate::corpus::{self, CHUNK, Contender, Hears};
use crate::helper::Helper;
use crate::recovery::{nanoseconds, sampled, spawn_true};
use crate::rounds::{Report, Rounds};
use crate::{Outcome, machine};
use isojit::{Client, Isolate, Sandbox};
use isojit_cranelift::Target;
use isojit_cranelift::codegen::ir::Function;
use isojit_pool::{IsolateState, Pool, PoolStatus};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::hint::black_box;
use std::io::stdin;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const CHUNKS: usize = 60;
const ROUNDS: usize = 9;
const HOSTS: usize = 64;
/// The idle hosts are clients, so many in a process.
const CLIENTS_A_PROCESS: usize = 50;
const IDLE_TIME: Duration = Duration::from_secs(2);

#[derive(clap::Subcommand)]
pub enum Part {
    /// As `isojitd pool --isolates 2` is.
    Pool { socket: PathBuf },
    /// Compiles its functions for each line that it is told. With no socket, it has isolates of its own.
    Host { functions: PathBuf, isolates: usize, socket: Option<PathBuf> },
    /// Clients that have each compiled once.
    Idle { socket: PathBuf },
}

impl Part {
    pub fn run(self) -> Outcome<()> {
        let target = Target::new(&*corpus::isa()?);
        match self {
            Self::Pool { socket } => {
                let limit = getrlimit(Resource::Nofile);
                setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
                let builder = Pool::builder(socket, Isolate::current_exe()).isolates(2).warm(1);
                ready_with(
                    builder.sandbox(Sandbox::BestEffort).adopt_orphans(true).start()?,
                    |_| Ok(()),
                )
            }
            Self::Host { functions, isolates, socket } => {
                let functions: Vec<Function> = postcard::from_bytes(&std::fs::read(functions)?)?;
                let builder =
                    crate::limited(socket.map_or_else(Isolate::current_exe, Isolate::pool));
                let host =
                    Contender::of("host", Hears::Counts, usize::MAX, builder.isolates(isolates))?;
                ready_with(host, |host| {
                    host.compile(&target, &functions, |code| _ = black_box(code))
                })
            }
            Self::Idle { socket } => {
                let function =
                    &cranelift_reader::parse_functions("function %f() {\nblock0:\nreturn\n}")?[0];
                let clients =
                    (0..CLIENTS_A_PROCESS).map(|_| first_result(&socket, &target, function));
                ready_with(clients.collect::<Outcome<Vec<_>>>()?, |_| Ok(()))
            }
        }
    }
}

/// Says that it is ready, and again after doing `work` for each line.
fn ready_with<T>(kept: T, work: impl Fn(&T) -> Outcome<()>) -> Outcome<()> {
    println!();
    stdin().lines().try_for_each(|_| work(&kept).map(|()| println!()))
}

fn first_result(socket: &Path, target: &Target, function: &Function) -> Outcome<Client> {
    let client = Client::builder(Isolate::pool(socket)).start()?;
    client.submit(target.task("first", function))?.wait()?;
    Ok(client)
}

fn started(arguments: &[&dyn AsRef<std::ffi::OsStr>]) -> Outcome<Helper> {
    let mut helper = Helper::start(&[&[&"pool-part" as _], arguments].concat())?;
    helper.hear().map(|_| helper)
}

fn await_rest(socket: &Path) -> Outcome<()> {
    while PoolStatus::of(socket)?.isolates.iter().any(|it| it.state != IsolateState::Idle) {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn one_host(socket: &Path, functions: &[Function], rounds: &mut Rounds) -> Outcome<()> {
    let target = Target::new(&*corpus::isa()?);
    let pooled = || crate::limited(Isolate::pool(socket));
    let mut contenders = [
        Contender::new("own_ms", Hears::Counts, CHUNK, |client| client)?,
        Contender::of("pooled_ms", Hears::Counts, CHUNK, pooled())?,
        Contender::new("own_one_at_a_time_ms", Hears::Counts, 1, |client| client)?,
        Contender::of("pooled_one_at_a_time_ms", Hears::Counts, 1, pooled())?,
    ];
    let [mut own, mut borrowed] = [Vec::new(), Vec::new()];
    contenders[0].compile(&target, functions, |code| own.push(code))?;
    contenders[1].compile(&target, functions, |code| borrowed.push(code))?;
    if own != borrowed {
        return Err("the code differs through a pool".into());
    }
    for chunk in functions.chunks(CHUNK).cycle().take(CHUNKS) {
        rounds.shuffle(&mut contenders);
        for contender in &contenders {
            // So each chunk pays for a lease.
            await_rest(socket)?;
            let time =
                nanoseconds(|| contender.compile(&target, chunk, |code| _ = black_box(code)))?;
            rounds.add(contender.name, time as f64 / 1e6);
        }
    }
    let smallest = functions.iter().min_by_key(|it| it.dfg.num_insts()).ok_or("no function")?;
    let first = || sampled(|| nanoseconds(|| first_result(socket, &target, smallest)));
    rounds.run(ROUNDS, &mut [("spawn_true_us", &spawn_true), ("first_result_us", &first)])
}

fn many_hosts(socket: &Path, functions: &[Function], rounds: &mut Rounds) -> Outcome<()> {
    let file = socket.with_extension("functions");
    let host = |first: usize, step: usize, more: &[&dyn AsRef<std::ffi::OsStr>]| {
        let share: Vec<_> = functions.iter().skip(first).step_by(step).collect();
        std::fs::write(&file, postcard::to_stdvec(&share)?)?;
        started(&[&[&"host" as _, &file as _], more].concat())
    };
    let many = (0..HOSTS).map(|first| host(first, HOSTS, &[&"1", &socket]));
    let mut contenders = [
        ("many_hosts_ms", many.collect::<Outcome<_>>()?),
        ("one_host_ms", vec![host(0, 1, &[&"2"])?]),
    ];
    for round in 0..=ROUNDS {
        rounds.shuffle(&mut contenders);
        for (name, hosts) in &mut contenders {
            let start = Instant::now();
            hosts.iter_mut().try_for_each(Helper::tell)?;
            hosts.iter_mut().try_for_each(|host| host.hear().map(drop))?;
            // The first round warms up.
            if round > 0 {
                rounds.add(name, start.elapsed().as_secs_f64() * 1e3);
            }
        }
    }
    Ok(())
}

fn idle_hosts(socket: &Path, report: &mut Report) -> Outcome<()> {
    let (pool, mut hosts) = (started(&[&"pool", &socket])?, Vec::new());
    for count in [100, 1000] {
        while hosts.len() * CLIENTS_A_PROCESS < count {
            hosts.push(started(&[&"idle", &socket])?);
        }
        await_rest(socket)?;
        std::thread::sleep(Duration::from_millis(200));
        let (pid, connected) = (pool.child.id(), PoolStatus::of(socket)?.hosts);
        let cpu = || {
            [machine::cpu_time(pid), hosts.iter().map(|it| machine::cpu_time(it.child.id())).sum()]
        };
        let (before, (), after) = (cpu(), std::thread::sleep(IDLE_TIME), cpu());
        for (index, who) in ["pool", "hosts"].into_iter().enumerate() {
            let share = (after[index] - before[index]).as_secs_f64() / IDLE_TIME.as_secs_f64();
            report.figure(&format!("idle_{connected}_{who}_cpu_us_a_second"), share * 1e6);
        }
        report.count(
            &format!("idle_{connected}_pool_bytes"),
            machine::size_of_process(pid, "RssAnon")?,
        );
        report.count(&format!("idle_{connected}_pool_descriptors"), machine::descriptors_of(pid)?);
    }
    Ok(())
}

pub fn measure(path: &Path) -> Outcome<Report> {
    let (functions, folder, mut rounds) =
        (corpus::read(path)?, tempfile::tempdir()?, Rounds::default());
    let socket = folder.path().join("pool");
    let pool = started(&[&"pool", &socket])?;
    one_host(&socket, &functions, &mut rounds)?;
    many_hosts(&socket, &functions, &mut rounds)?;
    drop(pool);
    let mut report = rounds.report();
    for (name, over, under) in [
        ("pooled_over_own", "pooled_ms", "own_ms"),
        ("one_at_a_time_pooled_over_own", "pooled_one_at_a_time_ms", "own_one_at_a_time_ms"),
        ("first_result_over_spawn", "first_result_us", "spawn_true_us"),
        ("many_hosts_over_one", "many_hosts_ms", "one_host_ms"),
    ] {
        report.ratio(name, &rounds, over, under);
    }
    idle_hosts(&socket, &mut report).map(|()| report)
}
