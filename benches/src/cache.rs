//! A cold and a warm cache, against no cache and against Cranelift's own.

use crate::corpus::{self, CHUNK};
use crate::rounds::{Report, Rounds};
use crate::{Outcome, limited};
use isojit::{Cache, Client, Isolate, Shutdown, Task};
use isojit_cranelift::codegen::incremental_cache::CacheKvStore;
use isojit_cranelift::codegen::ir::Function;
use isojit_cranelift::codegen::isa::TargetIsa;
use isojit_cranelift::codegen::{CompiledCode, Context};
use isojit_cranelift::{Target, compiled_code};
use std::borrow::Cow;
use std::fs::{self, File};
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

const ROUNDS: usize = 7;

/// For Cranelift's incremental cache: a file an entry.
struct Files(PathBuf);

impl Files {
    fn path(&self, key: &[u8]) -> PathBuf {
        self.0.join(
            key.as_chunks()
                .0
                .iter()
                .map(|it| format!("{:032x}", u128::from_be_bytes(*it)))
                .collect::<String>(),
        )
    }
}

impl CacheKvStore for Files {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        fs::read(self.path(key)).ok().map(Cow::Owned)
    }

    fn insert(&mut self, key: &[u8], value: Vec<u8>) {
        fs::write(self.path(key), value).expect("the scratch folder takes a file");
    }
}

enum Way {
    InProcess(Box<Context>, Option<Files>),
    Isolated(Client),
}

impl Way {
    /// One function at a time. Cranelift changes what it compiles, so `functions` are copies.
    fn compile(
        &mut self,
        isa: &dyn TargetIsa,
        target: &Target,
        functions: &mut [Function],
        mut take: impl FnMut(&CompiledCode),
    ) -> Outcome<()> {
        for function in functions {
            match self {
                Self::InProcess(context, files) => {
                    context.clear();
                    std::mem::swap(&mut context.func, function);
                    let code = match files {
                        None => context.compile(isa, &mut Default::default()),
                        Some(files) => context
                            .compile_with_cache(isa, files, &mut Default::default())
                            .map(|it| it.0),
                    };
                    take(code.map_err(|error| error.inner)?);
                    // Freeing the IR is not in the others' time either.
                    std::mem::swap(&mut context.func, function);
                }
                Self::Isolated(client) => {
                    let ticket = client.submit(target.task(function.name.to_string(), function))?;
                    take(&compiled_code(function, &ticket.wait()?)?);
                }
            }
        }
        Ok(())
    }
}

fn start(folder: Option<&Path>) -> Outcome<Client> {
    let caches = folder.into_iter().map(Cache::new);
    Ok(caches.fold(limited(Isolate::current_exe()), isojit::ClientBuilder::cache).start()?)
}

/// So that each hit pays for marking its entry as used, as it does a day later.
fn age(folder: &Path) -> Outcome<()> {
    let yesterday = SystemTime::now() - Duration::from_secs(24 * 3600);
    fs::read_dir(folder)?
        .try_for_each(|file| Ok(File::open(file?.path())?.set_modified(yesterday)?))
}

fn timed<T>(total: &mut f64, work: impl FnOnce() -> T) -> T {
    let (start, result) = (Instant::now(), work());
    *total += start.elapsed().as_secs_f64() * 1e3;
    result
}

pub fn measure(path: &Path) -> Outcome<Report> {
    let (functions, isa, scratch) = (corpus::read(path)?, corpus::isa()?, tempfile::tempdir()?);
    let (isa, target) = (&*isa, &Target::new(&*isa));
    let [warm, cold, cranelifts] =
        ["warm", "cold", "cranelift"].map(|name| scratch.path().join(name));
    fs::create_dir(&cranelifts)?;
    let names = ["in_process", "cranelift_cache", "uncached", "cold", "warm"];
    let open = |name| {
        Outcome::Ok(match name {
            "in_process" => Way::InProcess(Context::new().into(), None),
            "cranelift_cache" => {
                Way::InProcess(Context::new().into(), Some(Files(cranelifts.clone())))
            }
            "uncached" => Way::Isolated(start(None)?),
            "cold" => Way::Isolated(start(Some(&cold))?),
            _ => Way::Isolated(start(Some(&warm))?),
        })
    };
    // This fills both caches, and checks what hits give.
    let mut expected = None;
    for name in ["in_process", "cranelift_cache", "warm", "warm"] {
        let mut codes = Vec::new();
        // Read anew, as by another process, since copies would share their hash maps' order.
        open(name)?
            .compile(isa, target, &mut corpus::read(path)?, |code| codes.push(code.clone()))?;
        if *expected.get_or_insert_with(|| codes.clone()) != codes {
            return Err(format!("{name} gives other code").into());
        }
    }

    let mut rounds = Rounds::default();
    for _ in 0..ROUNDS {
        age(&warm)?;
        let mut ways = Vec::new();
        for name in names {
            let mut time = 0.0;
            ways.push((name, timed(&mut time, || open(name))?, time));
        }
        for chunk in functions.chunks(CHUNK) {
            rounds.shuffle(&mut ways);
            for (_, way, time) in &mut ways {
                let mut copies = chunk.to_vec();
                timed(time, || {
                    way.compile(isa, target, &mut copies, |code| _ = black_box(code))?;
                    if let Way::Isolated(client) = way {
                        client.flush_cache();
                    }
                    Outcome::Ok(())
                })?;
            }
        }
        for (name, way, mut time) in ways {
            if let Way::Isolated(client) = way {
                timed(&mut time, || client.shutdown(Shutdown::Cancel))?;
                let stats = client.stats();
                if (name == "warm") != (stats.isolates_started == 0) || stats.cache_errors > 0 {
                    return Err(format!("the {name} client has {stats:?}").into());
                }
            }
            rounds.add(&format!("{name}_ms"), time);
        }
        fs::remove_dir_all(&cold)?;
    }
    let mut report = rounds.report();
    for (over, under) in [("warm", "in_process"), ("warm", "cranelift_cache"), ("cold", "uncached")]
    {
        report.ratio(
            &format!("{over}_over_{under}"),
            &rounds,
            &format!("{over}_ms"),
            &format!("{under}_ms"),
        );
    }
    let smallest = functions.iter().min_by_key(|it| it.dfg.num_insts()).expect("there are some");
    measure_sizes(&mut report, scratch.path(), |number| {
        target.task("", smallest).cache_salt(number.to_le_bytes())
    })?;
    Ok(report)
}

/// A client's start and a hit, with few entries and with many.
fn measure_sizes(report: &mut Report, scratch: &Path, task: impl Fn(u64) -> Task) -> Outcome<()> {
    const HITS: usize = 200;
    let mut sizes =
        [1000, 100_000].map(|entries: u64| (entries, scratch.join(entries.to_string())));
    for (entries, folder) in &sizes {
        let client = start(Some(folder))?;
        for first in (0..*entries).step_by(1000) {
            let tickets: Result<Vec<_>, _> =
                (first..first + 1000).map(|it| client.submit(task(it))).collect();
            tickets?.iter().try_for_each(|ticket| ticket.wait().map(drop))?;
            client.flush_cache();
        }
        age(folder)?;
    }
    let (mut rounds, mut random) = (Rounds::default(), fastrand::Rng::with_seed(1));
    for _ in 0..21 {
        rounds.shuffle(&mut sizes);
        // Or the few would be marked as used already, and the many not.
        age(&scratch.join("1000"))?;
        for (entries, folder) in &sizes {
            let (mut starting, mut hitting) = (0.0, 0.0);
            let client = timed(&mut starting, || start(Some(folder)))?;
            for number in random.choose_multiple(0..*entries, HITS) {
                timed(&mut hitting, || client.submit(task(number))?.wait())?;
            }
            if client.stats().cache_hits != HITS as u64 {
                return Err("an entry is missing".into());
            }
            rounds.add(&format!("start_with_{entries}_ms"), starting);
            rounds.add(&format!("hit_with_{entries}_ms"), hitting / HITS as f64);
        }
    }
    for what in ["start", "hit"] {
        let [few, many] = [1000, 100_000].map(|entries| format!("{what}_with_{entries}_ms"));
        report.ratio(&format!("{what}_with_many_over_few"), &rounds, &many, &few);
        [few, many].iter().for_each(|name| report.figure(name, rounds.median(name)));
    }
    Ok(())
}
