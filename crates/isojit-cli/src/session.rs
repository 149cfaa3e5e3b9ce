//! What `run` and `compile` have in common: the client, its listeners, and the loop over files.

use crate::console::{self, AboveProgress, Messages, PROGRESS};
use crate::options::{IsolateKind, Options, ReportFormat, ReportOptions, Tier};
use crate::report::{self, GRAPH_BUDGET, OfRun};
use crate::source::SourceFile;
use crate::{Trouble, Verdict, targets};
use isojit::{
    Client, Compilation, Event, EventKind, EventLog, Interest, Isolate, Listener, ProfileStore,
    Shutdown, StatisticsListener, TraceListener, TreeStyle,
};
use isojit_cranelift::Cranelift;
use isojit_cranelift::codegen::isa::OwnedTargetIsa;
use rustix::process::{Resource, getrlimit};
use std::sync::Arc;

pub struct Session<'a> {
    options: &'a Options,
    pub client: Arc<Client>,
    logs: Vec<Arc<EventLog>>,
    /// Holds the report's inputs.
    scratch: Option<tempfile::TempDir>,
    statistics: Option<Arc<StatisticsListener>>,
}

pub fn isolate(kind: IsolateKind) -> Isolate {
    match kind {
        IsolateKind::Process => Isolate::current_exe(),
        IsolateKind::Thread => Isolate::thread(Cranelift::from_setup),
    }
}

/// 1 GiB, or what the process's limits leave room for. Only what is used takes memory.
fn profile_store_bytes() -> usize {
    let limit = |resource| getrlimit(resource).current.unwrap_or(u64::MAX);
    (limit(Resource::As) / 16).min(limit(Resource::Fsize)).min(1 << 30) as usize
}

/// For `--report`.
fn why_no_dumps(options: &Options) -> Option<&'static str> {
    let retries =
        "The run had --diagnostics, so only retries made dumps. Dumps would have prevented them.";
    let cache =
        "The run had --cache, so it made no dumps. A task whose graphs are wanted skips the cache.";
    options.diagnostics.as_ref().map(|_| retries).or(options.caching.cache().map(|_| cache))
}

impl<'a> Session<'a> {
    pub fn start(options: &'a Options) -> Result<Self, Trouble> {
        targets::check_settings(options)?;
        let messages = Arc::new(Messages::default());
        let sink = messages.clone();
        let elsewhere = options.pool.as_ref().map(Isolate::pool).or(options.remote.isolate());
        let mut builder = Client::builder(elsewhere.unwrap_or_else(|| isolate(options.isolate)))
            .isolates(options.isolates)
            // The files are in memory anyway, so a bound would protect nothing.
            .queue_capacity(usize::MAX)
            .log(move |_, message| sink.take(&with_flag(message)));
        builder = builder.memory_limit(options.memory_limit.map(|size| size.as_u64()));
        builder =
            builder.cpu_limit(options.cpu_limit.and_then(|limit| limit.0)).sandbox(options.sandbox);
        if let Some(deadline) = options.deadline {
            builder = builder.deadline(deadline.0);
        }
        for (name, fault, once) in &options.crash_at {
            builder = builder.crash_at(name, *fault, *once);
        }
        builder = options
            .diagnostics
            .iter()
            .fold(options.dumps.apply(builder), isojit::ClientBuilder::diagnostics);
        let cache = options.caching.cache();
        let is_cached = cache.is_some();
        builder = cache.into_iter().fold(builder, isojit::ClientBuilder::cache);
        if options.tier == Tier::Auto && is_cached {
            return Err(
                "the code of --tier auto depends on its process, and cannot be cached".into()
            );
        } else if options.tier == Tier::Auto {
            builder = builder.profiles(&ProfileStore::new(profile_store_bytes())?);
        } else if options.tier_up_after.is_some() || options.print_profile || options.recheck {
            return Err("--tier-up-after, --print-profile and --recheck need --tier auto".into());
        }
        if let Some(sources) = &options.trace_expansion {
            builder =
                builder.listener(Expansions(Some(TreeStyle::default().sources(sources.is_some()))));
        }
        if !PROGRESS.is_hidden() {
            builder = builder.listener(Progress);
        }
        if !options.quiet {
            builder = builder.listener(TraceListener::new(AboveProgress));
        }
        let events = options.events.as_deref().map(|path| options.output(path)).transpose()?;
        let mut logs = Vec::from_iter(events.map(EventLog::create).transpose()?.map(Arc::new));
        let scratch = options
            .report
            .as_deref()
            .map(|path| Ok::<_, Trouble>(options.output(path).map(|_| tempfile::tempdir())??))
            .transpose()?;
        if let Some(scratch) = &scratch {
            logs.push(EventLog::create(scratch.path().join("events.jsonl"))?.into());
            // A task whose expansions or graphs are wanted skips the cache.
            if !is_cached {
                builder = builder.listener(Expansions(None));
            }
            if why_no_dumps(options).is_none() {
                builder = builder.dump(scratch.path(), isojit::DumpFormat::Salver);
            }
        }
        builder = logs.iter().cloned().fold(builder, isojit::ClientBuilder::listener);
        let statistics = options.stats.then(|| Arc::new(StatisticsListener::detailed()));
        if let Some(statistics) = &statistics {
            builder = builder.listener(statistics.clone());
        }
        let client = Arc::new(builder.start().map_err(|error| with_flag(&error.to_string()))?);
        messages.release();
        Ok(Self { options, client, logs, scratch, statistics })
    }

    /// Calls `work` for each readable file, with the targets that this machine can run.
    pub fn for_each_file(
        &self,
        with_checks: bool,
        mut work: impl FnMut(&SourceFile, &[OwnedTargetIsa]) -> Result<Verdict, Trouble>,
    ) -> Verdict {
        let mut one = |path| {
            let file = SourceFile::read(path, with_checks)?;
            let targets = targets::choose(&file.isas, with_checks, self.options)?;
            if file.functions.is_empty() {
                console::complain(&format!("{}: there is no function in it", file.name));
            }
            if targets.is_empty() {
                console::complain(&format!(
                    "{}: skipped, as none of its targets fits this CPU",
                    file.name
                ));
                return Ok(Verdict::Well);
            }
            work(&file, &targets)
        };
        let verdicts = self.options.files.iter().map(|path| {
            one(path).unwrap_or_else(|trouble: Trouble| {
                console::complain(&trouble.to_string());
                Verdict::BadInput
            })
        });
        verdicts.max().unwrap_or(Verdict::Well)
    }

    /// Prints the statistics and then `summary`, which is the last line.
    pub fn finish(self, summary: &str) -> Result<Verdict, Trouble> {
        self.client.shutdown(Shutdown::Cancel)?;
        PROGRESS.finish_and_clear();
        if let Some(statistics) = &self.statistics {
            console::say(&statistics.to_string());
        }
        console::say(summary);
        self.logs
            .iter()
            .try_for_each(|log| log.check())
            .map_err(|error| format!("the event log is incomplete: {error}"))?;
        let verdict =
            if self.client.stats().cache_differences > 0 { Verdict::Failed } else { Verdict::Well };
        let Some((output, scratch)) = self.options.report.as_ref().zip(self.scratch) else {
            return Ok(verdict);
        };
        let bundles = self.options.diagnostics.clone().filter(|folder| folder.exists());
        let inputs = [scratch.path().to_owned()].into_iter().chain(bundles).collect();
        let options = ReportOptions {
            inputs,
            output: output.clone(),
            format: ReportFormat::Html,
            graph_budget: GRAPH_BUDGET,
        };
        report::write(&options, Some(OfRun { undumped: why_no_dumps(self.options) }))
            .map(|()| verdict)
    }
}

/// Has expansion trees collected and, given a style, prints them.
struct Expansions(Option<TreeStyle>);

impl Listener for Expansions {
    fn interest(&self) -> Interest {
        Interest::only(&[EventKind::Success, EventKind::Failure]).counts_only().expansions()
    }

    fn on_event(&self, compilation: &Compilation<'_>, event: &Event<'_>) {
        // Tier 1 never inlines.
        if let Event::Success { expansion: Some(tree), .. }
        | Event::Failure { expansion: Some(tree), .. } = event
            && compilation.tier() > 1
            && let Some(style) = self.0
        {
            console::say(tree.print(compilation.name(), style).trim_end());
        }
    }
}

struct Progress;

impl Listener for Progress {
    fn interest(&self) -> Interest {
        Interest::only(&[EventKind::Queued, EventKind::Success, EventKind::Failure]).counts_only()
    }

    fn on_event(&self, _: &Compilation<'_>, event: &Event<'_>) {
        match event {
            Event::Queued { .. } => PROGRESS.inc_length(1),
            Event::Failure { will_retry: true, .. } => {}
            _ => PROGRESS.inc(1),
        }
    }
}

/// The library's advice, with the flag that follows it.
fn with_flag(message: &str) -> String {
    let flag = if message.ends_with("set the failure action to diagnose") {
        " (--diagnostics DIR)"
    } else if message.ends_with("ame the compiler's build") {
        " (--cache-build NAME)"
    } else {
        ""
    };
    format!("{message}{flag}")
}
