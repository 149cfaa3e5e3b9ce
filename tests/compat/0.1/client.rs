//! A runtime and a compiler, as written against isojit 0.1. It writes into the current directory.
//!
//! Usage: `client` | `client --isolate COMMAND ARGUMENTS...` | `client --replay BUNDLE`

use isojit::{
    Category, Client, CodeInfo, Compilable, Compilation, CompileError, Compiler, ErrorKind, Event,
    EventKind, EventLog, Expansion, FailureKind, Figure, Finished, Graph, Interest, Isolate, Job,
    Listener, NameForm, NodeClass, ProfileId, ProfileLayout, ProfileStore, Property, RecordKind,
    Refusal, Replay, Replayed, ResultData, ScopeMethod, Shutdown, Stage, Supply, Task,
};
use std::sync::{Arc, Mutex};
use std::time::Duration;

struct Sample;

impl Graph for Sample {
    fn node_count(&self) -> usize {
        2
    }

    fn node_types(&self, _: NameForm, out: &mut Supply<'_>) -> Result<(), CompileError> {
        let answer = out.query(7, b"type")?;
        out.push("Const");
        out.push(str::from_utf8(&answer)?);
        Ok(())
    }
}

impl CodeInfo for Sample {
    fn data(&self) -> ResultData {
        ResultData::new().with(Figure::TargetCodeSize, 4).with(Figure::DataPatchesCount, 1)
    }

    fn infopoints(&self, _: &mut Supply<'_>) -> Result<(), CompileError> {
        Err(CompileError::new("none"))
    }
}

impl Compiler for Sample {
    fn identity(&self) -> &str {
        "sample-1"
    }

    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        match job.name() {
            "add" => {
                job.phase("parse")?;
                let refusal = job.query(8, b"y").expect_err("the runtime refuses kind 8");
                assert_eq!(refusal.failure().reason(), "later");
                let root = job.expand(|| Expansion::new("add"));
                job.expand(|| Expansion::new("inc").called_from(root, 3));
                job.tier_finished(Stage::Frontend, Some(&Sample))?;
                job.succeed(b"code", Some(&Sample), Some(&Sample))
            }
            "big" => job.succeed(job.request(), None, None),
            "odd" => Err(CompileError::permanent_bailout("unsupported")),
            _ => fail(job),
        }
    }
}

fn fail(job: &mut Job<'_>) -> Result<Finished, CompileError> {
    let id = ProfileId::from_bits(u64::from_le_bytes(job.request().try_into()?));
    let taken = job.profile(id)?.branch_probability(4);
    let (size, answer) = (job.ir_size(id, 1)?, job.query(7, b"x")?);
    job.open_scope("bad", Some(&ScopeMethod::new("Main", "bad").modifiers("static").code([1])));
    job.dump("parsed", |graph| {
        let class = NodeClass::new("Add", "a.Add").category(Category::Fixed).input("x", "Value");
        let class = graph.class(class.property("label", "String").successor_list("next"));
        let list = Property::List(vec![Property::Null, true.into(), 3.into(), 0.5.into()]);
        graph.node(0, class).block(0).property("label", "+").property("list", list).edge("x", 0);
        graph.block(0, [0], []);
    });
    job.close_scope();
    job.log("retrying");
    job.attach("ir", || "text");
    let reason = format!("{taken:?},{size:?},{}", answer.escape_ascii());
    Err(CompileError::new(reason).with_trace(|out| {
        out.push("at-fail");
        Ok(())
    }))
}

struct Method;

impl Compilable for Method {
    fn query(&self, _: &Compilation<'_>, kind: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        if kind == 7 { Ok(question.to_ascii_uppercase()) } else { Err(Refusal::temporary("later")) }
    }
}

#[derive(Default)]
struct Heard(Mutex<Vec<String>>);

impl Listener for Heard {
    fn interest(&self) -> Interest {
        Interest::default().with(EventKind::Phase).expansions()
    }

    fn on_event(&self, _: &Compilation<'_>, event: &Event<'_>) {
        let details = match event {
            Event::Phase { name, .. } => format!(" {name}"),
            Event::TierFinished { stage, graph: Some(graph), .. } => {
                format!(" {stage} {}", graph.node_types(NameForm::Qualified).unwrap().join("+"))
            }
            Event::Success { result: Some(result), expansion: Some(tree), .. } => {
                assert_eq!(result.infopoints().unwrap_err().kind(), ErrorKind::SupplierFailed);
                let size = result.data().get(Figure::TargetCodeSize).unwrap();
                format!(" {size} {}", tree.expansions()[1].name)
            }
            Event::Failure { failure, trace, .. } => {
                format!(" {} {}", failure.kind(), trace.map_or("-", |trace| trace.text().unwrap()))
            }
            _ => String::new(),
        };
        self.0.lock().unwrap().push(format!("{}{details}", event.kind()));
    }
}

const REASON: &str = "Some(0.25),None,X";

fn compile_all(isolate: Isolate) -> Result<(), isojit::Error> {
    let (store, heard) =
        (ProfileStore::with_reasons(8 << 10, &["Guard"])?, Arc::<Heard>::default());
    let profile = store.allocate(ProfileLayout::new(9).record(4, RecordKind::Branch))?;
    (0..4).for_each(|turn| profile.record(4).unwrap().count_branch(turn == 0));
    (0..1000).for_each(|_| profile.count_invocation());
    let client = Client::builder(isolate)
        .setup("fast")
        .identity("sample-1")
        .message_limit(1 << 20)
        .profiles(&store)
        .diagnostics("bundles")
        .listener(heard.clone())
        .listener(EventLog::create("events.jsonl")?)
        .start()?;
    let compile = |task: Task, events: &str| {
        let outcome =
            client.submit(task.compilable(Method))?.wait_timeout(Duration::from_secs(120));
        assert_eq!(
            heard.0.lock().unwrap().split_off(0).join(", "),
            format!("queued, started, {events}")
        );
        outcome
    };
    let events = "phase parse, tier_finished frontend Const+TYPE, success 4 inc";
    assert_eq!(&compile(Task::new("add", "1+2").tier(2), events)?[..], b"code");
    assert!(compile(Task::new("big", [b'.'; 300_000]), "success")?[..] == [b'.'; 300_000]);
    let declined = compile(Task::new("odd", ""), "failure bailout -").unwrap_err();
    assert!(declined.failure().unwrap().is_permanent());
    let task = Task::new("bad", profile.id().to_bits().to_le_bytes());
    let error = compile(task, "failure error at-fail, retry, failure error at-fail").unwrap_err();
    let failure = error.failure().unwrap();
    assert_eq!((failure.kind(), failure.reason()), (FailureKind::Error, REASON));
    client.shutdown(Shutdown::Drain(Duration::from_secs(120)))?;
    assert_eq!(client.stats().live_handles, 0);
    Ok(())
}

fn main() -> Result<(), isojit::Error> {
    isojit::serve_if_isolate(|setup| match setup {
        b"fast" => Ok(Sample),
        _ => Err(CompileError::new("another setup")),
    });
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [flag, bundle] if flag == "--replay" => {
            let replay = Replay::open(bundle)?;
            assert_eq!(replay.identity(), "sample-1");
            let replayed = replay.run(Client::builder(Isolate::current_exe()))?;
            assert!(
                matches!(&replayed, Replayed::SameFailure(it) if it.reason() == REASON),
                "{replayed}"
            );
            Ok(())
        }
        [_, program, arguments @ ..] => {
            compile_all(arguments.iter().fold(Isolate::command(program), Isolate::arg))
        }
        _ => compile_all(Isolate::current_exe()),
    }
}
